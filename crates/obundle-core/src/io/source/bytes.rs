//! A range of bytes that knows its source.

use std::fmt;
use std::fs::{File, Metadata};
use std::io;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::mapping::Mapping;
use crate::error::{Cause, Location, Result};

/// The size of the buffers through which payloads are copied.
pub const CHUNK_LEN: usize = 256 << 10;

/// The memory of all [`Heap`] sources together.
static ON_HEAP: AtomicUsize = AtomicUsize::new(0);

struct Heap(Vec<u8>);

impl Drop for Heap {
    fn drop(&mut self) {
        ON_HEAP.fetch_sub(self.0.capacity(), Ordering::Relaxed);
    }
}

#[derive(Clone)]
enum Source {
    Heap(Arc<Heap>),
    Mapped(Arc<Mapping>),
}

/// A range of a mapped file or of memory. It keeps its source alive, and is cheap to clone and send.
#[derive(Clone)]
pub struct Bytes {
    source: Source,
    range: Range<usize>,
}

impl Bytes {
    pub(crate) fn map(file: &File, origin: Option<(&Path, &Metadata)>) -> io::Result<Bytes> {
        let mapping = Mapping::new(file, origin)?;
        Ok(Bytes {
            range: 0..mapping.bytes().len(),
            source: Source::Mapped(mapping),
        })
    }

    pub(super) fn total_on_heap() -> usize {
        ON_HEAP.load(Ordering::Relaxed)
    }

    /// A part of these bytes.
    ///
    /// # Panics
    ///
    /// If `range` does not lie within them.
    pub fn slice(&self, range: Range<usize>) -> Bytes {
        assert!(range.start <= range.end && range.end <= self.len());
        let start = self.range.start;
        Bytes {
            source: self.source.clone(),
            range: start + range.start..start + range.end,
        }
    }

    /// The handle for `part`, if that was borrowed from these bytes.
    pub fn slice_ref(&self, part: &[u8]) -> Option<Bytes> {
        self.range_of(part).map(|range| self.slice(range))
    }

    /// Where `part` is, if it was borrowed from these bytes.
    pub fn range_of(&self, part: &[u8]) -> Option<Range<usize>> {
        let start = part.as_ptr().addr().checked_sub(self.as_ptr().addr())?;
        (start + part.len() <= self.len()).then_some(start..start + part.len())
    }

    /// Says that the bytes were read and are not needed soon, so that a large file does not become
    /// resident. They stay valid.
    pub fn release(&self) {
        if let Source::Mapped(mapping) = &self.source {
            mapping.release(self.range.clone());
        }
    }

    /// Fails if the file has been written to since it was opened, in which case nothing that was
    /// read from it can be trusted.
    pub fn check_unchanged(&self) -> Result<()> {
        self.with_mapping(Mapping::check_unchanged)
    }

    /// Compares without making either side resident.
    pub fn has_same_contents(&self, other: &Bytes) -> bool {
        let is_same = |(a, b): (Bytes, Bytes)| {
            let is_same = *a == *b;
            a.release();
            b.release();
            is_same
        };
        self.len() == other.len() && self.parts().zip(other.parts()).all(is_same)
    }

    /// A hash that tells contents apart, unless they were made to collide.
    pub(crate) fn hash(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        for part in self.parts() {
            hasher.update(&part);
            part.release();
        }
        hasher.digest128()
    }

    /// The bytes in parts of [`CHUNK_LEN`].
    pub(crate) fn parts(&self) -> impl Iterator<Item = Bytes> {
        let part = |at: usize| self.slice(at..self.len().min(at + CHUNK_LEN));
        (0..self.len()).step_by(CHUNK_LEN).map(part)
    }

    /// Fills `buffer` from `offset` on.
    pub(crate) fn copy_to(&self, offset: usize, buffer: &mut [u8]) -> Result<()> {
        if let Source::Heap(_) = self.source {
            buffer.copy_from_slice(&self[offset..][..buffer.len()]);
        }
        self.with_mapping(|mapping| mapping.copy_to(self.range.start + offset, buffer))
    }

    /// Equal for two ranges of one source.
    pub(crate) fn source_identity(&self) -> usize {
        self.as_ptr().addr() - self.range.start
    }

    /// The memory, for use as a buffer, if nothing else refers to it.
    pub(crate) fn into_buffer(self) -> Vec<u8> {
        let Source::Heap(heap) = self.source else {
            return Vec::new();
        };
        Arc::into_inner(heap).map_or_else(Vec::new, |mut heap| {
            ON_HEAP.fetch_sub(heap.0.capacity(), Ordering::Relaxed);
            std::mem::take(&mut heap.0)
        })
    }

    fn with_mapping(&self, work: impl FnOnce(&Mapping) -> Result<(), Cause>) -> Result<()> {
        match &self.source {
            Source::Heap(_) => Ok(()),
            Source::Mapped(mapping) => {
                work(mapping).map_err(|cause| cause.at(&Location::of_path(mapping.path())))
            }
        }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        ON_HEAP.fetch_add(bytes.capacity(), Ordering::Relaxed);
        Bytes {
            range: 0..bytes.len(),
            source: Source::Heap(Arc::new(Heap(bytes))),
        }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.source {
            Source::Heap(heap) => &heap.0[self.range.clone()],
            Source::Mapped(mapping) => &mapping.bytes()[self.range.clone()],
        }
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({} bytes)", self.len())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
