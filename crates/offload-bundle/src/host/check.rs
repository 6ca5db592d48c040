//! Reading a rewritten file back. The checks use nothing of the writer's plan but its result.

use std::ops::Range;

use super::rewrite::section_around;
use super::{Kind, Object, coff, elf, pe};
use crate::{Error, Result};

/// What is wrong with the new file.
pub(super) type Fault = &'static str;

pub(super) fn require(condition: bool, fault: Fault) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(fault) }
}

/// The old and the new file, and how containers are said to have moved between them.
pub(super) struct Comparison<'a> {
    pub old: &'a [u8],
    pub new: &'a [u8],
    /// Old and new file ranges, in file order.
    pub moves: Vec<(Range<u64>, Range<u64>)>,
    /// The indices of the old sections that hold the containers, in ascending order.
    sections: Vec<usize>,
    /// The ranges of the old file that may differ, sorted and apart.
    excused: Vec<Range<u64>>,
}

impl Comparison<'_> {
    pub fn holds_containers(&self, section: usize) -> bool {
        self.sections.binary_search(&section).is_ok()
    }

    /// The new offset of the container that started at `offset`.
    pub fn moved(&self, offset: u64) -> Option<u64> {
        let found = (self.moves).binary_search_by_key(&offset, |(old, _)| old.start);
        Some(self.moves[found.ok()?].1.start)
    }

    /// The moves of the containers that started in `range`.
    pub fn moves_in(&self, range: &Range<u64>) -> &[(Range<u64>, Range<u64>)] {
        let count_before = |end| self.moves.partition_point(|(old, _)| old.start < end);
        &self.moves[count_before(range.start)..count_before(range.end)]
    }

    /// Checks that a section still holds its containers, and that they have not moved if it is
    /// not meant for them.
    pub fn check_moves(&self, index: usize, old: Range<u64>, new: Range<u64>) -> Result<(), Fault> {
        let is_placed = |(from, to): &(Range<u64>, Range<u64>)| match self.holds_containers(index) {
            true => new.start <= to.start && to.end <= new.end,
            false => to.start.checked_sub(new.start) == Some(from.start - old.start),
        };
        let are_placed = self.moves_in(&old).iter().all(is_placed);
        require(are_placed, "a container is not where its section is")
    }

    /// Lets bytes differ that are checked in another way.
    pub fn excuse(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        self.excused.extend(ranges);
        self.excused.sort_unstable_by_key(|range| range.start);
        self.excused.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
    }

    /// Whether the bytes of `old` are at `new_start` in the new file.
    pub fn is_same(&self, old: Range<u64>, new_start: u64) -> bool {
        let is_equal = |start: u64, end: u64| {
            if start >= end {
                return true;
            }
            let at = new_start.saturating_add(start - old.start) as usize;
            let new = (self.new.get(at..)).and_then(|rest| rest.get(..(end - start) as usize));
            new.is_some() && new == self.old.get(start as usize..end as usize)
        };
        let first = self.excused.partition_point(|range| range.end <= old.start);
        let mut done = old.start;
        for range in (self.excused[first..].iter()).take_while(|range| range.start < old.end) {
            if !is_equal(done, range.start) {
                return false;
            }
            done = range.end;
        }
        is_equal(done, old.end)
    }

    fn is_in_place(&self) -> bool {
        self.old.len() == self.new.len()
            && (self.moves.iter()).all(|(old, new)| old.start == new.start)
            && self.is_same(0..self.old.len() as u64, 0)
    }
}

impl Object<'_> {
    /// Reads this file and `new`, which [`replace_containers`](Self::replace_containers) planned,
    /// as a loader or a linker would. `moves` has the old and the new range of each slot.
    ///
    /// Every pointer that led to a container must lead to its new place, and the host's code and
    /// data must be unchanged at their addresses. The containers themselves are not read.
    pub fn check_rewritten(
        &self,
        new: &[u8],
        moves: &[(Range<usize>, Range<usize>)],
    ) -> Result<()> {
        self.compare(new, moves).map_err(|fault| {
            Error::Unsupported(format!("the rewritten file failed its check: {fault}"))
        })
    }

    fn compare(&self, new: &[u8], moves: &[(Range<usize>, Range<usize>)]) -> Result<(), Fault> {
        let wide = |range: &Range<usize>| range.start as u64..range.end as u64;
        let mut comparison = Comparison {
            old: self.data,
            new,
            moves: (moves.iter().map(|(old, new)| (wide(old), wide(new)))).collect(),
            sections: Vec::new(),
            excused: Vec::new(),
        };
        let sections = self.container_sections();
        let (mut excused, mut ends) = (Vec::new(), (0, 0));
        for (from, to) in moves {
            let is_ordered = [ends.0, from.start, from.end, self.data.len()].is_sorted()
                && [ends.1, to.start, to.end, new.len()].is_sorted();
            require(is_ordered, "containers overlap or lie outside the file")?;
            ends = (from.end, to.end);
            let section = section_around(&sections, from);
            let fits = section.is_some() || to.len() <= from.len();
            require(fits, "a container has grown over the host's data")?;
            comparison.sections.extend(section.map(|found| found.0));
            excused.push(wide(section.map_or(from, |found| &found.1)));
        }
        comparison.sections.sort_unstable();
        comparison.excuse(excused);
        if self.kind == Kind::Pe {
            comparison.excuse(pe::checksum_range(self.data));
        }
        if comparison.is_in_place() {
            let fits = |(from, to): &(Range<usize>, Range<usize>)| {
                section_around(&sections, from).is_none_or(|found| to.end <= found.1.end)
            };
            return require(moves.iter().all(fits), "a container outgrows its section");
        }
        match self.kind {
            Kind::Elf => elf::check(comparison),
            Kind::Coff => coff::check(comparison),
            Kind::Pe => pe::check(comparison),
        }
    }
}
