//! Input bytes, whether they come from a file, a pipe or a decompressor.

mod spool;
mod stream;

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offload_bundle::archive::Member;

pub use spool::Spool;
pub use stream::Stream;

use crate::printable::Printable;
use crate::sys::mapping::{self, Mapping};

/// Reading a file this small costs less than mapping it.
const MAX_READ: u64 = 4 << 10;
pub const CHUNK_LEN: usize = 256 << 10;

/// The memory of all [`Held`] bytes together.
static HELD: AtomicUsize = AtomicUsize::new(0);

struct Held(Vec<u8>);

impl Held {
    fn new(bytes: Vec<u8>) -> Held {
        HELD.fetch_add(bytes.capacity(), Ordering::Relaxed);
        Held(bytes)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0.capacity(), Ordering::Relaxed);
    }
}

#[derive(Clone)]
enum Storage {
    Heap(Arc<Held>),
    Mapped(Arc<Mapping>),
}

/// A range of an input that keeps the input alive, and is cheap to clone and to send.
#[derive(Clone)]
pub struct Bytes {
    storage: Storage,
    range: Range<usize>,
}

impl Bytes {
    /// Maps or reads a file. `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Bytes> {
        crate::sys::signals::set_last_input(path);
        if path == Path::new("-") {
            return Spool::drain(io::stdin().lock());
        }
        // Command lines written for Unix name their empty host input this way.
        if cfg!(windows) && path == Path::new("/dev/null") {
            return Ok(Vec::new().into());
        }
        // A Windows device has no metadata to ask for.
        if cfg!(windows) && crate::sys::file::is_special_name(path) {
            return Spool::drain(File::open(path)?);
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > MAX_READ {
            match Self::map(&file, Printable(path.display()).to_string()) {
                // Some network and virtual file systems cannot map, but can be read.
                Err(error) if error.kind() != io::ErrorKind::OutOfMemory => {}
                mapped => return mapped,
            }
        }
        Spool::drain(file)
    }

    pub fn map(file: &File, name: String) -> io::Result<Bytes> {
        let mapping = Mapping::new(file, name)?;
        Ok(Bytes {
            range: 0..mapping.bytes().len(),
            storage: Storage::Mapped(mapping),
        })
    }

    pub fn slice(&self, range: Range<usize>) -> Bytes {
        assert!(range.start <= range.end && range.end <= self.len());
        let start = self.range.start;
        Bytes {
            storage: self.storage.clone(),
            range: start + range.start..start + range.end,
        }
    }

    /// Fails if the file has shrunk, in which case nothing that was read from it can be trusted.
    pub fn check_intact(&self) -> io::Result<()> {
        match &self.storage {
            Storage::Heap(_) => Ok(()),
            Storage::Mapped(mapping) => mapping.check_intact(),
        }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes {
            range: 0..bytes.len(),
            storage: Storage::Heap(Arc::new(Held::new(bytes))),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(held) => &held.0[self.range.clone()],
            Storage::Mapped(mapping) => &mapping.bytes()[self.range.clone()],
        }
    }
}

/// Compares two inputs without making either resident.
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    let same = |(a, b): (&[u8], &[u8])| {
        let same = a == b;
        [a, b].into_iter().for_each(mapping::done_with);
        same
    };
    a.len() == b.len() && a.chunks(CHUNK_LEN).zip(b.chunks(CHUNK_LEN)).all(same)
}

/// The contents of a member of the archive at `path`. A thin archive's are files beside it.
pub fn member(archive: &Bytes, path: &Path, member: &Member<'_>) -> io::Result<Bytes> {
    if let Some(range) = &member.range {
        return Ok(archive.slice(range.clone()));
    }
    let path = path
        .with_file_name(".")
        .join(crate::sys::path_from_bytes(member.name));
    // The name comes from the archive, and reading a pipe or a device might never end.
    if !std::fs::metadata(&path)?.is_file() {
        return Err(io::Error::other(
            "a thin archive's member must be a regular file",
        ));
    }
    Bytes::open(&path)
}

/// Where `part` starts in `whole`, if it is a slice of it.
pub fn offset_in(whole: &[u8], part: &[u8]) -> Option<usize> {
    let offset = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (offset + part.len() <= whole.len()).then_some(offset)
}
