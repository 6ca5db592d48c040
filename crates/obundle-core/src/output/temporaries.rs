//! The staged files and directories that have a name, and so could be left behind.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Runs `work` on the set. [`remove_temporaries`] waits until it is done.
pub(super) fn with_temporaries<T>(work: impl FnOnce(&mut BTreeSet<PathBuf>) -> T) -> T {
    work(&mut TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Deletes every unfinished output, for a program that is about to end on a signal.
///
/// Outputs that are being put in place are finished first. Afterwards every thread that tries to
/// create or commit one waits for ever.
pub fn remove_temporaries() {
    let temporaries = TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner);
    for path in temporaries.iter() {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    std::mem::forget(temporaries);
}
