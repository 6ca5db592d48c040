//! tar archives. A saved container image is one too, with another for each layer.
//!
//! Links are left out, so that a file is met once, by its own name.

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Archive, Entry, EntryType, Header};

use super::streamed::{Collector, Declared, Reading, Source, damaged};
use crate::error::{Cause, Resource};
use crate::format::file::*;
use crate::io::source::{Bytes, Spool};

const BLOCK_LEN: usize = 512;
/// The most for one member's headers, whose long names and attributes are held in memory.
const MAX_HEADERS_LEN: u64 = 1 << 20;

pub struct Tar;

impl FileFormat for Tar {
    fn recognises(&self, data: &[u8]) -> bool {
        // The magic alone could be a word in a text. The oldest format has only the checksum.
        (data.get(..BLOCK_LEN)).is_some_and(|block| {
            let header = Header::from_byte_slice(block);
            let is_right = |stated| {
                let mut summed = header.clone();
                summed.set_cksum();
                summed.cksum().is_ok_and(|sum| sum == stated)
            };
            (header.cksum())
                .is_ok_and(|stated| block[257..].starts_with(b"ustar") || is_right(stated))
        })
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let Some(members) = stored_members(input) else {
            let source = Source {
                bytes: input.bytes.clone(),
                decode: |bytes| Ok(Box::new(Reading(bytes.clone()))),
            };
            let stream = Reading(input.bytes.clone());
            return list_stream(&source, stream, input.access, sink).map(|()| None);
        };
        sink.begin_package();
        for member in members {
            sink.member(member)?;
        }
        Ok(None)
    }
}

fn is_file(entry: &Entry<'_, impl Read>) -> bool {
    use EntryType::{Continuous, GNUSparse, Regular};
    matches!(
        entry.header().entry_type(),
        Regular | Continuous | GNUSparse
    )
}

/// Whether its contents start with a map of holes, which the `tar` crate does not apply.
fn is_pax_sparse(entry: &mut Entry<'_, impl Read>) -> bool {
    let attributes = entry.pax_extensions().ok().flatten().into_iter().flatten();
    (attributes.flatten()).any(|attribute| attribute.key_bytes().starts_with(b"GNU.sparse."))
}

/// The members where they lie. `None` if one has holes, or the archive is damaged or over a limit:
/// [`list_stream`] deals with those.
fn stored_members(input: &Input<'_>) -> Option<Vec<Member>> {
    let (bytes, mut members) = (input.bytes, Vec::new());
    let mut archive = Archive::new(io::Cursor::new(&**bytes));
    for (position, entry) in archive.entries_with_seek().ok()?.enumerate() {
        let mut entry = entry.ok()?;
        let budget = input.access.budget;
        budget.check_room(Resource::Entries, position as u64).ok()?;
        let start = entry.raw_file_position();
        let end = (start.checked_add(entry.size())).filter(|end| *end <= bytes.len() as u64)?;
        if !is_file(&entry) {
            continue;
        }
        if entry.header().entry_type().is_gnu_sparse() || is_pax_sparse(&mut entry) {
            return None;
        }
        let contents = bytes.slice(start as usize..end as usize);
        contents.release();
        members.push(Member {
            name: entry.path_bytes().into_owned(),
            contents: Contents::Stored(contents),
        });
    }
    Some(members)
}

/// Fails once it has given as many bytes as `left` allows.
struct Rationed<'a, R> {
    stream: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        let too_long = || io::Error::other("a member's headers are over 1 MiB");
        self.left.set(left.ok_or_else(too_long)?);
        Ok(count)
    }
}

/// Reads the archive once, front to back. The members before any damage are still listed.
pub fn list_stream(
    source: &Source,
    stream: impl Read,
    access: Access<'_>,
    sink: &mut dyn Sink,
) -> Result<(), Cause> {
    let mut collector = Collector::new(access);
    let ending = collect(stream, access, &mut collector);
    access.budget.check()?;
    sink.begin_package();
    collector.finish(source, Some(reread), sink)?;
    ending
}

fn collect(
    stream: impl Read,
    access: Access<'_>,
    collector: &mut Collector<'_>,
) -> Result<(), Cause> {
    let left = &Cell::new(MAX_HEADERS_LEN);
    let mut archive = Archive::new(Rationed { stream, left });
    let mut weight = 0;
    for (position, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        // Long headers count as several entries, as long names do.
        weight += (MAX_HEADERS_LEN - left.replace(u64::MAX)).div_ceil(4 * BLOCK_LEN as u64);
        access.budget.check_room(Resource::Entries, weight)?;
        let (name, size) = (entry.path_bytes().into_owned(), entry.size());
        let declared = Declared { position, size };
        if is_file(&entry) && is_pax_sparse(&mut entry) {
            let reason = "it is stored with holes in the pax format; unpack the archive first";
            collector.refuse(name, declared, reason);
        } else if is_file(&entry) {
            collector.add(name, &mut entry, Some(declared))?;
        }
        collector.skip(entry)?;
        left.set(MAX_HEADERS_LEN);
    }
    // A stream's checksum comes after the end of the archive.
    collector.skip(archive.into_inner().stream).map(drop)
}

fn reread(source: &Source, position: usize) -> Result<Bytes, Cause> {
    let mut archive = Archive::new((source.decode)(&source.bytes)?);
    let entry = archive.entries().map_err(damaged)?.nth(position);
    let entry = entry.ok_or_else(|| damaged("a member is gone"))?;
    Ok(Spool::drain(entry.map_err(damaged)?)?)
}
