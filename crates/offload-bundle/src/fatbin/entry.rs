use std::ops::Range;

use byteorder::{ByteOrder, LE};

use super::header::*;
use crate::bytes::{check_range, slice};
use crate::{Error, Limits, Method, Result, codec};

/// An LZ4 block cannot expand by more than this factor.
const LZ4_MAX_RATIO: u64 = 255;

/// What an image holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// PTX text, followed by NULs.
    Ptx,
    /// An ELF file of machine code, followed by padding.
    Cubin,
    /// Input for link-time optimisation, which is scrambled and cannot be decoded.
    LtoIr,
    /// Anything else, such as Tile IR.
    Other,
}

/// The code for one architecture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image<'data> {
    /// What it holds.
    pub kind: Kind,
    /// The SM number: 75, 90, 120.
    pub sm: u32,
    /// `a` for one architecture only, `f` for one family.
    pub suffix: Option<char>,
    /// Where it is in its entry's [`payload`](Entry::payload).
    pub range: Range<usize>,
    pub(super) header: &'data [u8],
}

impl<'data> Image<'data> {
    fn new(header: &'data [u8], range: Range<usize>) -> Self {
        let flags = flags(header);
        let suffixes = [(ARCH_SPECIFIC, 'a'), (FAMILY_SPECIFIC, 'f')];
        Image {
            kind: match LE::read_u16(header) {
                PTX => Kind::Ptx,
                CUBIN => Kind::Cubin,
                LTO_IR => Kind::LtoIr,
                _ => Kind::Other,
            },
            sm: LE::read_u32(&header[SM..]),
            suffix: suffixes
                .into_iter()
                .find(|(flag, _)| flags & flag != 0)
                .map(|pair| pair.1),
            range,
            header,
        }
    }

    /// The major and minor version in the entry's header. For PTX it is that of the ISA.
    pub fn version(&self) -> (u16, u16) {
        let [minor, major] = [0, 2].map(|at| LE::read_u16(&self.header[CODE_VERSION + at..]));
        (major, minor)
    }

    /// The flags in the entry's header.
    pub fn flags(&self) -> u64 {
        flags(self.header)
    }
}

/// One stored payload: a single image, or a group of them that was compressed together.
#[derive(Clone, Debug)]
pub struct Entry<'data> {
    stored: &'data [u8],
    /// The payload as stored, without the padding after a compressed one.
    stream: &'data [u8],
    method: Option<Method>,
    is_scrambled: bool,
    plain_size: u64,
    images: Vec<Image<'data>>,
}

impl<'data> Entry<'data> {
    /// Reads the entry at offset `at` of a fatbin. [`Fatbin`](super::Fatbin) reads them all.
    pub fn parse(fatbin: &'data [u8], at: u64, limits: &Limits) -> Result<Self> {
        let fixed = slice(fatbin, "a fatbin entry's header", at, OLD_FIXED_LEN)?;
        let header_size = u32_at(fixed, HEADER_SIZE);
        let flags = flags(fixed);
        let methods = [
            (ZSTD, Method::Zstd),
            (LZ4, Method::Lz4),
            (ZLIB, Method::Zlib),
        ];
        let method = methods
            .into_iter()
            .find(|(flag, _)| flags & flag != 0)
            .map(|pair| pair.1);
        let least_size = match LE::read_u16(&fixed[VERSION..]) {
            OLD_ENTRY_VERSION if method.is_none() && LE::read_u16(fixed) != GROUP => OLD_FIXED_LEN,
            OLD_ENTRY_VERSION | ENTRY_VERSION => FIXED_LEN,
            _ => u64::MAX,
        };
        if header_size < least_size {
            return Err(Error::malformed(at, "not a fatbin entry"));
        }
        let stored_size = header_size.saturating_add(LE::read_u64(&fixed[STORED_SIZE..]));
        let stored = slice(fatbin, "a fatbin entry", at, stored_size)?;
        let (header, mut stream) = stored.split_at(header_size as usize);

        let mut plain_size = stream.len() as u64;
        if method.is_some() {
            plain_size = LE::read_u64(&header[PLAIN_SIZE..]);
            limits.check_size(plain_size)?;
        }
        // A zlib entry leaves its compressed size at 0.
        if matches!(method, Some(Method::Zstd | Method::Lz4)) {
            stream = (stream.get(..u32_at(fixed, COMPRESSED_SIZE) as usize))
                .ok_or_else(|| Error::malformed(at, "the compressed size exceeds the entry"))?;
        }
        let is_scrambled = flags & SCRAMBLED != 0 || LE::read_u16(fixed) == LTO_IR;
        let images = if LE::read_u16(fixed) == GROUP {
            group_members(header, plain_size)
                .map_err(|error| Error::malformed(at, format!("in a group's table: {error}")))?
        } else if is_scrambled {
            vec![Image::new(header, 0..stream.len())]
        } else {
            vec![Image::new(header, 0..plain_size as usize)]
        };
        Ok(Entry {
            stored,
            stream,
            method,
            is_scrambled,
            plain_size,
            images,
        })
    }

