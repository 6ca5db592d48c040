//! Changes the contents of members, and of the rest of an archive only sizes and offsets.

use std::ops::Range;

use byteorder::{BE, ByteOrder, LE};

use super::{HEADER_LEN, MAX_MEMBER_LEN, damaged, members};
use crate::bytes::slice;
use crate::splice::Splices;
use crate::{Error, Plan, Result};

const MAGIC: &[u8] = b"!<arch>\n";
/// The size field of a member's header.
const SIZE: Range<usize> = 48..58;

/// A member as it is stored, the index and the name table included.
struct Stored<'data> {
    header: u64,
    name: &'data [u8],
    /// Without the name, which BSD archives put in front.
    contents: Range<u64>,
    has_bsd_name: bool,
}

/// Plans the archive with new contents for those of its [`members`] that have `Some`.
///
/// The flavour, the names, the dates and the index stay, so each new member must define the same
/// symbols as the old one.
pub fn replace_members<'data>(
    data: &'data [u8],
    contents: Vec<Option<Plan<'data>>>,
) -> Result<Plan<'data>> {
    if !data.starts_with(MAGIC) {
        return Err(Error::Unsupported(
            "a thin archive only names its members, which are files of their own".into(),
        ));
    }
    let listed = members(data)?.collect::<Result<Vec<_>>>()?;
    if listed.len() != contents.len() {
        let (count, given) = (listed.len(), contents.len());
        return Err(Error::Unsupported(format!(
            "the archive has {count} members, not {given}"
        )));
    }
    if contents.iter().all(Option::is_none) {
        return Ok(Plan::of(data));
    }
    let stored = stored(data)?;
    let (special, ordinary) = (stored.len().checked_sub(listed.len()))
        .map(|count| stored.split_at(count))
        .ok_or_else(|| damaged("its members overlap"))?;
    // Apple's linker needs every member on a multiple of 8, which names and sizes are padded for.
    let is_padded = (ordinary.iter()).all(|m| m.has_bsd_name && m.contents.start % 8 == 0);

    let mut splices = Splices::new(data);
    for ((member, listed), plan) in ordinary.iter().zip(&listed).zip(contents) {
        let Some(mut plan) = plan else { continue };
        let Range { start, end } = member.contents;
        if listed.range != Some(start as usize..end as usize) {
            return Err(damaged("a member's size or name is unclear"));
        }
        if is_padded && end % 8 == 0 {
            let padding = plan.len().wrapping_neg() % 8;
            plan.push(&b"\n\n\n\n\n\n\n"[..padding as usize]);
        }
        let name_len = start - member.header - HEADER_LEN;
        let size = name_len + plan.len();
        if size > MAX_MEMBER_LEN {
            return Err(too_large());
        }
        let mut header = data[member.header as usize..start as usize].to_vec();
        header[SIZE].copy_from_slice(format!("{size:<10}").as_bytes());
        let mut new = Plan::of(header);
        new.append(plan);
        new.push(&b"\n"[..(size % 2) as usize]);
        let end = end.next_multiple_of(2).min(data.len() as u64);
        splices.resize(member.header..end, new);
    }
    for (position, index) in special.iter().enumerate() {
        let is_second = position > 0 && special[position - 1].name == b"/";
        follow_index(data, index, is_second, &mut splices)?;
    }
    splices.finish()
}

fn stored(data: &[u8]) -> Result<Vec<Stored<'_>>> {
    let number = |digits: &[u8]| {
        let text = str::from_utf8(digits).ok();
        (text.and_then(|text| text.trim_end().parse::<u64>().ok()))
            .ok_or_else(|| damaged("a member's size is not a number"))
    };
    let (mut stored, mut at) = (Vec::new(), MAGIC.len() as u64);
    while at < data.len() as u64 {
        let header = slice(data, "a member's header", at, HEADER_LEN)?;
        let (start, size) = (at + HEADER_LEN, number(&header[SIZE])?);
        let body = slice(data, "an archive member", start, size)?;
        let bsd_name = match header[..16].strip_prefix(b"#1/") {
            Some(len @ [b'0'..=b'9', ..]) => Some(slice(body, "a member's name", 0, number(len)?)?),
            _ => None,
        };
        let name = bsd_name.unwrap_or(header[..16].trim_ascii_end());
        stored.push(Stored {
            header: at,
            name: &name[..memchr::memchr(0, name).unwrap_or(name.len())],
            contents: start + bsd_name.map_or(0, |name| name.len() as u64)..start + size,
            has_bsd_name: bsd_name.is_some(),
        });
        at = (start + size).next_multiple_of(2);
    }
    Ok(stored)
}

/// Patches the offsets of members in an index. COFF's EC symbol table has only their numbers.
fn follow_index(data: &[u8], index: &Stored, is_second: bool, splices: &mut Splices) -> Result<()> {
    let (width, is_big_endian, is_bsd) = match index.name {
        b"/" => (4, !is_second, false),
        b"/SYM64/" => (8, true, false),
        b"__.SYMDEF" | b"__.SYMDEF SORTED" => (4, false, true),
        b"__.SYMDEF_64" | b"__.SYMDEF_64 SORTED" => (8, false, true),
        _ => return Ok(()),
    };
    let read = |bytes: &[u8]| {
        if is_big_endian {
            BE::read_uint(bytes, width)
        } else {
            LE::read_uint(bytes, width)
        }
    };
    let bytes = &data[index.contents.start as usize..index.contents.end as usize];
    if bytes.is_empty() {
        return Ok(());
    }
    let count = read(slice(bytes, "the archive's index", 0, width as u64)?);
    // BSD gives the length in bytes, of pairs of a name's offset and a member's.
    let (len, record_len) = if is_bsd {
        (count, 2 * width)
    } else {
        (count.saturating_mul(width as u64), width)
    };
    let mut table = slice(bytes, "the archive's index", width as u64, len)?.to_vec();
    for record in table.chunks_exact_mut(record_len) {
        let field = &mut record[record_len - width..];
        let offset = splices.offset(read(field));
        if width == 4 && u32::try_from(offset).is_err() {
            return Err(too_large());
        }
        if is_big_endian {
            BE::write_uint(field, offset, width)
        } else {
            LE::write_uint(field, offset, width)
        }
    }
    splices.put(index.contents.start + width as u64, table);
    Ok(())
}

fn too_large() -> Error {
    Error::Unsupported("the archive would outgrow the sizes and offsets of its format".into())
}
