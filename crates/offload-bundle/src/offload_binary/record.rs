//! A record's header, and the compression that version 3 adds.

use std::borrow::Cow;
use std::io;

use byteorder::{ByteOrder, LE};

use crate::bytes::slice;
use crate::codec::append_zlib;
use crate::{Error, Limits, Method, Result};

pub(crate) const MAGIC: &[u8] = crate::magic::OFFLOAD_BINARY;
pub(super) const HEADER_LEN: u64 = 32;
const SIZE: usize = 8;
const ENTRIES_AT: usize = 16;
/// From version 3. It counts the header, and is 0 in a record that is not compressed.
const INFLATED_SIZE: usize = 32;
pub(super) const LONG_HEADER_LEN: u64 = 40;
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// A record as it is stored, of which only the header has been read.
#[derive(Clone, Copy, Debug)]
pub struct Record<'data> {
    stored: &'data [u8],
    pub(super) version: u32,
    /// The end of `stored`, if that is compressed.
    stream: Option<&'data [u8]>,
    plain_size: u64,
}

impl<'data> Record<'data> {
    /// Reads the header at the start of `data`, in version 1, 2 or 3.
    pub fn parse(data: &'data [u8], limits: &Limits) -> Result<Self> {
        const WHAT: &str = "the offload binary's header";
        let start = slice(data, WHAT, 0, SIZE as u64)?;
        if !start.starts_with(MAGIC) {
            return Err(Error::malformed(0, "not an offload binary"));
        }
        let version = LE::read_u32(&start[MAGIC.len()..]);
        let header = match version {
            1 | 2 => slice(data, WHAT, 0, HEADER_LEN)?,
            3 => slice(data, WHAT, 0, LONG_HEADER_LEN)?,
            _ => {
                let problem = format!("unknown offload binary version {version}");
                return Err(Error::Unsupported(problem));
            }
        };
        let size = LE::read_u64(&header[SIZE..]);
        if size < header.len() as u64 {
            let problem = "the offload binary is smaller than its header";
            return Err(Error::malformed(SIZE as u64, problem));
        }
        let mut record = Record {
            stored: slice(data, "the offload binary", 0, size)?,
            version,
            stream: None,
            plain_size: size,
        };
        if version >= 3
            && let inflated @ 1.. = LE::read_u64(&header[INFLATED_SIZE..])
        {
            let stream_at = LE::read_u64(&header[ENTRIES_AT..]);
            if !(LONG_HEADER_LEN..=size.min(inflated)).contains(&stream_at) {
                let problem = "the compressed part lies outside the offload binary";
                return Err(Error::malformed(ENTRIES_AT as u64, problem));
            }
            limits.check_size(inflated)?;
            record.stream = Some(&record.stored[stream_at as usize..]);
            record.plain_size = inflated;
        }
        Ok(record)
    }

    /// The record as it is in the file. The next one starts at a multiple of 8.
    pub fn stored(&self) -> &'data [u8] {
        self.stored
    }

    /// How the record is compressed.
    pub fn method(&self) -> Option<Method> {
        self.stream.map(|stream| {
            if stream.starts_with(ZSTD_MAGIC) {
                Method::Zstd
            } else {
                Method::Zlib
            }
        })
    }

    /// The length that the header gives for the result of [`inflate`](Self::inflate).
    pub fn plain_size(&self) -> u64 {
        self.plain_size
    }

    /// The record without compression, for [`OffloadBinary`](super::OffloadBinary) to read.
    pub fn inflate(&self) -> Result<Cow<'data, [u8]>> {
        let Some(stream) = self.stream else {
            return Ok(Cow::Borrowed(self.stored));
        };
        let mut plain = self.stored[..self.stored.len() - stream.len()].to_vec();
        LE::write_u64(&mut plain[SIZE..], self.plain_size);
        LE::write_u64(&mut plain[INFLATED_SIZE..], 0);
        let missing = self.plain_size - plain.len() as u64;
        match self.method() {
            Some(Method::Zstd) => append_zstd(stream, missing, &mut plain)?,
            _ => append_zlib(stream, missing, &mut plain)?,
        }
        if plain.len() as u64 != self.plain_size {
            let problem = format!("the stream does not hold the {missing} bytes declared");
            return Err(Error::Decompress(problem));
        }
        Ok(Cow::Owned(plain))
    }
}

fn append_zstd(stream: &[u8], expected: u64, plain: &mut Vec<u8>) -> Result<()> {
    let frame = &stream[..zstd_safe::find_frame_compressed_size(stream).map_err(Error::zstd)?];
    let room = expected.min(zstd_safe::decompress_bound(frame).map_err(Error::zstd)?);
    (plain.try_reserve_exact(room as usize)).map_err(|_| Error::out_of_memory())?;
    let start = plain.len() as u64;
    let mut end = io::Cursor::new(plain);
    end.set_position(start);
    zstd_safe::decompress(&mut end, frame).map_err(Error::zstd)?;
    Ok(())
}
