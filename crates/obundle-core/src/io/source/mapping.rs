//! Mapped input files, whose pages are given back once they have been read.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::SystemTime;

use memmap2::Mmap;

use crate::error::Cause;
use crate::io::os::{self, Identity};

/// Files beyond this many are closed once mapped, to stay clear of the limit on descriptors.
const MAX_OPEN: usize = 256;
/// How much of a file may be read before its pages are given back.
const MAX_RESIDENT: usize = 8 << 20;

/// The mappings that exist, oldest first.
static LIVE: Mutex<BTreeMap<u64, Weak<Mapping>>> = Mutex::new(BTreeMap::new());

pub struct Mapping {
    number: u64,
    map: Mmap,
    file: Option<File>,
    /// `None` for a temporary file.
    origin: Option<Origin>,
    /// The number of bytes read since pages were last given back, and the range that they lie in.
    read: Mutex<(usize, Range<usize>)>,
}

/// A file as it was when it was mapped.
struct Origin {
    path: PathBuf,
    identity: Option<Identity>,
    modified: Option<SystemTime>,
}

impl Mapping {
    pub fn new(file: &File, origin: Option<(&Path, &Metadata)>) -> io::Result<Arc<Mapping>> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        // SAFETY: not in full. Another process can change the bytes, which the parsers survive as
        // they do any damage and `check_unchanged` reports. If it cuts the file, reading the lost
        // part raises SIGBUS, which is the calling program's to handle.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(file) }?;
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let mapping = Arc::new(Mapping {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            map,
            file: (live.len() < MAX_OPEN)
                .then(|| file.try_clone().ok())
                .flatten(),
            origin: origin.map(|(path, metadata)| Origin {
                path: path.to_owned(),
                identity: os::identity(path, metadata).ok(),
                modified: metadata.modified().ok(),
            }),
            read: Mutex::default(),
        });
        live.insert(mapping.number, Arc::downgrade(&mapping));
        Ok(mapping)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn path(&self) -> &Path {
        (self.origin.as_ref()).map_or(Path::new("a temporary file"), |origin| &origin.path)
    }

    pub fn check_unchanged(&self) -> Result<(), Cause> {
        let Some(origin) = &self.origin else {
            return Ok(());
        };
        let now = match &self.file {
            Some(file) => file.metadata()?,
            // If another file has taken the name, the mapped one still has its old bytes.
            None => match fs::metadata(&origin.path) {
                Ok(now) if os::identity(&origin.path, &now).ok() == origin.identity => now,
                _ => return Ok(()),
            },
        };
        let len = self.map.len() as u64;
        if now.len() != len || now.modified().ok() != origin.modified {
            let has_shrunk = now.len() < len;
            return Err(Cause::Changed { has_shrunk });
        }
        Ok(())
    }

    /// Reading from the file is twice as fast as faulting the pages in, and leaves none resident.
    pub fn copy_to(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Cause> {
        let Some(file) = &self.file else {
            let range = offset..offset + buffer.len();
            buffer.copy_from_slice(&self.map[range.clone()]);
            self.give_back(range);
            return Ok(());
        };
        os::read_exact_at(file, buffer, offset as u64).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Cause::Changed { has_shrunk: true },
            _ => Cause::Read(error),
        })
    }

    pub fn release(&self, range: Range<usize>) {
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let (amount, extent) = &mut *read;
        *extent = match *amount {
            0 => range.clone(),
            _ => extent.start.min(range.start)..extent.end.max(range.end),
        };
        *amount += range.len();
        if *amount >= MAX_RESIDENT {
            let extent = std::mem::take(&mut *read).1;
            drop(read);
            self.give_back(extent);
        }
    }

    #[cfg(unix)]
    fn give_back(&self, range: Range<usize>) {
        // A fault maps its neighbours too, up to a huge page of them.
        let start = range.start.saturating_sub(2 << 20);
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: the mapping is shared and read-only, so the pages come back with the same bytes.
        #[allow(unsafe_code)]
        let _ = unsafe {
            self.map
                .unchecked_advise_range(advice, start, range.end - start)
        };
    }

    #[cfg(not(unix))]
    fn give_back(&self, _range: Range<usize>) {}
}

impl Drop for Mapping {
    fn drop(&mut self) {
        (LIVE.lock().unwrap_or_else(PoisonError::into_inner)).remove(&self.number);
    }
}

/// Calls `report` with the open input that has changed or, if none has, with the one opened last.
///
/// It is for a program that is about to end on SIGBUS or for lack of memory, and allocates nothing.
pub fn with_suspect_file(report: impl FnOnce(Option<&Path>)) {
    // The thread that holds the lock may be the one that failed.
    let lock = || {
        LIVE.try_lock()
            .inspect_err(|_| std::thread::yield_now())
            .ok()
    };
    let suspect = (0..1000).find_map(|_| lock()).and_then(|live| {
        // Dropping the last handle to a mapping would wait for the lock.
        let upgrade = |weak: &Weak<Mapping>| weak.upgrade().map(std::mem::ManuallyDrop::new);
        let inputs = || (live.values().rev().filter_map(upgrade)).filter(|m| m.origin.is_some());
        let changed = inputs().find(|mapping| mapping.check_unchanged().is_err());
        changed.or_else(|| inputs().next())
    });
    report(suspect.as_ref().map(|mapping| mapping.path()));
}
