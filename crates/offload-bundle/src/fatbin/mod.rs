//! NVIDIA fatbins: a short header, then entries that each hold a cubin, PTX or other code.

mod entry;
mod header;
mod write;

use byteorder::{ByteOrder, LE};

use crate::bytes::slice;
use crate::{Error, Limits, Result};
pub use entry::{Entry, Image, Kind};
use header::FATBIN_HEADER_LEN as HEADER_LEN;
pub(crate) use header::SIGNATURE;
pub use write::{Builder, Change, Encoding, NewImage};

/// A fatbin whose entry headers have been read.
#[derive(Clone, Debug)]
pub struct Fatbin<'data> {
    entries: Vec<Entry<'data>>,
    size: u64,
}

impl<'data> Fatbin<'data> {
    /// Reads the fatbin at the start of `data`. More may follow it: see [`size`](Self::size).
    ///
    /// The entries must fill the stated size exactly, which makes this a reliable test of
    /// whether a magic number among other data starts a fatbin.
    pub fn parse(data: &'data [u8], limits: &Limits) -> Result<Self> {
        let header = slice(data, "the fatbin header", 0, HEADER_LEN)?;
        if header.starts_with(&SIGNATURE[..4])
            && let version @ 2.. = LE::read_u16(&header[4..])
        {
            return Err(Error::Unsupported(format!(
                "unknown fatbin version {version}"
            )));
        }
        if !header.starts_with(&SIGNATURE) {
            return Err(Error::malformed(0, "not a version 1 fatbin"));
        }
        let body = slice(data, "the fatbin", HEADER_LEN, LE::read_u64(&header[8..]))?;
        let data = &data[..header.len() + body.len()];
        let (mut entries, mut images) = (Vec::new(), 0);
        let mut at = HEADER_LEN;
        while at < data.len() as u64 {
            let entry = Entry::parse(data, at, limits)?;
            images += entry.images().len().max(1) as u64;
            limits.check_entries(images)?;
            at += entry.stored().len() as u64;
            entries.push(entry);
        }
        Ok(Fatbin { entries, size: at })
    }

    /// The entries in stored order. There may be none.
    pub fn entries(&self) -> &[Entry<'data>] {
        &self.entries
    }

    /// The number of bytes from the fatbin's start to its end.
    pub fn size(&self) -> u64 {
        self.size
    }
}
