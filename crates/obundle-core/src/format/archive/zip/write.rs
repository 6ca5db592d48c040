//! Rebuilds a zip file. Unchanged members are copied as they are stored, and each header keeps all
//! but its sizes, checksum and offset, so names, order, modes, times and extra fields stay.

use std::io::{self, BufReader, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcReader};
use rawzip::{CompressionMethod, ZipArchive};

use super::read::{self, Entry, damaged};
use crate::error::{Cause, Refusal};
use crate::format::container::Change;
use crate::format::file::{Input, Parts, Rebuilt, Unpack};
use crate::format::scan::skip_zeros;
use crate::io::os::path_from_bytes;
use crate::io::source::{Bytes, CHUNK_LEN, Rope, Spool};
use crate::package::{self, Changes, Links, Manifest};

/// In a 32-bit field, it says that the value is in the zip64 field.
const IN_ZIP64: u64 = 0xffff_ffff;
/// The flag that puts the sizes and the checksum behind the data.
const HAS_DESCRIPTOR: u8 = 8;
/// With its signature, and sizes of 64 bits.
const MAX_DESCRIPTOR_LEN: usize = 24;

/// A member's new form.
struct Packed {
    /// Where its stored bytes are in the spool that all new members share.
    stored: Range<usize>,
    size: u64,
    crc: u32,
}

/// Fails if the file is signed, or has bytes that belong to no member and no record, as an Android
/// package's signature does.
pub fn check_allowed(zip: &Bytes) -> Result<(), Cause> {
    let (entries, ending) = read::entries(zip, u64::MAX);
    ending?;
    if entries
        .iter()
        .any(|entry| package::is_signature(&path_from_bytes(&entry.name)))
    {
        return Err(Refusal::Signed.into());
    }
    let archive = ZipArchive::from_slice(&**zip).map_err(damaged)?;
    let after_end = (archive.end_offset() as usize).min(zip.len())..zip.len();
    let mut is_known = skip_zeros(zip, after_end).is_none();
    for (position, (index, place)) in places(zip, &entries)?.into_iter().enumerate() {
        let stored = entries[index].stored_range()?;
        is_known &= position > 0 || place.start == 0;
        is_known &= (stored.end..=stored.end + MAX_DESCRIPTOR_LEN).contains(&place.end);
        zip.slice(place).release();
    }
    is_known.then_some(()).ok_or(Refusal::UnknownBytes.into())
}

/// In file order, each entry's position and the bytes from its header up to the next one.
fn places(zip: &Bytes, entries: &[Entry]) -> Result<Vec<(usize, Range<usize>)>, Cause> {
    let archive = ZipArchive::from_slice(&**zip).map_err(damaged)?;
    let start = |index: &usize| entries[*index].local_header_at as usize;
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(start);
    let ends = order
        .iter()
        .skip(1)
        .map(start)
        .chain([archive.directory_offset() as usize]);
    Ok((order.iter().zip(ends))
        .map(|(index, end)| (*index, start(index)..end))
        .collect())
}

pub fn rebuild(input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
    let (entries, ending) = read::entries(input.bytes, u64::MAX);
    ending?;
    let name = |index: usize| path_from_bytes(&entries[index].name);
    let mut manifests: Vec<_> = (0..entries.len())
        .filter_map(|index| Some((Manifest::at(&name(index))?, index)))
        .collect();
    let (changes, spool) = (
        Changes::in_archive(&manifests, Links::default()),
        Mutex::default(),
    );
    let store = |index: usize, change: Change<Rope>| {
        Ok(match change {
            Change::Keep => Change::Keep,
            Change::Remove => {
                changes.note(&[&name(index)], None)?;
                Change::Remove
            }
            Change::Replace(new) => {
                changes.note(&[&name(index)], Some(&new))?;
                Change::Replace(pack(&entries[index], &new, &spool)?)
            }
        })
    };
    let mut members = parts.map_members(store)?;
    let growth = |(entry, change): (&Entry, &Change<Packed>)| match change {
        Change::Replace(new) => new.stored.len() as i64 - entry.stored_size as i64,
        Change::Keep | Change::Remove => 0,
    };
    if parts.must_shrink && entries.iter().zip(&members).map(growth).sum::<i64>() > 0 {
        return Err(Refusal::WouldGrow.into());
    }

    let mut access = input.access;
    access.is_wanted = |_| true;
    manifests.retain(|(_, index)| members[*index].is_keep());
    package::sort_for_update(&mut manifests);
    for (manifest, index) in manifests {
        if let Some(new) = manifest.update(&entries[index].unpack(access)?, &changes) {
            members[index] = store(index, Change::Replace(Bytes::from(new).into()))?;
        }
    }
    let spool = spool.into_inner().unwrap_or_else(PoisonError::into_inner);
    assemble(input.bytes, &entries, &members, &spool.finish()?).map(Rebuilt::from)
}

