//! What the rewriters of all kinds of host file take, give and fail with.

use std::ops::Range;

use crate::{Error, Plan};

/// The place of a container in a host file, and what is to be there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Slot<'data> {
    /// Where the container is.
    pub range: Range<usize>,
    /// The new container. `None` keeps the old one, which may still move.
    pub contents: Option<Plan<'data>>,
}

impl<'data> Slot<'data> {
    /// A slot for the container at `range`.
    pub fn new(range: Range<usize>, contents: Option<Plan<'data>>) -> Self {
        Slot { range, contents }
    }
}

/// What becomes of the space that smaller containers free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Containers move together, and the space is cut out of the file where that is safe.
    Shortest,
    /// Nothing moves, the file keeps its length, and the space holds zeros.
    Kept,
}

/// The result of [`Object::replace_containers`](super::Object::replace_containers).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten<'data> {
    /// The new file.
    pub plan: Plan<'data>,
    /// Where each slot is in the new file.
    pub ranges: Vec<Range<usize>>,
    /// Why freed space stayed in the file as zeros, if most of it did.
    pub not_shortened: Option<String>,
}

/// Why a file has to keep its layout.
pub(super) type Obstacle = &'static str;

/// How an attempt to shorten a file fails.
pub(super) enum Stop {
    /// The containers can still be replaced where they are.
    Keep(Obstacle),
    Refuse(Error),
}

impl From<Obstacle> for Stop {
    fn from(obstacle: Obstacle) -> Self {
        Stop::Keep(obstacle)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Refuse(error)
    }
}

pub(super) const AMONG_OTHER_DATA: Obstacle = "the GPU code lies among the host's own data";
pub(super) const PINNED: Obstacle =
    "a container cannot move, because the host code may hold its address";

/// The one of [`Object::container_sections`] that holds all of `range`.
pub(super) fn section_around<'a>(
    sections: &'a [(usize, Range<usize>)],
    range: &Range<usize>,
) -> Option<&'a (usize, Range<usize>)> {
    let after = sections.partition_point(|(_, section)| section.start <= range.start);
    (sections[..after].last()).filter(|(_, section)| range.end <= section.end)
}

pub(super) fn is_zeros(bytes: &[u8]) -> bool {
    (bytes.chunks(4096)).all(|chunk| chunk.iter().fold(0, |bits, byte| bits | byte) == 0)
}

/// Whether any two of the ranges share a byte.
pub(super) fn overlap(ranges: impl IntoIterator<Item = Range<u64>>) -> bool {
    let mut ranges: Vec<_> = ranges.into_iter().filter(|r| !r.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.windows(2).any(|pair| pair[0].end > pair[1].start)
}
