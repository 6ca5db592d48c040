//! The targets and kernels that were added, removed or changed between two builds.

mod baseline;
mod change;
mod code;
mod compare;
mod file_name;
mod files;
mod input;
mod renames;
mod report;
mod snapshot;

use std::collections::HashSet;
use std::path::Path;
use std::str::FromStr;

use gpu_code_object::Launch;
use regex::bytes::Regex;

use super::Remarks;
use crate::error::{Error, Location, Result};
use crate::kernel::listing::Disassemblers;
use crate::kernel::names::Names;
use crate::options::Options;
use crate::plan::Monitor;
use crate::wording::{counted, parse_size};
pub use change::{Change, Class};
pub use files::LostTarget;
use input::Input;
pub use report::{Length, Report, Unmatched};
pub use snapshot::{Instance, TargetName};
use snapshot::{Snapshot, Snapshotter};

/// What to compare, and what to accept.
#[derive(Clone, Default)]
pub struct Request<'a> {
    /// Judge only the kernels whose old or new name matches one of these, unless there is none.
    pub names: Vec<Regex>,
    /// Accept regressions in the kernels whose old or new name matches one of these.
    pub allowed: Vec<Regex>,
    /// The launch that occupancy is worked out for.
    pub launch: Launch,
    /// Whether any difference in the device code fails.
    pub fail_on_difference: bool,
    /// Whether a [regression](Report::has_regression) fails.
    pub fail_on_regression: bool,
    /// How much longer the new side may be.
    pub max_growth: Option<Growth>,
    /// With these, each change gets a [diff of its instructions](Change::code_diff).
    pub disassemblers: Option<&'a dyn Disassemblers>,
}

/// A limit on growth. It parses from `5%` or `10M`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    /// Of the old length.
    Percent(f64),
    /// Whatever the old length.
    Bytes(u64),
}

impl Growth {
    /// Whether `length` is known to be within the limit.
    pub fn allows(self, length: Length) -> bool {
        length
            .old
            .zip(length.new)
            .is_some_and(|(old, new)| match self {
                Growth::Percent(percent) => {
                    new.saturating_sub(old) as f64 * 100.0 <= old as f64 * percent
                }
                Growth::Bytes(bytes) => new.saturating_sub(old) <= bytes,
            })
    }
}

impl FromStr for Growth {
    type Err = String;

    fn from_str(text: &str) -> Result<Growth, String> {
        let growth = match text
            .trim()
            .strip_suffix('%')
            .map(|it| it.trim().parse::<f64>())
        {
            Some(percent) => percent
                .ok()
                .filter(|it| (0.0..f64::MAX).contains(it))
                .map(Growth::Percent),
            None => parse_size(text).ok().map(Growth::Bytes),
        };
        growth.ok_or_else(|| format!("'{text}' is no share such as 5%, and no size such as 10M"))
    }
}

/// Compares two files or directories. Either may be a baseline, which is the JSON of `kernels`.
///
/// What cannot be read is among the report's errors. The call itself fails if the request does not
/// suit the inputs, if a disassembler fails, or if `monitor` stops it.
///
/// ```no_run
/// use obundle_core::Options;
/// use obundle_core::job::diff::{Request, diff};
///
/// let request = Request { fail_on_regression: true, ..Request::default() };
/// let report = diff("old.whl", "new.whl", &Options::default(), &request, &())?;
/// for change in report.changed.iter().filter(|change| change.is_regression()) {
///     println!("{}: {change}", change.new.name);
/// }
/// assert!(report.passes);
/// # Ok::<(), obundle_core::Error>(())
/// ```
pub fn diff(
    old: impl AsRef<Path>,
    new: impl AsRef<Path>,
    options: &Options,
    request: &Request<'_>,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let inputs = [
        Input::open(old.as_ref(), options, monitor)?,
        Input::open(new.as_ref(), options, monitor)?,
    ];
    let names = Names::default();
    let [mut old, mut new] = read_sides(&inputs, request, &names)?;
    let lacks_a_side = old.is_unread() || new.is_unread();
    let mut remarks = std::mem::take(&mut old.remarks);
    remarks.errors.append(&mut new.remarks.errors);
    remarks.notes.append(&mut new.remarks.notes);
    // The selection need match on only one side.
    remarks.add_misses(&options.selection);
    if lacks_a_side {
        return Ok(Report {
            remarks,
            ..Report::default()
        });
    }
    remarks.warnings.extend(gaps(&old, &new, request));
    if !remarks.errors.is_empty() {
        remarks
            .warnings
            .push("what could not be read counts as absent in this comparison".into());
    }

    let mut report = compare::compare(&mut old, &mut new, request);
    let mut others = Vec::new();
    if !old.is_baseline && !new.is_baseline && request.names.is_empty() {
        others = other_differences(&old, &new, &names);
    }
    let is_different = !others.is_empty() || !report.is_empty();
    remarks
        .notes
        .extend(others.into_iter().map(|note| (inputs[1].location(), note)));
    // A kernel that only one side lists is no regression, so the gate would pass without judging it.
    if request.fail_on_regression && remarks.errors.is_empty() && !report.has_regression() {
        for (unmatched, lacking, listing) in
            [(&report.removed, &new, &old), (&report.added, &old, &new)]
        {
            if !unmatched.is_empty() {
                replace_notes_with_errors(&mut remarks, lacking.may_hide_kernels_of(listing));
            }
        }
    }
    if !request.names.is_empty() && report.is_empty() && report.unchanged == 0 {
        remarks
            .unmatched
            .get_or_insert("no kernel on either side matches --name".into());
    }
    match request.disassemblers {
        Some(tools) if remarks.errors.is_empty() => {
            code::add_diffs(&mut report.changed, &inputs, tools, &names)?
        }
        Some(_) => remarks
            .warnings
            .push("instructions are compared only when both sides can be read in full".into()),
        None => {}
    }
    let fails = request.fail_on_difference && is_different
        || request.fail_on_regression && report.has_regression()
        || request
            .max_growth
            .is_some_and(|max| !max.allows(report.length));
    Ok(Report {
        passes: remarks.is_complete() && !fails,
        remarks,
        ..report
    })
}

