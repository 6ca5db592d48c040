//! Finds the targets that one file has lost. The rest of its package may hide that.
//!
//! A file's successor has the same path within the input. Versions and hashes in names defeat that,
//! so failing one, it is the file with a new name that has the most of its kernels.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::iter;

use serde::Serialize;

use super::file_name::{FileKey, FileName};
use super::snapshot::{FileTargets, Instance, Snapshot, TargetName};
use crate::kernel::names::Name;

/// A target that a file had, and that only other files have now.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LostTarget {
    /// The new file on disk.
    pub path: String,
    /// Names within archives and wheels, outermost first.
    pub members: Vec<String>,
    /// The target.
    pub target: TargetName,
}

/// With `is_judged`, a target counts only if the file had such a kernel for it.
pub fn lost_targets(
    old: &Snapshot,
    new: &Snapshot,
    is_judged: Option<impl Fn(&Instance) -> bool>,
) -> Vec<LostTarget> {
    // A baseline names a target only where that has kernels, so it cannot show one to be lost.
    if new.is_baseline {
        return Vec::new();
    }
    let judged: Option<HashSet<_>> = is_judged.map(|is_judged| {
        let kernels = old.kernels.iter().filter(|kernel| is_judged(kernel));
        kernels.map(|it| (&it.origin.file, it.target())).collect()
    });
    let mut lost = Vec::new();
    for (key, successors) in successors(old, new) {
        let file = &old.files[key];
        let could_have = |successor: &&FileTargets, target| {
            successor.targets.contains(target)
                || successor.may_hide_kernels && !file.may_hide_kernels
        };
        for target in file.targets.intersection(&new.targets) {
            if !successors.iter().any(|it| could_have(it, target))
                && judged
                    .as_ref()
                    .is_none_or(|judged| judged.contains(&(key, target)))
            {
                let FileName { path, members } = successors[0].name.clone();
                lost.push(LostTarget {
                    path,
                    members,
                    target: target.clone(),
                });
            }
        }
    }
    lost
}

/// Each old file that lives on, with the new files that are equally likely to be it.
fn successors<'a>(
    old: &'a Snapshot,
    new: &'a Snapshot,
) -> Vec<(&'a FileKey, Vec<&'a FileTargets>)> {
    let (mut found, mut orphans, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
    for (key, file) in &old.files {
        // A baseline does not say which part of a path was its input's own.
        let starts = key.match_indices('/').filter(|_| old.is_baseline);
        let mut paths = iter::once(&**key).chain(starts.map(|(at, _)| &key[at..]));
        match paths.find_map(|path| new.files.get_key_value(path)) {
            Some((namesake, successor)) => {
                taken.insert(namesake);
                found.push((key, vec![successor]));
            }
            // A file for one target that loses it is gone, and per-GPU files share their kernels.
            None if file.targets.len() > 1 => orphans.push(key),
            None => {}
        }
    }
    if orphans.is_empty() {
        return found;
    }
    let (mut holders, mut kernels) = (
        HashMap::<&Name, BTreeSet<_>>::new(),
        HashMap::<_, HashSet<_>>::new(),
    );
    for kernel in new
        .kernels
        .iter()
        .filter(|it| !taken.contains(&it.origin.file))
    {
        holders
            .entry(&kernel.stable_name)
            .or_default()
            .insert(&kernel.origin.file);
    }
    for kernel in &old.kernels {
        kernels
            .entry(&kernel.origin.file)
            .or_default()
            .insert(&kernel.stable_name);
    }
    for key in orphans {
        let mut shared = BTreeMap::<_, usize>::new();
        for name in kernels.get(key).into_iter().flatten() {
            for holder in holders.get(name).into_iter().flatten() {
                *shared.entry(*holder).or_default() += 1;
            }
        }
        if let Some(most) = shared.values().max() {
            let best = shared.iter().filter(|(_, count)| *count == most);
            found.push((key, best.map(|(key, _)| &new.files[*key]).collect()));
        }
    }
    found
}
