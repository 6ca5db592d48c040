//! The bytes of a rewritten host file beside those of its original.

use std::ops::Range;

const PART_LEN: usize = 1 << 20;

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
    pub sections: Vec<usize>,
    /// The ranges of the old file that may differ, sorted and apart.
    pub excused: Vec<Range<u64>>,
    /// Is told of each large part of either file that has been read.
    pub on_read: &'a dyn Fn(&[u8]),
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
            let old = self.old.get(start as usize..end as usize);
            let is_equal = |(old, new): (&[u8], &[u8])| {
                let is_equal = old == new;
                if old.len() == PART_LEN {
                    (self.on_read)(old);
                    (self.on_read)(new);
                }
                is_equal
            };
            (old.zip(new)).is_some_and(|(old, new)| {
                old.chunks(PART_LEN).zip(new.chunks(PART_LEN)).all(is_equal)
            })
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

    pub fn is_in_place(&self) -> bool {
        self.old.len() == self.new.len()
            && (self.moves.iter()).all(|(old, new)| old.start == new.start)
            && self.is_same(0..self.old.len() as u64, 0)
    }
}
