//! A file that is yet to be written, as ranges of other files, new bytes and runs of zeros.

use std::collections::HashSet;
use std::io::{self, Read};

use offload_bundle::{Plan, Segment};

use super::bytes::Bytes;
use super::spool::Spool;
use crate::error::Result;

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Bytes(Bytes),
    Zeros,
}

/// A sequence of bytes that is kept in pieces, so that what is unchanged is never copied or read.
#[derive(Clone, Debug, Default)]
pub struct Rope {
    /// Each with the position at which it ends. None is empty.
    pieces: Vec<(Piece, u64)>,
}

impl Rope {
    /// Takes over a plan whose payloads were borrowed from `inputs`. Any others are copied.
    pub fn from_plan<'a>(plan: &Plan<'_>, inputs: impl IntoIterator<Item = &'a Bytes>) -> Rope {
        let mut inputs: Vec<&Bytes> = inputs.into_iter().collect();
        inputs.sort_by_key(|input| (input.as_ptr(), usize::MAX - input.len()));
        inputs.dedup_by(|later, earlier| earlier.range_of(later).is_some());
        let mut rope = Rope::default();
        for segment in plan.segments() {
            let Segment::Bytes(part) = segment else {
                rope.pad_to(rope.len() + segment.size());
                continue;
            };
            let earlier = inputs.partition_point(|input| input.as_ptr() <= part.as_ptr());
            let found = inputs[..earlier]
                .last()
                .and_then(|input| input.slice_ref(part));
            rope.push(found.unwrap_or_else(|| part.to_vec().into()));
        }
        rope
    }

    pub(crate) fn to_plan(&self) -> Plan<'_> {
        let mut plan = Plan::new();
        for (piece, end) in &self.pieces {
            match piece {
                Piece::Bytes(bytes) => plan.push(&**bytes),
                Piece::Zeros => plan.pad_to(*end),
            }
        }
        plan
    }

    /// The number of bytes.
    pub fn len(&self) -> u64 {
        self.pieces.last().map_or(0, |(_, end)| *end)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub(crate) fn push(&mut self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        if !bytes.is_empty() {
            let end = self.len() + bytes.len() as u64;
            self.pieces.push((Piece::Bytes(bytes), end));
        }
    }

    pub(crate) fn pad_to(&mut self, len: u64) {
        if len > self.len() {
            self.pieces.push((Piece::Zeros, len));
        }
    }

    pub(crate) fn append(&mut self, other: Rope) {
        let start = self.len();
        (self.pieces).extend(
            other
                .pieces
                .into_iter()
                .map(|(piece, end)| (piece, start + end)),
        );
    }

    pub(crate) fn pieces(&self) -> &[(Piece, u64)] {
        &self.pieces
    }

    /// The pieces that are not runs of zeros.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Bytes> {
        self.pieces.iter().filter_map(|(piece, _)| match piece {
            Piece::Bytes(bytes) => Some(bytes),
            Piece::Zeros => None,
        })
    }

    /// Fails if a file that it refers to has changed.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let mut seen = HashSet::new();
        let mut distinct = self
            .inputs()
            .filter(|bytes| seen.insert(bytes.source_identity()));
        distinct.try_for_each(Bytes::check_unchanged)
    }

    pub(crate) fn fill(&self, mut buffer: &mut [u8], mut position: u64) -> Result<()> {
        let mut index = self.index_at(position);
        while !buffer.is_empty() {
            let (piece, end) = &self.pieces[index];
            let left = end - position;
            let (part, rest) = buffer.split_at_mut(left.min(buffer.len() as u64) as usize);
            match piece {
                Piece::Bytes(bytes) => bytes.copy_to(bytes.len() - left as usize, part)?,
                Piece::Zeros => part.fill(0),
            }
            position += part.len() as u64;
            index += 1;
            buffer = rest;
        }
        Ok(())
    }

    /// The number of zeros at `position` that are known without reading anything.
    pub(crate) fn zeros_at(&self, position: u64) -> u64 {
        match self.pieces.get(self.index_at(position)) {
            Some((Piece::Zeros, end)) => end - position,
            _ => 0,
        }
    }

    fn index_at(&self, position: u64) -> usize {
        self.pieces.partition_point(|(_, end)| *end <= position)
    }

    /// Reads the bytes from the start.
    pub fn reader(&self) -> impl Read + Send {
        Reader {
            rope: self,
            position: 0,
        }
    }

    /// Writes all of it, and gives its length.
    pub fn write_to(&self, mut writer: impl io::Write) -> io::Result<u64> {
        io::copy(&mut self.reader(), &mut writer)
    }

    /// The bytes in one piece, in memory or, if they are many, in a temporary file.
    pub fn to_bytes(&self) -> io::Result<Bytes> {
        match &self.pieces[..] {
            [(Piece::Bytes(bytes), _)] => Ok(bytes.clone()),
            _ => Spool::drain(self.reader()),
        }
    }
}

impl From<Bytes> for Rope {
    fn from(bytes: Bytes) -> Rope {
        let mut rope = Rope::default();
        rope.push(bytes);
        rope
    }
}

struct Reader<'a> {
    rope: &'a Rope,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.rope.len() - self.position).min(buffer.len() as u64) as usize;
        (self.rope.fill(&mut buffer[..len], self.position)).map_err(io::Error::other)?;
        self.position += len as u64;
        Ok(len)
    }
}
