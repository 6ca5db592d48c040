//! One tar stream, in any codec.
//!
//! A first pass makes its [`Index`]. Members that were not kept then are decoded again when they
//! are asked for, so a stream of any length is read with one member in hand, if it is read in order.

mod cursor;
mod header;
mod index;
mod write;

use std::sync::{Arc, Mutex, PoisonError};

use super::codec::{Codec, damaged};
use crate::error::Cause;
use crate::format::file::{Access, Contents, Unpack};
use crate::io::source::{Bytes, Spool};
use cursor::Cursor;
pub use header::{Headers, whiteout};
use index::Index;
pub use index::{Entry, Kind};
pub use write::{Rewriter, Written, digest};

pub const BLOCK_LEN: usize = 512;
/// So that a few looks back do not cost a reader in order its place.
const MAX_CURSORS: usize = 3;

pub struct Tar {
    pub stored: Bytes,
    index: Arc<Index>,
    /// The least recently used comes first.
    cursors: Mutex<Vec<Cursor>>,
}

impl Tar {
    /// The entries before any damage, and that damage. `hashes` asks for the [`digest`](Self::digest).
    pub fn open(stored: &Bytes, access: Access<'_>, hashes: bool) -> (Arc<Tar>, Result<(), Cause>) {
        let indexes = access.indexes.filter(|_| Codec::detect(stored).is_some());
        let indexes = indexes.map(|indexes| (indexes, stored.hash()));
        let known = indexes.and_then(|(indexes, key)| indexes.get::<Index>(key));
        let (index, ending) = match known.filter(|it| !hashes || it.digest.is_some()) {
            Some(index) => (index, Ok(())),
            None => {
                let (index, ending) = Index::read(stored, access, hashes);
                (Arc::new(index), ending)
            }
        };
        if let Some((indexes, key)) = indexes.filter(|_| ending.is_ok()) {
            indexes.insert(key, index.clone());
        }
        let tar = Tar {
            stored: stored.clone(),
            index,
            cursors: Mutex::default(),
        };
        (Arc::new(tar), ending)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.index.entries
    }

    /// The SHA-256 of the decoded stream, as `sha256:HEX`.
    pub fn digest(&self) -> Option<&str> {
        self.index.digest.as_deref()
    }

    pub fn is_compressed(&self) -> bool {
        Codec::detect(&self.stored).is_some()
    }

    /// All of a file.
    pub fn read(&self, position: usize) -> Result<Bytes, Cause> {
        let entry = &self.entries()[position];
        if entry.kind == Kind::File && !self.is_compressed() {
            let range = entry.data.start as usize..entry.data.end as usize;
            return Ok(self.stored.slice(range));
        }
        if entry.kind == Kind::PaxSparse {
            let reason = "it is stored with holes in the pax format; unpack the archive first";
            return Err(Cause::unsupported(reason));
        }
        if entry.kept.len() as u64 == entry.size {
            return Ok(self.index.kept.slice(entry.kept.clone()));
        }
        let mut cursors = self.cursors.lock().unwrap_or_else(PoisonError::into_inner);
        let behind = (0..cursors.len()).filter(|it| cursors[*it].position() <= entry.start);
        let mut cursor = match behind.max_by_key(|it| cursors[*it].position()) {
            Some(nearest) => cursors.remove(nearest),
            None => Cursor::new(&self.stored, false)?,
        };
        let bytes = if entry.kind == Kind::Sparse {
            cursor.skip_to(entry.start)?;
            let mut archive = ::tar::Archive::new(&mut cursor);
            let entry = archive.entries().map_err(damaged)?.next();
            let entry = entry.ok_or_else(|| damaged("a member is gone"))?;
            Spool::drain(entry.map_err(damaged)?)?
        } else {
            cursor.take_range(entry.data.clone())?
        };
        if cursors.len() == MAX_CURSORS {
            cursors.remove(0);
        }
        cursors.push(cursor);
        Ok(bytes)
    }

    /// A file as a member, which takes `stored_size` of the stream. The `names` that are listed for
    /// it are expected to be read one after another.
    pub fn contents(self: &Arc<Tar>, position: usize, stored_size: u64, names: usize) -> Contents {
        let entry = &self.entries()[position];
        if entry.kind == Kind::File
            && !self.is_compressed()
            && let Ok(bytes) = self.read(position)
        {
            return Contents::Stored(bytes);
        }
        Contents::Packed {
            size: entry.size,
            stored_size: stored_size.min(entry.size),
            unpack: Arc::new(Streamed {
                tar: self.clone(),
                position,
                names,
                shared: Mutex::default(),
            }),
        }
    }
}

struct Streamed {
    tar: Arc<Tar>,
    position: usize,
    names: usize,
    /// The bytes, while they wait for so many more hard links.
    shared: Mutex<Option<(Bytes, usize)>>,
}

impl Unpack for Streamed {
    fn unpack(&self, access: Access<'_>) -> Result<Bytes, Cause> {
        let entry = &self.tar.entries()[self.position];
        if !entry.is_wanted && entry.kind != Kind::PaxSparse {
            let start = self.tar.index.kept.slice(entry.kept.clone());
            if !(access.is_wanted)(&start) {
                return Ok(start);
            }
        }
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let (bytes, left) = match shared.take() {
            Some(waiting) => waiting,
            None => (self.tar.read(self.position)?, self.names),
        };
        *shared = (left > 1).then(|| (bytes.clone(), left - 1));
        Ok(bytes)
    }

    fn hash_in_stream(&self) -> Option<u128> {
        let hash = self.tar.entries()[self.position].hash;
        self.tar.is_compressed().then_some(hash)
    }
}
