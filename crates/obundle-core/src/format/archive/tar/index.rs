//! The first pass over a tar stream, which notes where each entry lies and checks the stream.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tar::{Archive, EntryType};
use xxhash_rust::xxh3::Xxh3Default;

use super::BLOCK_LEN;
use super::cursor::Cursor;
use crate::error::{Cause, Resource};
use crate::format::archive::codec::{Codec, damaged, prefix};
use crate::format::archive::unread::KEPT_OF_UNWANTED;
use crate::format::file::Access;
use crate::io::os::path_from_bytes;
use crate::io::source::{Bytes, CHUNK_LEN, Spool};
use crate::package;

/// The most for one member's headers, whose long names and attributes are held in memory.
const MAX_HEADERS_LEN: u64 = 1 << 20;
/// A reader keeps members up to this much in all, to save decoding them twice.
const MAX_KEPT: u64 = 2 << 30;
/// JSON files up to this long are kept, since they are read out of order, for the code beside them.
const MAX_SIDECAR_LEN: u64 = 64 << 10;

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    File,
    /// A file with holes, in GNU's format.
    Sparse,
    /// A file that starts with a map of its holes, which the `tar` crate does not apply.
    PaxSparse,
    Directory,
    HardLink(Vec<u8>),
    Symlink(Vec<u8>),
    Other,
}

/// Offsets are in the decoded stream.
pub struct Entry {
    pub name: Vec<u8>,
    pub kind: Kind,
    /// Where its headers start, with any long names and attributes.
    pub start: u64,
    pub data: Range<u64>,
    /// With any holes.
    pub size: u64,
    pub(super) is_wanted: bool,
    /// Where all of it or its start is, among the bytes that were kept.
    pub(super) kept: Range<usize>,
    pub(super) hash: u128,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Sparse | Kind::PaxSparse)
    }

    /// Where the next entry starts.
    pub fn end(&self) -> u64 {
        self.data.end.next_multiple_of(BLOCK_LEN as u64)
    }
}

#[derive(Default)]
pub struct Index {
    pub entries: Vec<Entry>,
    pub kept: Bytes,
    pub digest: Option<String>,
}

impl Index {
    pub fn read(stored: &Bytes, access: Access<'_>, hashes: bool) -> (Index, Result<(), Cause>) {
        let mut indexer = Indexer {
            access,
            is_compressed: Codec::detect(stored).is_some(),
            entries: Vec::new(),
            kept: Spool::default(),
            buffer: Vec::new(),
        };
        let digest = indexer.read(stored, hashes);
        let kept = match indexer.kept.finish() {
            Ok(kept) => kept,
            Err(error) => return (Index::default(), Err(error.into())),
        };
        let index = Index {
            entries: indexer.entries,
            kept,
            digest: digest.as_ref().ok().cloned().flatten(),
        };
        (index, digest.map(drop))
    }
}

/// Lends a cursor to the `tar` crate, and fails once that has read as many bytes as `left` allows.
struct Lent<'a> {
    cursor: &'a RefCell<Cursor>,
    left: &'a Cell<u64>,
}

impl Read for Lent<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.cursor.borrow_mut().read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        let too_long = || io::Error::other("a member's headers are over 1 MiB");
        self.left.set(left.ok_or_else(too_long)?);
        Ok(count)
    }
}

impl Seek for Lent<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(ahead @ 0..) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let mut cursor = self.cursor.borrow_mut();
        let position = cursor.position().saturating_add(ahead as u64);
        cursor.skip_to(position).map_err(io::Error::other)?;
        // Some writers end a layer without padding its last file.
        Ok(position)
    }
}

struct Indexer<'a> {
    access: Access<'a>,
    is_compressed: bool,
    entries: Vec<Entry>,
    kept: Spool,
    buffer: Vec<u8>,
}

