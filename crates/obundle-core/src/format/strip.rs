//! Host files and images without their debug data or symbols.

use offload_bundle::host::{Strip, Strippable};

use crate::error::Cause;
use crate::io::source::{Bytes, Rope};

/// `None` if the file has nothing of `what`, or is of a kind that is not stripped.
pub fn strip(file: &Bytes, what: Strip) -> Result<Option<Rope>, Cause> {
    let plan = Strippable::parse(file).map(|it| it.strip(what));
    let plan = plan.transpose()?.flatten();
    Ok(plan.map(|plan| Rope::from_plan(&plan, [file])))
}

/// Fails unless `new` has all of `old` but debug data and symbols.
pub fn check(old: &Bytes, new: &Bytes) -> Result<(), Cause> {
    let fault = |problem: &str| Cause::BadResult(problem.into());
    let file = Strippable::parse(old).ok_or_else(|| fault("it has other contents"))?;
    let pairs = file.check_stripped(new);
    for (range, start) in pairs.map_err(|error| fault(&error.to_string()))? {
        let moved = start..start.saturating_add(range.len());
        if moved.end > new.len() || !old.slice(range).has_same_contents(&new.slice(moved)) {
            return Err(fault("its code or data has changed"));
        }
    }
    Ok(())
}
