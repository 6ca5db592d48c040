//! What to do when a bundle is to hold one target twice.
//!
//! Keeping both is never right: HIP loads the first from a plain bundle and the last from a
//! compressed one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::path::PathBuf;

use anyhow::{Result, bail};
use obundle_core::Bytes;
use offload_bundle::EntryId;

use crate::process::message::{self, quoted};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Policy {
    /// Keep the first input, with a warning if the others differ
    First,
    /// Keep the last input, with a warning if the others differ
    Last,
    /// Fail, even if the inputs are equal
    Error,
}

/// A file to be bundled.
pub struct Input {
    pub id: EntryId,
    pub path: PathBuf,
    pub bytes: Bytes,
}

/// Leaves one input per target, in the place of the first.
pub fn resolve(inputs: Vec<Input>, policy: Policy) -> Result<Vec<Input>> {
    resolve_by(inputs, policy, |input| input.id.identity())
}

/// Leaves one input per `key`, in the place of the first.
pub fn resolve_by<K: Eq + Hash>(
    inputs: Vec<Input>,
    policy: Policy,
    key: impl Fn(&Input) -> K,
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
        let (id, first, second) = (&input.id, quoted(&earlier.path), quoted(&input.path));
        if policy == Policy::Error {
            bail!("duplicate target '{id}': given for {first} and for {second}");
        }
        if !earlier.bytes.has_same_contents(&input.bytes) {
            let winner = if policy == Policy::Last {
                &second
            } else {
                &first
            };
            message::warning(format_args!(
                "duplicate target '{id}': {first} and {second} differ; keeping {winner}"
            ));
        }
        if policy == Policy::Last {
            *earlier = input;
        }
    }
    Ok(kept)
}
