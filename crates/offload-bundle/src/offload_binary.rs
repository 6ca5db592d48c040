//! LLVM's `OffloadBinary`, in which the new offload driver keeps device code until it is linked.

use std::ops::Range;

use byteorder::{ByteOrder, LE};

use crate::bytes::{check_range, slice};
use crate::id::MAX_ID_LEN;
use crate::{Error, Limits, Result};

pub(crate) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const ENTRY_LEN: u64 = 40;
/// Real entries have two to five.
const MAX_STRINGS: u64 = 256;

/// One record. A section or a file holds several, one after another.
#[derive(Clone, Debug)]
pub struct OffloadBinary<'data> {
    images: Vec<Image<'data>>,
    size: usize,
}

/// One device image and its description.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image<'data> {
    /// `openmp`, `cuda`, `hip`, `sycl` or `unknown`.
    pub offload_kind: &'static str,
    /// The target triple, or the empty string.
    pub triple: &'data str,
    /// The processor with its features, or the empty string.
    pub arch: &'data str,
    /// Where the image is in the record. Its label in the file is unreliable: go by its content.
    pub range: Range<usize>,
}

impl<'data> OffloadBinary<'data> {
    /// Reads the record at the start of `data`, in version 1 or 2.
    pub fn parse(data: &'data [u8], limits: &Limits) -> Result<Self> {
        let header = slice(data, "the offload binary's header", 0, 32)?;
        if !header.starts_with(MAGIC) {
            return Err(Error::malformed(0, "not an offload binary"));
        }
        let [size, entries_at, entries] = [8, 16, 24].map(|at| LE::read_u64(&header[at..]));
        let (count, string_len) = match LE::read_u32(&header[4..]) {
            1 => (1, 16),
            2 => (entries, 24),
            other => {
                return Err(Error::Unsupported(format!(
                    "unknown offload binary version {other}"
                )));
            }
        };
        if size < header.len() as u64 {
            return Err(Error::malformed(
                8,
                "the offload binary is smaller than its header",
            ));
        }
        let record = slice(data, "the offload binary", 0, size)?;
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
            size: record.len(),
        })
    }

    /// The images: one in version 1, any number in version 2.
    pub fn images(&self) -> &[Image<'data>] {
        &self.images
    }

    /// The record's length.
    pub fn size(&self) -> u64 {
        self.size as u64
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
        offload_kind: match LE::read_u16(&entry[2..]) {
            1 => "openmp",
            2 => "cuda",
            // LLVM renumbered HIP without a new version.
            3 | 4 => "hip",
            8 => "sycl",
            _ => "unknown",
        },
        triple: "",
        arch: "",
        range: offset as usize..(offset + size) as usize,
    };
    let strings = slice(record, "the string table", strings_at, count * string_len)?;
    for pair in strings.chunks_exact(string_len as usize) {
        let value = || {
            string(
                record,
                LE::read_u64(&pair[8..]),
                pair.get(16..24).map(LE::read_u64),
            )
        };
        match string(record, LE::read_u64(pair), None)? {
            "triple" => image.triple = value()?,
            "arch" => image.arch = value()?,
            _ => {}
        }
    }
    Ok(image)
}

fn string(record: &[u8], offset: u64, len: Option<u64>) -> Result<&str> {
    let available = (record.len() as u64).saturating_sub(offset);
    let rest = slice(
        record,
        "a string",
        offset,
        len.unwrap_or(available).min(MAX_ID_LEN),
    )?;
    let end = memchr::memchr(0, rest).or(len.map(|_| rest.len()));
    (end.and_then(|end| str::from_utf8(&rest[..end]).ok()))
        .ok_or_else(|| Error::malformed(offset, "a string is unterminated or not UTF-8"))
}