fn pack(entry: &Entry, contents: &Rope, spool: &Mutex<Spool>) -> io::Result<Packed> {
    let buffer_len = contents.len().min(CHUNK_LEN as u64) as usize;
    let mut reader = BufReader::with_capacity(buffer_len, CrcReader::new(contents.reader()));
    let stored = if entry.method == CompressionMethod::STORE {
        Spool::drain(&mut reader)?
    } else {
        let mut encoder = DeflateEncoder::new(Spool::default(), Compression::default());
        io::copy(&mut reader, &mut encoder)?;
        encoder.finish()?.finish()?
    };
    let mut spool = spool.lock().unwrap_or_else(PoisonError::into_inner);
    let start = spool.position();
    for part in stored.parts() {
        spool.write_all(&part)?;
        part.release();
    }
    Ok(Packed {
        stored: start..spool.position(),
        size: contents.len(),
        crc: reader.get_ref().crc().sum(),
    })
}

fn assemble(
    zip: &Bytes,
    entries: &[Entry],
    members: &[Change<Packed>],
    spool: &Bytes,
) -> Result<Rope, Cause> {
    let (mut rope, mut offsets) = (Rope::default(), vec![0; entries.len()]);
    for (index, place) in places(zip, entries)? {
        offsets[index] = rope.len();
        match &members[index] {
            Change::Remove => {}
            Change::Keep => rope.push(zip.slice(place)),
            Change::Replace(new) => {
                let stored = entries[index].stored_range()?;
                let mut header = Header::local(&zip[place.start..stored.start]);
                header.describe(new, None)?;
                header.repeat_sizes(new)?;
                zip.slice(place).release();
                rope.push(header.bytes);
                rope.push(spool.slice(new.stored.clone()));
            }
        }
    }

    let archive = ZipArchive::from_slice(&**zip).map_err(damaged)?;
    let mut old_end = archive.directory_offset() as usize;
    let (mut directory, mut count) = (Vec::new(), 0);
    for (index, entry) in entries.iter().enumerate() {
        let mut header = Header::central(&zip[entry.central_header_at as usize..]);
        old_end = entry.central_header_at as usize + header.bytes.len();
        match &members[index] {
            Change::Remove => continue,
            Change::Keep => header.set([None, None, Some(offsets[index])])?,
            Change::Replace(new) => header.describe(new, Some(offsets[index]))?,
        }
        directory.extend(header.bytes);
        count += 1;
    }
    let new_directory_at = rope.len();
    rope.push(directory);
    let end_at = (archive.end_offset() as usize).clamp(old_end, zip.len());
    let mut ending = zip[old_end..end_at].to_vec();
    patch_ending(&mut ending, count, new_directory_at..rope.len())?;
    rope.push(ending);
    Ok(rope)
}

fn get(bytes: &[u8], at: usize, width: usize) -> u64 {
    (bytes.iter().skip(at).take(width).rev()).fold(0, |value, byte| value << 8 | u64::from(*byte))
}

fn put(bytes: &mut [u8], at: usize, width: usize, value: u64) -> Result<(), Cause> {
    let field = bytes
        .get_mut(at..at + width)
        .ok_or_else(|| damaged("a header ends early"))?;
    if width == 4 && value > IN_ZIP64 {
        return Err(Cause::unsupported(
            "the zip file would outgrow its 32-bit fields",
        ));
    }
    field.copy_from_slice(&value.to_le_bytes()[..width]);
    Ok(())
}

