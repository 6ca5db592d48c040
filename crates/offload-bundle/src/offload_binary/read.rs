//! Reads one record.

use std::ops::Range;

use byteorder::{ByteOrder, LE};

use super::Record;
use crate::bytes::{check_range, slice};
use crate::id::MAX_ID_LEN;
use crate::{Error, Limits, Result};

pub(super) const ENTRY_LEN: u64 = 40;
/// Real entries have two to five.
const MAX_STRINGS: u64 = 256;
/// Any number of entries can point at one value, and each has to find its end.
const MAX_VALUE_LEN: u64 = 1 << 20;

/// One record. A section or a file holds several, one after another.
#[derive(Clone, Debug)]
pub struct OffloadBinary<'data> {
    images: Vec<Image<'data>>,
}

/// One device image and its description.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image<'data> {
    /// LLVM's number for the language: see [`NewImage::offload_kind`](super::NewImage::offload_kind).
    pub offload_kind: u16,
    /// The target triple, or the empty string.
    pub triple: &'data str,
    /// The processor with its features, or the empty string.
    pub arch: &'data str,
    /// Where the image is in the record. Its label in the file is unreliable: go by its content.
    pub range: Range<usize>,
    pub(super) image_kind_number: u16,
    pub(super) flags: u32,
    pub(super) strings: Vec<(&'data [u8], &'data [u8])>,
}

impl<'data> OffloadBinary<'data> {
    /// Reads the record at the start of `data`, in version 1, 2 or 3. A compressed one has to go
    /// through [`Record::inflate`] first.
    pub fn parse(data: &'data [u8], limits: &Limits) -> Result<Self> {
        let record = Record::parse(data, limits)?;
        if record.method().is_some() {
            return Err(Error::Unsupported(
                "the offload binary is compressed".into(),
            ));
        }
        let [entries_at, entries] = [16, 24].map(|at| LE::read_u64(&data[at..]));
        let (count, string_len) = match record.version {
            1 => (1, 16),
            _ => (entries, 24),
        };
        let record = record.stored();
        limits.check_entries(count)?;
        let entries = slice(
            record,
            "the entry table",
            entries_at,
            count.saturating_mul(ENTRY_LEN),
        )?;
        let images = entries
            .chunks_exact(ENTRY_LEN as usize)
            .map(|entry| image(record, entry, string_len));
        Ok(OffloadBinary {
            images: images.collect::<Result<_>>()?,
        })
    }

    /// The images: one in version 1, any number after it.
    pub fn images(&self) -> &[Image<'data>] {
        &self.images
    }
}

fn image<'data>(record: &'data [u8], entry: &[u8], string_len: u64) -> Result<Image<'data>> {
    let [strings_at, count, offset, size] = [8, 16, 24, 32].map(|at| LE::read_u64(&entry[at..]));
    check_range("an image", offset, size, record.len() as u64)?;
    if count > MAX_STRINGS {
        return Err(Error::malformed(
            strings_at,
            format!("an entry is said to have {count} strings"),
        ));
    }
    let mut image = Image {
        offload_kind: LE::read_u16(&entry[2..]),
        triple: "",
        arch: "",
        range: offset as usize..(offset + size) as usize,
        image_kind_number: LE::read_u16(entry),
        flags: LE::read_u32(&entry[4..]),
        strings: Vec::new(),
    };
    let strings = slice(record, "the string table", strings_at, count * string_len)?;
    for pair in strings.chunks_exact(string_len as usize) {
        let value_at = LE::read_u64(&pair[8..]);
        let key = terminated(record, LE::read_u64(pair), MAX_ID_LEN)?;
        let value = match pair.get(16..24).map(LE::read_u64) {
            Some(len) => slice(record, "a string", value_at, len)?,
            None => terminated(record, value_at, MAX_VALUE_LEN)?,
        };
        match key {
            b"triple" => image.triple = text(value, value_at)?,
            b"arch" => image.arch = text(value, value_at)?,
            _ => {}
        }
        image.strings.push((key, value));
    }
    Ok(image)
}

fn terminated(record: &[u8], offset: u64, max_len: u64) -> Result<&[u8]> {
    let available = (record.len() as u64).saturating_sub(offset);
    let rest = slice(record, "a string", offset, available.min(max_len))?;
    let end = memchr::memchr(0, rest);
    Ok(&rest[..end.ok_or_else(|| Error::malformed(offset, "a string is unterminated"))?])
}

fn text(value: &[u8], offset: u64) -> Result<&str> {
    let value = &value[..memchr::memchr(0, value).unwrap_or(value.len())];
    (str::from_utf8(value).ok())
        .filter(|text| text.len() as u64 <= MAX_ID_LEN)
        .ok_or_else(|| Error::malformed(offset, "a string is too long or not UTF-8"))
}
