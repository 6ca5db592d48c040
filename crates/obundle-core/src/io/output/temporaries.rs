//! The staged files and directories that have a name, and so could be left behind.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, Once, OnceLock, PoisonError};

static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static PREPARE: OnceLock<fn()> = OnceLock::new();

/// Has `prepare` called before the first temporary gets a name, if one ever does.
pub fn before_first_temporary(prepare: fn()) {
    PREPARE.get_or_init(|| prepare);
}

/// To be called before a temporary gets a name.
pub(super) fn announce_temporary() {
    static PREPARED: Once = Once::new();
    if let Some(prepare) = PREPARE.get() {
        PREPARED.call_once(prepare);
    }
}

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
