//! What to do when a bundle is to hold one target twice.
//!
//! Keeping both is never right: HIP loads the first from a plain bundle and the last from a
//! compressed one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use super::input::{Input, Warn};
use crate::error::{Cause, Result};

/// Which input stands for the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// The first, with a warning if the others differ.
    First,
    /// The last, with a warning if the others differ.
    Last,
    /// None: it is an error, even if the inputs are equal.
    Error,
}

/// Leaves one input per target, in the place of the first.
pub fn resolve(inputs: Vec<Input>, policy: Policy, warn: &Warn<'_>) -> Result<Vec<Input>> {
    resolve_by(inputs, policy, |input| input.id.identity(), warn)
}

/// Leaves one input per `key`, in the place of the first.
pub(super) fn resolve_by<K: Eq + Hash>(
    inputs: Vec<Input>,
    policy: Policy,
    key: impl Fn(&Input) -> K,
    warn: &Warn<'_>,
) -> Result<Vec<Input>> {
    let mut kept: Vec<Input> = Vec::new();
    let mut places = HashMap::new();
    for input in inputs {
        let earlier = match places.entry(key(&input)) {
            Entry::Occupied(place) => &mut kept[*place.get()],
            Entry::Vacant(place) => {
                place.insert(kept.len());
                kept.push(input);
                continue;
            }
        };
        let (id, first, second) = (&input.id, earlier.path.display(), input.path.display());
        if policy == Policy::Error {
            let problem =
                format!("duplicate target '{id}': given for '{first}' and for '{second}'");
            return Err(input.error(Cause::Unsupported(problem)));
        }
        if !earlier.bytes.has_same_contents(&input.bytes) {
            let winner = if policy == Policy::Last {
                &second
            } else {
                &first
            };
            warn(format!(
                "duplicate target '{id}': '{first}' and '{second}' differ; keeping '{winner}'"
            ));
        }
        if policy == Policy::Last {
            *earlier = input;
        }
    }
    Ok(kept)
}
