//! Reading a rewritten file back. The checks use nothing of the writer's plan but its result.

use std::ops::Range;

use super::comparison::{Comparison, Fault, require};
use super::slot::section_around;
use super::{Kind, Object, coff, elf, pe};
use crate::{Error, Result};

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
        self.check_rewritten_in_parts(new, moves, &|_| {})
    }

    /// Like [`check_rewritten`](Self::check_rewritten). It gives each large part of either file to
    /// `on_read` once that has been compared, so that mapped files need not become resident.
    pub fn check_rewritten_in_parts(
        &self,
        new: &[u8],
        moves: &[(Range<usize>, Range<usize>)],
        on_read: &dyn Fn(&[u8]),
    ) -> Result<()> {
        self.compare(new, moves, on_read).map_err(|fault| {
            Error::Unsupported(format!("the rewritten file failed its check: {fault}"))
        })
    }

    fn compare(
        &self,
        new: &[u8],
        moves: &[(Range<usize>, Range<usize>)],
        on_read: &dyn Fn(&[u8]),
    ) -> Result<(), Fault> {
        let wide = |range: &Range<usize>| range.start as u64..range.end as u64;
        let mut comparison = Comparison {
            old: self.data,
            new,
            moves: (moves.iter().map(|(old, new)| (wide(old), wide(new)))).collect(),
            sections: Vec::new(),
            excused: Vec::new(),
            on_read,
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