/// Baselines come first, because they decide what is read of a binary.
fn read_sides(
    inputs: &[Input<'_>; 2],
    request: &Request<'_>,
    names: &Names,
) -> Result<[Snapshot; 2]> {
    let read_baseline = |input: &Input<'_>| match (request.disassemblers, request.max_growth) {
        _ if input.options.selection.gpus().len() > 1 => {
            Err(input.error("figures are those of one GPU; name only one"))
        }
        _ if !input.is_json() => Ok(None),
        (Some(_), _) => {
            Err(input.error("--code needs two binaries: a baseline has no instructions"))
        }
        (_, Some(_)) => {
            Err(input.error("--max-growth needs two binaries: a baseline has no length"))
        }
        (None, None) => Ok(Some(baseline::read(input, names))),
    };
    let (old, new) = (read_baseline(&inputs[0])?, read_baseline(&inputs[1])?);
    let read = |input, other: Option<&Snapshot>| {
        let baseline = other.filter(|other| other.is_baseline);
        Snapshotter {
            input,
            names,
            launch: request.launch,
            baseline,
        }
        .take()
    };
    let mut old = old.map_or_else(|| read(&inputs[0], new.as_ref()), Ok)?;
    let mut new = new.map_or_else(|| read(&inputs[1], Some(&old)), Ok)?;
    add_static_libraries(&mut old, &mut new);
    // Everything would count as gained, and a gate would pass.
    if !old.is_baseline && !old.has_binary && old.remarks.errors.is_empty() {
        let problem = if inputs[0].path.is_dir() {
            "there is no binary in this directory"
        } else {
            "neither a binary nor a baseline from `kernels --json`"
        };
        let error = old.unreadable.drain(..).next();
        old.fail(error.unwrap_or_else(|| inputs[0].error(problem)));
    }
    // Such a side would pass a gate as one without kernels.
    for side in [&mut old, &mut new] {
        if let Some(error) = side.unreadable.first()
            && !side.has_containers
            && (request.fail_on_difference || request.fail_on_regression)
        {
            side.fail(error.clone());
        }
    }
    Ok([old, new])
}

/// No GPU loads a static library, so a tree that has shed them all has lost nothing that runs.
fn add_static_libraries(old: &mut Snapshot, new: &mut Snapshot) {
    let are_shed = new.in_static_libraries.is_empty()
        && !new.is_baseline
        && !old.kernels.is_empty()
        && old
            .in_static_libraries
            .iter()
            .all(|(_, key, _)| !new.files.contains_key(key));
    if are_shed {
        let shed = old.in_static_libraries.drain(..);
        if let count @ 1.. = shed.map(|(part, ..)| part.kernels.len()).sum::<usize>() {
            let kernels = counted(count, "kernel");
            let warning = format!(
                "the static libraries are gone, with {kernels} that only a linker could use"
            );
            old.remarks.warnings.push(warning);
        }
    }
    for side in [old, new] {
        for part in std::mem::take(&mut side.in_static_libraries) {
            side.add(part);
        }
    }
}

/// Adds the errors, and drops the notes on the same files, which would say it again.
fn replace_notes_with_errors(remarks: &mut Remarks, errors: Vec<Error>) {
    let places: HashSet<&Location> = errors.iter().map(Error::location).collect();
    remarks.notes.retain(|(place, _)| !places.contains(place));
    remarks.errors.extend(errors);
}

/// What differs outside the kernels, in words.
fn other_differences(old: &Snapshot, new: &Snapshot, names: &Names) -> Vec<String> {
    let opaque = (old.opaque != new.opaque).then(|| {
        "its images of bitcode, SPIR-V, LTO-IR or other data differ from the old ones".to_owned()
    });
    let has_changed =
        |(key, hashes): &(_, _)| old.functions.get(*key).is_some_and(|old| old != *hashes);
    let changed: Vec<_> = new.functions.iter().filter(has_changed).collect();
    let functions = changed.first().map(|((target, name), _)| {
        let (count, name) = (
            counted(changed.len(), "device function"),
            names.intern(name),
        );
        format!(
            "other code in {count}, beginning with {} for {target}",
            name.shown()
        )
    });
    opaque.into_iter().chain(functions).collect()
}

/// What the comparison does not cover.
fn gaps(old: &Snapshot, new: &Snapshot, request: &Request<'_>) -> Vec<String> {
    let mut gaps = Vec::new();
    if !old.opaque.is_empty() || !new.opaque.is_empty() {
        gaps.push(
            "images of bitcode, SPIR-V, LTO-IR or other data cannot be compared kernel by kernel"
                .into(),
        );
    }
    if let count @ 1.. = old.unreadable.len().saturating_sub(new.unreadable.len())
        && !new.is_baseline
    {
        let files = counted(count, "file");
        gaps.push(format!(
            "the new side has {files} fewer of code that cannot be read"
        ));
    }
    if let count @ 1.. = old.skipped_ptx + new.skipped_ptx {
        let images = counted(count, "image");
        gaps.push(format!(
            "{images} of PTX cannot be compared with a baseline that was written without --ptx"
        ));
    }
    if request.fail_on_regression && (old.lacks_figures || new.lacks_figures) {
        gaps.push(
            "the baseline has no spills, scratch or occupancy, so only a lost target can fail"
                .into(),
        );
    }
    gaps
}