/// A member's header, before its data or in the directory.
struct Header {
    bytes: Vec<u8>,
    /// Where the flags are. The checksum and the sizes follow at the same distances in both kinds.
    flags_at: usize,
    extra_at: usize,
}

impl Header {
    fn local(bytes: &[u8]) -> Header {
        Header {
            bytes: bytes.to_vec(),
            flags_at: 6,
            extra_at: 30 + get(bytes, 26, 2) as usize,
        }
    }

    fn central(rest: &[u8]) -> Header {
        let [name, extra, comment] = [28, 30, 32].map(|at| get(rest, at, 2) as usize);
        Header {
            bytes: rest[..rest.len().min(46 + name + extra + comment)].to_vec(),
            flags_at: 8,
            extra_at: 46 + name,
        }
    }

    fn describe(&mut self, new: &Packed, offset: Option<u64>) -> Result<(), Cause> {
        self.bytes[self.flags_at] &= !HAS_DESCRIPTOR;
        put(&mut self.bytes, self.flags_at + 8, 4, new.crc.into())?;
        self.set([Some(new.size), Some(new.stored.len() as u64), offset])
    }

    /// Where the values of the zip64 field start. Without one, that is past the header's end.
    fn wide_at(&self) -> usize {
        let mut at = self.extra_at;
        while at < self.bytes.len() && get(&self.bytes, at, 2) != 1 {
            at += 4 + get(&self.bytes, at + 2, 2) as usize;
        }
        at + 4
    }

    /// A local header's zip64 field has both sizes, even if the 32-bit fields have them too. uv
    /// refuses a wheel in which they disagree.
    fn repeat_sizes(&mut self, new: &Packed) -> Result<(), Cause> {
        let at = self.wide_at();
        if get(&self.bytes, at - 2, 2) >= 16 {
            put(&mut self.bytes, at, 8, new.size)?;
            put(&mut self.bytes, at + 8, 8, new.stored.len() as u64)?;
        }
        Ok(())
    }

    /// Sets the size, the stored size and the offset, each in the field that holds it now.
    fn set(&mut self, values: [Option<u64>; 3]) -> Result<(), Cause> {
        let mut wide_at = self.wide_at();
        for (at, value) in [self.flags_at + 16, self.flags_at + 12, 42]
            .into_iter()
            .zip(values)
        {
            let is_wide = get(&self.bytes, at, 4) == IN_ZIP64;
            match value {
                Some(value) if is_wide => put(&mut self.bytes, wide_at, 8, value)?,
                Some(value) => put(&mut self.bytes, at, 4, value)?,
                None => {}
            }
            wide_at += if is_wide { 8 } else { 0 };
        }
        Ok(())
    }
}

/// Points the end record, and the zip64 records before it if there are any, at the new directory.
fn patch_ending(ending: &mut [u8], count: u64, directory: Range<u64>) -> Result<(), Cause> {
    let size = directory.end - directory.start;
    let mut at = 0;
    if ending.starts_with(b"PK\x06\x06") {
        for (field, value) in [(24, count), (32, count), (40, size), (48, directory.start)] {
            put(ending, field, 8, value)?;
        }
        let locator_at = 12 + get(ending, 4, 4) as usize;
        put(ending, locator_at + 8, 8, directory.end)?;
        at = locator_at + 20;
    }
    if !ending
        .get(at..)
        .is_some_and(|rest| rest.starts_with(b"PK\x05\x06"))
    {
        return Err(Refusal::UnknownBytes.into());
    }
    for (field, width, value) in [
        (8, 2, count),
        (10, 2, count),
        (12, 4, size),
        (16, 4, directory.start),
    ] {
        let largest = (1 << (8 * width)) - 1;
        if at == 0 || get(ending, at + field, width) != largest {
            put(
                ending,
                at + field,
                width,
                if at == 0 { value } else { value.min(largest) },
            )?;
        }
    }
    Ok(())
}
