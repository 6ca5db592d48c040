//! The binary layout: a magic string, a table of entries, then the payloads.

use std::num::NonZeroU32;

use byteorder::{ByteOrder, LE};

use crate::bytes::check_range;
use crate::id::MAX_ID_LEN;
use crate::{Bundle, Entry, EntryId, Error, Limits, MAGIC, Plan, Result};

const HEADER_LEN: u64 = 32;
const RECORD_LEN: u64 = 24;

/// Reads the bundle at the start of `data`. More may follow it: see [`Bundle::size`].
///
/// The gaps between payloads must be zeros, as every writer leaves them. That is the only sign of
/// a size or an offset that was damaged into another plausible value.
pub fn parse(data: &[u8], limits: &Limits) -> Result<Bundle> {
    let mut rest = data;
    let bundle = read_table(data.len() as u64, limits, |buffer| {
        let (head, tail) = rest.split_at(buffer.len());
        buffer.copy_from_slice(head);
        rest = tail;
        Ok(())
    })?;
    let mut at = data.len() - rest.len();
    let payloads = payloads_in_file_order(&bundle.entries)
        .into_iter()
        .map(Entry::range);
    let end = bundle.size as usize;
    for payload in payloads.chain(std::iter::once(end..end)) {
        let gap = data.get(at..payload.start).unwrap_or_default();
        // A fold has no early exit, so it is vectorised.
        if gap.iter().fold(0, |bits, byte| bits | byte) != 0 {
            let stray = gap.iter().take_while(|byte| **byte == 0).count();
            let problem = "bytes between the payloads belong to no entry";
            return Err(Error::malformed((at + stray) as u64, problem));
        }
        at = payload.end;
    }
    Ok(bundle)
}

/// Reads the table of a bundle of at most `end` bytes, taking them in order from `read`.
pub(crate) fn read_table(
    end: u64,
    limits: &Limits,
    mut read: impl FnMut(&mut [u8]) -> Result<()>,
) -> Result<Bundle> {
    let mut at = 0;
    let mut buffer = Vec::new();
    let mut next = |what, size, buffer: &mut Vec<u8>| {
        check_range(what, at, size, end)?;
        at += size;
        buffer.resize(size as usize, 0);
        read(buffer).map(|()| at)
    };
    let mut table_end = next("the bundle header", HEADER_LEN, &mut buffer)?;
    if !buffer.starts_with(MAGIC.as_bytes()) {
        return Err(Error::malformed(0, "not an offload bundle"));
    }
    let count = LE::read_u64(&buffer[MAGIC.len()..]);
    check_range(
        "the entry table",
        HEADER_LEN,
        count.saturating_mul(RECORD_LEN),
        end,
    )?;
    limits.check_entries(count)?;

    let mut entries = Vec::new();
    for _ in 0..count {
        next("the entry table", RECORD_LEN, &mut buffer)?;
        let [offset, size, id_len] = [0, 8, 16].map(|field| LE::read_u64(&buffer[field..]));
        if id_len > MAX_ID_LEN {
            let problem = format!("an entry ID is said to be {id_len} bytes long");
            return Err(Error::malformed(table_end, problem));
        }
        table_end = next("an entry ID", id_len, &mut buffer)?;
        // LLVM 14 to 16 leave out the padding before an empty last payload.
        let offset = if size == 0 { offset.min(end) } else { offset };
        check_range("an entry's payload", offset, size, end)?;
        entries.push(Entry {
            id: EntryId::from_stored(&buffer)?,
            offset,
            size,
        });
    }

    let mut size = table_end;
    for entry in payloads_in_file_order(&entries) {
        if entry.offset < size {
            let problem = format!("the payload of {} overlaps what comes before it", entry.id);
            return Err(Error::malformed(entry.offset, problem));
        }
        size = entry.offset + entry.size;
    }
    let size = entries
        .iter()
        .map(|entry| entry.offset)
        .fold(size, u64::max);
    Ok(Bundle { entries, size })
}

/// The distinct non-empty payloads. Two entries may share one.
fn payloads_in_file_order(entries: &[Entry]) -> Vec<&Entry> {
    let mut payloads: Vec<_> = entries.iter().filter(|entry| entry.size > 0).collect();
    payloads.sort_by_key(|entry| (entry.offset, entry.size));
    payloads.dedup_by_key(|entry| (entry.offset, entry.size));
    payloads
}

/// The length of the header and of the table's records for these IDs.
pub fn table_size<'a>(ids: impl IntoIterator<Item = &'a str>) -> u64 {
    HEADER_LEN
        + ids
            .into_iter()
            .map(|id| RECORD_LEN + id.len() as u64)
            .sum::<u64>()
}

/// Plans a bundle of `(ID, payload)` pairs, each payload starting at a multiple of `alignment`.
///
/// IDs are stored as given: see [`EntryId::spelled`]. It fails on one that [`parse`] would reject.
pub fn write<'data>(
    entries: &[(impl AsRef<str>, &'data [u8])],
    alignment: NonZeroU32,
) -> Result<Plan<'data>> {
    for id in entries.iter().map(|(id, _)| id.as_ref()) {
        if id.len() as u64 > MAX_ID_LEN || EntryId::from_stored(id.as_bytes()).is_err() {
            return Err(Error::InvalidId(id.to_owned()));
        }
    }
    let alignment = u64::from(alignment.get());
    let mut table = MAGIC.as_bytes().to_vec();
    table.extend((entries.len() as u64).to_le_bytes());
    let mut offset = table_size(entries.iter().map(|(id, _)| id.as_ref()));
    for (id, payload) in entries {
        offset = offset.next_multiple_of(alignment);
        for field in [offset, payload.len() as u64, id.as_ref().len() as u64] {
            table.extend(field.to_le_bytes());
        }
        table.extend(id.as_ref().bytes());
        offset += payload.len() as u64;
    }
    let mut plan = Plan::of(table);
    for (_, payload) in entries {
        plan.align(alignment);
        plan.push(*payload);
    }
    Ok(plan)
}
