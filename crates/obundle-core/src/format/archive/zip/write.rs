//! Rebuilds a zip file. Unchanged members are copied as they are stored, and each header keeps all
//! but its sizes, checksum and offset, so names, order, modes, times and extra fields stay.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, BufReader, Read};

use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcReader};
use rawzip::{CompressionMethod, ZipArchive};
use rayon::prelude::*;

use super::read::{self, Entry, damaged};
use crate::error::Cause;
use crate::format::container::Change;
use crate::format::file::{Access, Input, Parts, Rebuilt, Unpack};
use crate::io::source::{Bytes, CHUNK_LEN, Rope, Spool};
use crate::package::record::{self, Fingerprint};

/// In a 32-bit field, it says that the value is in the zip64 field.
const IN_ZIP64: u64 = 0xffff_ffff;
/// The flag that puts the sizes and the checksum behind the data.
const HAS_DESCRIPTOR: u8 = 8;

struct Packed {
    stored: Bytes,
    size: u64,
    crc: u32,
}

pub fn rebuild(input: &Input<'_>, parts: Parts) -> Result<Rebuilt, Cause> {
    let (entries, ending) = read::entries(input.bytes, u64::MAX);
    ending?;
    if entries
        .iter()
        .any(|entry| record::is_signature(&entry.name))
    {
        return Err(Cause::unsupported(
            "it is signed, and a change would break the signature",
        ));
    }
    let mut changes = parts.members;
    let pack_changed = |(entry, change): (&Entry, &Change<Rope>)| match change {
        Change::Replace(new) => pack(entry, new).map(Some),
        Change::Keep | Change::Remove => Ok(None),
    };
    let pairs = entries.par_iter().zip(&changes);
    let mut packed = pairs.map(pack_changed).collect::<Result<Vec<_>, _>>()?;
    let stored_len = |(entry, new): (&Entry, &Option<Packed>)| {
        new.as_ref()
            .map_or(entry.stored_size, |new| new.stored.len() as u64)
    };
    let old_len: u64 = entries.iter().map(|entry| entry.stored_size).sum();
    if parts.must_shrink && entries.iter().zip(&packed).map(stored_len).sum::<u64>() > old_len {
        return Err(Cause::unsupported(
            "the wheel would grow, since its own compression does better; shrink it once installed",
        ));
    }
    for (index, new) in updated_records(&entries, &changes, input.access)? {
        packed[index] = Some(pack(&entries[index], &new)?);
        changes[index] = Change::Replace(new);
    }
    assemble(input.bytes, &entries, &changes, &packed).map(Rebuilt::from)
}

fn pack(entry: &Entry, contents: &Rope) -> Result<Packed, Cause> {
    let mut reader = BufReader::with_capacity(CHUNK_LEN, CrcReader::new(contents.reader()));
    let stored = if entry.method == CompressionMethod::STORE {
        Spool::drain(reader.by_ref())?
    } else {
        let mut encoder = DeflateEncoder::new(Spool::default(), Compression::default());
        io::copy(&mut reader, &mut encoder)?;
        encoder.finish()?.finish()?
    };
    Ok(Packed {
        stored,
        size: contents.len(),
        crc: reader.get_ref().crc().sum(),
    })
}

/// The new contents of each `RECORD` that names a changed member.
fn updated_records(
    entries: &[Entry],
    changes: &[Change<Rope>],
    mut access: Access<'_>,
) -> Result<Vec<(usize, Rope)>, Cause> {
    let is_record = |(_, entry): &(usize, &Entry)| record::root_of(&entry.name).is_some();
    let mut records: Vec<_> = entries.iter().enumerate().filter(is_record).collect();
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let changed = entries
        .par_iter()
        .zip(changes)
        .filter(|(_, change)| !change.is_keep());
    let fingerprints = changed.map(|(entry, change)| match change {
        Change::Replace(new) => Ok((&entry.name[..], Some(Fingerprint::of(new)?))),
        Change::Keep | Change::Remove => Ok((&entry.name[..], None)),
    });
    let mut fingerprints: HashMap<_, _> = fingerprints.collect::<io::Result<_>>()?;
    // A wheel's own record lists those of the packages that it vendors, so they come first.
    records.sort_by_key(|(_, entry)| Reverse(record::root_of(&entry.name).map(<[u8]>::len)));
    access.is_wanted = |_| true;
    let mut updated = Vec::new();
    for (index, entry) in records {
        let root = record::root_of(&entry.name).unwrap_or_default();
        let look_up = |path: &[u8]| fingerprints.get(&[root, path].concat()[..]).cloned();
        if let Some(new) = record::update(&entry.unpack(access)?, look_up) {
            let new = Rope::from(Bytes::from(new));
            fingerprints.insert(&entry.name, Some(Fingerprint::of(&new)?));
            updated.push((index, new));
        }
    }
    Ok(updated)
}

fn assemble(
    zip: &Bytes,
    entries: &[Entry],
    changes: &[Change<Rope>],
    packed: &[Option<Packed>],
) -> Result<Rope, Cause> {
    let archive = ZipArchive::from_slice(&**zip).map_err(damaged)?;
    let directory_at = archive.directory_offset() as usize;
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(|index| entries[*index].local_header_at);
    let starts = order
        .iter()
        .map(|index| entries[*index].local_header_at as usize);
    let ends = starts.skip(1).chain([directory_at]);

    let (mut rope, mut offsets) = (Rope::default(), vec![0; entries.len()]);
    for (&index, end) in order.iter().zip(ends) {
        let (start, stored) = (
            entries[index].local_header_at as usize,
            entries[index].stored_range()?,
        );
        if stored.end > end {
            return Err(damaged("its members overlap"));
        }
        offsets[index] = rope.len();
        match (&changes[index], &packed[index]) {
            (Change::Remove, _) => {}
            (_, None) => rope.push(zip.slice(start..end)),
            (_, Some(new)) => {
                let mut header = Header::local(&zip[start..stored.start]);
                header.describe(new, None)?;
                rope.push(header.bytes);
                rope.push(new.stored.clone());
            }
        }
    }

    let (new_directory_at, mut old_end, mut count) = (rope.len(), directory_at, 0);
    for (index, entry) in entries.iter().enumerate() {
        let mut header = Header::central(&zip[entry.central_header_at as usize..]);
        old_end = entry.central_header_at as usize + header.bytes.len();
        match (&changes[index], &packed[index]) {
            (Change::Remove, _) => continue,
            (_, None) => header.set([None, None, Some(offsets[index])])?,
            (_, Some(new)) => header.describe(new, Some(offsets[index]))?,
        }
        rope.push(header.bytes);
        count += 1;
    }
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

    /// Sets the size, the stored size and the offset, each in the field that holds it now.
    fn set(&mut self, values: [Option<u64>; 3]) -> Result<(), Cause> {
        let mut wide_at = self.extra_at;
        while wide_at < self.bytes.len() && get(&self.bytes, wide_at, 2) != 1 {
            wide_at += 4 + get(&self.bytes, wide_at + 2, 2) as usize;
        }
        wide_at += 4;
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
fn patch_ending(
    ending: &mut [u8],
    count: u64,
    directory: std::ops::Range<u64>,
) -> Result<(), Cause> {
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
        return Err(Cause::unsupported(
            "there is unknown data after the zip file's directory",
        ));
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
