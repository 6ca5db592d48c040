//! Just enough MessagePack to read kernel metadata.
//!
//! Most of the metadata is argument lists that are stepped over, so the point of
//! this reader is a fast [`Cursor::skip`]. It neither recurses nor allocates,
//! which also makes nesting depth and declared lengths harmless.

use crate::Error;
use crate::error::Span;

/// Reads values in order. `None` means malformed input or a value of another type.
pub(super) struct Cursor<'data> {
    input: Span<'data>,
    position: usize,
}

impl<'data> Cursor<'data> {
    pub fn new(input: Span<'data>) -> Self {
        Cursor { input, position: 0 }
    }

    /// Where the next value starts in the file.
    pub fn offset(&self) -> usize {
        self.input.offset + self.position.min(self.input.bytes.len())
    }

    pub fn error(&self, what: &'static str) -> Error {
        Error::malformed(what, self.offset())
    }

    #[inline]
    fn take(&mut self, len: usize) -> Option<&'data [u8]> {
        let bytes = self.input.bytes.get(self.position..)?.get(..len)?;
        self.position += len;
        Some(bytes)
    }

    #[inline]
    fn tag(&mut self) -> Option<u8> {
        let tag = *self.input.bytes.get(self.position)?;
        self.position += 1;
        Some(tag)
    }

    /// A big-endian number of `1 << log_width` bytes.
    fn number(&mut self, log_width: u8) -> Option<u64> {
        let bytes = self.take(1 << log_width)?.iter();
        Some(bytes.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn length(&mut self, log_width: u8) -> Option<usize> {
        self.number(log_width)?.try_into().ok()
    }

    /// The number of key and value pairs that follow.
    pub fn map(&mut self) -> Option<usize> {
        match self.tag()? {
            tag @ 0x80..=0x8f => Some(usize::from(tag & 0xf)),
            tag @ 0xde..=0xdf => self.length(tag - 0xdd),
            _ => None,
        }
    }

    /// The number of values that follow.
    pub fn array(&mut self) -> Option<usize> {
        match self.tag()? {
            tag @ 0x90..=0x9f => Some(usize::from(tag & 0xf)),
            tag @ 0xdc..=0xdd => self.length(tag - 0xdb),
            _ => None,
        }
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'data [u8]> {
        let len = match self.tag()? {
            tag @ 0xa0..=0xbf => usize::from(tag & 0x1f),
            tag @ 0xc4..=0xc6 => self.length(tag - 0xc4)?,
            tag @ 0xd9..=0xdb => self.length(tag - 0xd9)?,
            _ => return None,
        };
        self.take(len)
    }

    pub fn str(&mut self) -> Option<&'data str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// An integer that is not negative, or a boolean: writers use both for flags.
    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        let value = match self.tag()? {
            tag @ 0x00..=0x7f => return Some(tag.into()),
            tag @ 0xc2..=0xc3 => return Some((tag - 0xc2).into()),
            tag @ 0xcc..=0xcf => self.number(tag - 0xcc)?,
            tag @ 0xd0..=0xd3 if *self.input.bytes.get(self.position)? < 0x80 => {
                self.number(tag - 0xd0)?
            }
            _ => return None,
        };
        value.try_into().ok()
    }

    /// Steps over one value, with all that is nested in it, and returns its bytes.
    pub fn skip(&mut self) -> Option<Span<'data>> {
        let start = self.position;
        let mut pending: u64 = 1;
        while pending > 0 {
            pending -= 1;
            // Plain tests for the commonest tags predict better than a jump table.
            let tag = self.tag()?;
            if tag & 0xe0 == 0xa0 {
                self.position += usize::from(tag & 0x1f);
            } else if tag >= 0x80 {
                pending = pending.checked_add(self.skip_payload(tag)?)?;
            }
        }
        Some(Span {
            bytes: self.input.bytes.get(start..self.position)?,
            offset: self.input.offset + start,
        })
    }

    /// Steps over what follows `tag`, and returns how many values it contains.
    #[inline]
    fn skip_payload(&mut self, tag: u8) -> Option<u64> {
        let len = match tag {
            0x80..=0x8f => return Some(2 * u64::from(tag & 0xf)),
            0x90..=0x9f => return Some(u64::from(tag & 0xf)),
            0xdc..=0xdd => return self.number(tag - 0xdb),
            0xde..=0xdf => return Some(2 * self.number(tag - 0xdd)?),
            0x00..=0x7f | 0xc0 | 0xc2..=0xc3 | 0xe0..=0xff => 0,
            0xa0..=0xbf => usize::from(tag & 0x1f),
            0xc1 => return None,
            0xc4..=0xc6 => self.length(tag - 0xc4)?,
            0xc7..=0xc9 => self.length(tag - 0xc7)?.checked_add(1)?,
            0xca..=0xcb => 4 << (tag - 0xca),
            0xcc..=0xd3 => 1 << (tag & 3),
            0xd4..=0xd8 => 1 + (1 << (tag - 0xd4)),
            0xd9..=0xdb => self.length(tag - 0xd9)?,
        };
        self.take(len).map(|_| 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cursor(bytes: &[u8]) -> Cursor<'_> {
        Cursor::new(Span { bytes, offset: 0 })
    }

    #[test]
    fn skips_a_value_of_every_type() {
        let values: [&[u8]; 14] = [
            b"\xc0",
            b"\xff",
            b"\xa2hi",
            b"\xc5\x00\x01x",
            b"\xc7\x01\x07x",
            b"\xca1234",
            b"\xcb12345678",
            b"\xcd12",
            b"\xd312345678",
            b"\xd5\x07xy",
            b"\xdb\x00\x00\x00\x01x",
            b"\xdc\x00\x02\x01\x02",
            b"\xde\x00\x01\x01\x02",
            b"\x81\xa1k\x92\x90\x80",
        ];
        for value in values {
            let followed = [value, b"\x01"].concat();
            assert_eq!(cursor(&followed).skip().unwrap().bytes, value);
            assert!(cursor(&value[..value.len() - 1]).skip().is_none());
        }
    }

    #[test]
    fn deep_nesting_and_huge_counts_cost_nothing() {
        let mut nested = vec![0x91; 1_000_000];
        nested.push(0);
        assert_eq!(cursor(&nested).skip().unwrap().bytes.len(), nested.len());
        assert!(cursor(b"\xdf\xff\xff\xff\xff").skip().is_none());
    }

    #[test]
    fn figures_are_unsigned_or_boolean() {
        assert_eq!(cursor(b"\xc3").u32(), Some(1));
        assert_eq!(cursor(b"\xd1\x01\x00").u32(), Some(256));
        assert_eq!(cursor(b"\xd0\xff").u32(), None);
        assert_eq!(cursor(b"\xcf\x00\x00\x00\x01\x00\x00\x00\x00").u32(), None);
    }
}
