//! Keeps the `RECORD` of an installed or unpacked Python package true.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::error::{Locate, Location, Result};
use crate::io::os::path_from_bytes;
use crate::package::record::{self, Fingerprint};

/// The files that have changed, by their real paths. `None` for one that is gone.
pub type Changes = HashMap<PathBuf, Option<Fingerprint>>;

pub fn is_record(path: &Path) -> bool {
    let directory = path.parent().and_then(Path::extension);
    path.ends_with("RECORD") && directory.is_some_and(|extension| extension == "dist-info")
}

/// The records in the directories above `real_path`, which may list what lies under it.
pub fn above(real_path: &Path) -> Vec<PathBuf> {
    let directories = real_path
        .ancestors()
        .skip(1)
        .filter_map(|above| fs::read_dir(above).ok());
    let candidates = directories
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("RECORD"));
    candidates
        .filter(|path| is_record(path) && path.is_file())
        .collect()
}

/// The record's new contents, if it lists a file that has changed.
pub fn updated(path: &Path, changes: &Changes) -> Result<Option<Vec<u8>>> {
    let location = Location::of_path(path);
    let (old, real_path) = (
        fs::read(path).at(&location)?,
        path.canonicalize().at(&location)?,
    );
    let root = real_path.ancestors().nth(2).unwrap_or(&real_path);
    Ok(record::update(&old, |listed| {
        let path = resolve(root, &path_from_bytes(listed));
        let behind_link = || changes.get(&path.canonicalize().ok()?);
        changes.get(&path).or_else(behind_link).cloned()
    }))
}

/// Scripts are listed as `../../bin/tool`.
fn resolve(root: &Path, listed: &Path) -> PathBuf {
    let mut path = root.to_owned();
    for component in listed.components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            other => path.push(other),
        }
    }
    path
}
