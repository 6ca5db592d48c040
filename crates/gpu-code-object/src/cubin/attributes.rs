//! The records in `.nv.info`, `.nv.info.FUNCTION` and `.nv.compat`.

use crate::elf::{u16_at, u32_at};
use crate::error::Span;
use crate::{Arg, Error, Result};

// In `.nv.info`: a symbol's index, then its figure.
pub(super) const FRAME_SIZE: u8 = 0x11;
pub(super) const STACK_SIZE: u8 = 0x12;
pub(super) const REGISTERS: u8 = 0x2f;

// In `.nv.info.FUNCTION`.
pub(super) const MAX_THREADS: u8 = 0x05;
pub(super) const REQUIRED_THREADS: u8 = 0x10;
const PARAMETER: u8 = 0x17;
pub(super) const PARAMETERS_SIZE: u8 = 0x19;
pub(super) const REGISTER_LIMIT: u8 = 0x1b;
pub(super) const TOOLKIT: u8 = 0x37;
pub(super) const CLUSTER: u8 = 0x3d;
const LARGE_PARAMETER: u8 = 0x45;
pub(super) const BARRIERS: u8 = 0x4c;
pub(super) const ANNOTATIONS: u8 = 0x55;

// In `.nv.compat`.
pub(super) const ARCH_SPECIFIC: u8 = 0x09;

const WHAT: &str = "cubin attribute";

pub(super) struct Attribute<'data> {
    pub id: u8,
    value: &'data [u8],
    offset: usize,
}

impl Attribute<'_> {
    fn malformed(&self) -> Error {
        Error::malformed(WHAT, self.offset)
    }

    /// A value of one, two or four bytes.
    pub fn number(&self) -> Result<u32> {
        match *self.value {
            [low] => Ok(low.into()),
            [low, high] => Ok(u16::from_le_bytes([low, high]).into()),
            _ => self.word(0),
        }
    }

    pub fn word(&self, index: usize) -> Result<u32> {
        u32_at(self.value, 4 * index).ok_or_else(|| self.malformed())
    }

    pub fn dimensions(&self) -> Result<[u32; 3]> {
        Ok([self.word(0)?, self.word(1)?, self.word(2)?])
    }

    /// How many instructions an [`ANNOTATIONS`] record marks as a spill or refill.
    pub fn spill_count(&self) -> u32 {
        // An annotation with another tag may have another length, so stop there.
        let pairs = self.value.chunks_exact(8);
        pairs.take_while(|pair| u32_at(pair, 0) == Some(1)).count() as u32
    }
}

pub(super) fn attributes(section: Span<'_>) -> impl Iterator<Item = Result<Attribute<'_>>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let rest = section
            .bytes
            .get(position..)
            .filter(|rest| !rest.is_empty())?;
        let offset = section.offset + position;
        let Some((id, value, len)) = split_record(rest) else {
            position = usize::MAX;
            return Some(Err(Error::malformed(WHAT, offset)));
        };
        position += len;
        Some(Ok(Attribute { id, value, offset }))
    })
}

/// The ID, value and total length of the first record.
fn split_record(bytes: &[u8]) -> Option<(u8, &[u8], usize)> {
    let field = u16_at(bytes, 2)?;
    let (format, id) = (bytes[0], bytes[1]);
    match format {
        1..=3 => Some((id, &bytes[2..usize::from(format) + 1], 4)),
        4 => {
            let len = 4 + usize::from(field);
            Some((id, bytes.get(4..len)?, len))
        }
        _ => None,
    }
}

pub(super) fn args(section: Span<'_>) -> Result<Vec<Arg<'_>>> {
    let mut args = Vec::new();
    for attribute in attributes(section) {
        let attribute = attribute?;
        let size = match attribute.id {
            PARAMETER => attribute.word(2)? >> 18,
            LARGE_PARAMETER => attribute.word(2)? & 0xffff,
            _ => continue,
        };
        args.push(Arg {
            offset: attribute.word(1)? >> 16,
            size,
            ..Arg::default()
        });
    }
    args.sort_by_key(|arg| arg.offset);
    Ok(args)
}
