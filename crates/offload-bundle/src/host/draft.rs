//! A host file that is being rewritten.

use std::collections::BTreeMap;
use std::ops::Range;

use super::group::{Group, Packed};
use super::slot::{Obstacle, Rewritten};
use crate::Result;
use crate::splice::Splices;

/// Less free space than this is not worth a word to the user.
const NOTABLE: u64 = 16 << 10;

/// A new file in the making.
pub(super) struct Draft<'data> {
    pub splices: Splices<'data>,
    /// For each slot: the old offset of its group, and its new place within that.
    places: Vec<(usize, u64, Range<u64>)>,
    /// The free space that stays in the file, by its cause.
    left: BTreeMap<Obstacle, u64>,
    old_len: u64,
}

impl<'data> Draft<'data> {
    pub fn new(data: &'data [u8]) -> Self {
        Draft {
            splices: Splices::new(data),
            places: Vec::new(),
            left: BTreeMap::new(),
            old_len: data.len() as u64,
        }
    }

    /// Puts a group's new contents, with zeros up to `len`, in place of the bytes from its start
    /// to `old_end`. Calls must come in file order.
    pub fn place(&mut self, group: &Group, packed: &Packed<'data>, old_end: u64, len: u64) {
        let start = group.range.start;
        let places = packed.moves.iter();
        (self.places).extend(places.map(|moved| (moved.slot, start, moved.new.clone())));
        let mut plan = packed.plan.clone();
        plan.pad_to(len);
        self.splices.resize(start..old_end, plan);
    }

    /// Replaces a group's containers where they are.
    pub fn keep(&mut self, group: &Group<'data>, obstacle: Obstacle) -> Result<()> {
        self.place(group, &group.keep()?, group.range.end, group.len());
        self.leave(group.freed(), obstacle);
        Ok(())
    }

    pub fn leave(&mut self, free: u64, obstacle: Obstacle) {
        *self.left.entry(obstacle).or_default() += free;
    }

    pub fn finish(mut self) -> Result<Rewritten<'data>> {
        self.places.sort_by_key(|place| place.0);
        let ranges = self.places.iter().map(|(_, group, range)| {
            let start = self.splices.offset(*group);
            (start + range.start) as usize..(start + range.end) as usize
        });
        let ranges = ranges.collect();
        let plan = self.splices.finish()?;
        let is_mostly_left =
            self.left.values().sum::<u64>() > self.old_len.saturating_sub(plan.len());
        Ok(Rewritten {
            ranges,
            plan,
            not_shortened: (self.left.into_iter().max_by_key(|(_, free)| *free))
                .filter(|(_, free)| *free >= NOTABLE && is_mostly_left)
                .map(|(obstacle, _)| obstacle.to_owned()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plan;

    #[test]
    fn freed_space_is_said_to_stay_only_if_most_of_it_does() {
        let data = vec![1; 100_000];
        for (cut, is_said) in [(0, true), (20_000, true), (60_000, false)] {
            let mut draft = Draft::new(&data);
            draft.splices.resize(100..100 + cut, Plan::new());
            draft.leave(30_000, "large pages");
            assert_eq!(draft.finish().unwrap().not_shortened.is_some(), is_said);
        }
    }
}