    /// The entry as it is in the file, header and padding included.
    pub fn stored(&self) -> &'data [u8] {
        self.stored
    }

    /// How the payload is compressed.
    pub fn method(&self) -> Option<Method> {
        self.method
    }

    /// The length that the header gives for the decompressed payload.
    pub fn plain_size(&self) -> u64 {
        self.plain_size
    }

    /// The images: one, except in a group.
    pub fn images(&self) -> &[Image<'data>] {
        &self.images
    }

    /// The payload, if it can be had without decompressing. Scrambled ones are given as stored.
    pub fn stored_payload(&self) -> Option<&'data [u8]> {
        let is_group = LE::read_u16(self.stored) == GROUP;
        (self.method.is_none() || self.is_scrambled && !is_group).then_some(self.stream)
    }

    /// The zstd stream that expands to the entry's one image, if it is stored as that.
    pub fn zstd_stream(&self) -> Option<&'data [u8]> {
        let is_single = !self.is_scrambled && LE::read_u16(self.stored) != GROUP;
        (is_single && self.method == Some(Method::Zstd)).then_some(self.stream)
    }

    /// The payload, decompressed into `buffer` if need be. One buffer can serve many calls.
    pub fn payload<'a>(&'a self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if let Some(payload) = self.stored_payload() {
            return Ok(payload);
        }
        let declared = self.plain_size;
        let wrong_size = || {
            Error::Decompress(format!(
                "the stream does not hold the {declared} bytes declared"
            ))
        };
        if self.method == Some(Method::Zlib) {
            buffer.clear();
            codec::append_zlib(self.stream, declared, buffer)?;
            return if buffer.len() as u64 == declared {
                Ok(buffer)
            } else {
                Err(wrong_size())
            };
        }
        let plausible = match self.method {
            Some(Method::Lz4) => declared <= LZ4_MAX_RATIO * self.stream.len() as u64,
            _ => declared <= zstd_safe::decompress_bound(self.stream).map_err(Error::zstd)?,
        };
        if !plausible {
            return Err(wrong_size());
        }
        buffer.clear();
        (buffer.try_reserve_exact(declared as usize)).map_err(|_| Error::out_of_memory())?;
        let size = if self.method == Some(Method::Lz4) {
            buffer.resize(declared as usize, 0);
            lz4_flex::block::decompress_into(self.stream, buffer)
                .map_err(|error| Error::Decompress(error.to_string()))?
        } else {
            zstd_safe::decompress(buffer, self.stream).map_err(Error::zstd)?
        };
        if size as u64 == declared {
            Ok(buffer)
        } else {
            Err(wrong_size())
        }
    }
}

/// A group's header holds one ordinary header per member, whose size field is reused as an offset.
fn group_members(group: &[u8], plain_size: u64) -> Result<Vec<Image<'_>>> {
    let table_at = u32_at(group, EXTRAS);
    let counts = slice(group, "the member count", table_at, 8)?;
    let table = slice(group, "the member table", table_at, u32_at(counts, 4))?;
    let mut members = Vec::new();
    let mut at = counts.len() as u64;
    for _ in 0..u32_at(counts, 0) {
        let fixed = slice(table, "a member's header", at, FIXED_LEN)?;
        if LE::read_u16(&fixed[VERSION..]) != ENTRY_VERSION || LE::read_u16(fixed) == GROUP {
            return Err(Error::malformed(at, "not a member's header"));
        }
        // The header's length is not stored: it ends with the last string that it points to.
        let string_end = |pair: &[u8]| u32_at(pair, 0) + u32_at(pair, 4) + 1;
        let mut len = FIXED_LEN.max(string_end(&fixed[IDENTIFIER..]));
        if let extras @ 1.. = u32_at(fixed, EXTRAS) {
            len = len.max(string_end(slice(
                table,
                "a member's options",
                at + extras,
                8,
            )?));
        }
        let header = slice(table, "a member's header", at, len.next_multiple_of(8))?;
        let (offset, size) = (
            u32_at(fixed, HEADER_SIZE),
            LE::read_u64(&fixed[STORED_SIZE..]),
        );
        check_range("a member", offset, size, plain_size)?;
        members.push(Image::new(
            header,
            offset as usize..(offset + size) as usize,
        ));
        at += header.len() as u64;
    }
    Ok(members)
}