impl Indexer<'_> {
    fn read(&mut self, stored: &Bytes, hashes: bool) -> Result<Option<String>, Cause> {
        let (budget, cursor) = (
            self.access.budget,
            RefCell::new(Cursor::new(stored, hashes)?),
        );
        let left = Cell::new(MAX_HEADERS_LEN);
        let mut archive = Archive::new(Lent {
            cursor: &cursor,
            left: &left,
        });
        let mut weight = 0;
        for found in archive.entries_with_seek().map_err(damaged)? {
            let mut found = found.map_err(damaged)?;
            // Long headers count as several entries, as long names do.
            weight += (MAX_HEADERS_LEN - left.replace(u64::MAX)).div_ceil(4 * BLOCK_LEN as u64);
            budget.check_room(Resource::Entries, weight)?;
            let (kind, size, at) = (kind(&mut found), found.size(), cursor.borrow().position());
            let stored_size = match kind {
                Kind::Sparse => found.header().entry_size().map_err(damaged)?,
                _ => size,
            };
            let mut entry = Entry {
                name: found.path_bytes().into_owned(),
                kind,
                start: self.entries.last().map_or(0, Entry::end),
                data: at..at.saturating_add(stored_size),
                size,
                is_wanted: false,
                kept: 0..0,
                hash: 0,
            };
            if self.is_compressed || entry.kind == Kind::Sparse {
                self.scan(&mut entry, found)?;
            }
            let known_len = if self.is_compressed {
                cursor.borrow().position()
            } else {
                stored.len() as u64
            };
            if entry.data.end > known_len {
                return Err(damaged("it ends within a member"));
            }
            self.entries.push(entry);
            left.set(MAX_HEADERS_LEN);
        }
        // A stream's checksum comes after the end of the archive.
        let mut cursor = cursor.into_inner();
        if self.is_compressed || hashes {
            let count = |bytes: &[u8]| Ok(budget.add(Resource::Expansion, bytes.len() as u64)?);
            cursor.copy_until(u64::MAX, count)?;
        }
        Ok(cursor.digest())
    }

    /// Reads an entry's contents, and keeps all of them or their start.
    fn scan(&mut self, entry: &mut Entry, mut contents: impl Read) -> Result<(), Cause> {
        let (budget, prefix) = (self.access.budget, prefix(&mut contents)?);
        let path = path_from_bytes(&entry.name);
        let is_looked_up = package::is_metadata(&path)
            || entry.name.ends_with(b".json") && entry.size <= MAX_SIDECAR_LEN;
        entry.is_wanted = (self.access.is_wanted)(&prefix);
        if entry.is_wanted || is_looked_up {
            budget.check_room(Resource::Spooled, entry.size)?;
        }
        budget.check_room(Resource::Expansion, entry.size)?;
        budget.add(Resource::Expansion, entry.size)?;

        let room = MAX_KEPT.min(budget.limit(Resource::Spooled) / 8);
        let has_room = self.access.indexes.is_none()
            && budget.used(Resource::Spooled).saturating_add(entry.size) <= room;
        let is_kept = is_looked_up || entry.is_wanted && has_room;
        let start = self.kept.position();
        if is_kept {
            budget.add(Resource::Spooled, entry.size)?;
        } else {
            (self.kept).write_all(&prefix[..prefix.len().min(KEPT_OF_UNWANTED)])?;
        }
        let (mut hasher, mut stream) = (Xxh3Default::new(), prefix.as_slice().chain(contents));
        self.buffer.resize(CHUNK_LEN, 0);
        while let count @ 1.. = stream.read(&mut self.buffer).map_err(damaged)? {
            hasher.update(&self.buffer[..count]);
            if is_kept {
                self.kept.write_all(&self.buffer[..count])?;
            }
        }
        entry.kept = start..self.kept.position();
        entry.hash = hasher.digest128();
        Ok(())
    }
}

fn kind(entry: &mut tar::Entry<'_, impl Read>) -> Kind {
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    match entry.header().entry_type() {
        // The oldest format tells a directory by its name alone.
        EntryType::Regular if entry.path_bytes().ends_with(b"/") => Kind::Directory,
        EntryType::Regular | EntryType::Continuous => {
            let attributes = entry.pax_extensions().ok().flatten().into_iter().flatten();
            if (attributes.flatten()).any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
                Kind::PaxSparse
            } else {
                Kind::File
            }
        }
        EntryType::GNUSparse => Kind::Sparse,
        EntryType::Directory => Kind::Directory,
        EntryType::Link => Kind::HardLink(target),
        EntryType::Symlink => Kind::Symlink(target),
        _ => Kind::Other,
    }
}
