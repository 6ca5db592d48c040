//! Putting changed containers back into a host file.

use std::collections::BTreeMap;
use std::ops::Range;

use super::group::{Container, Group, Packed};
use super::{Kind, Object, coff, elf, pe};
use crate::splice::Splices;
use crate::{Error, Plan, Result};

/// Less free space than this is not worth a word to the user.
const NOTABLE: u64 = 16 << 10;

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

/// The result of [`Object::replace_containers`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten<'data> {
    /// The new file.
    pub plan: Plan<'data>,
    /// Where each slot is in the new file.
    pub ranges: Vec<Range<usize>>,
    /// Why freed space stayed in the file as zeros, if much did.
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

/// A new file in the making.
pub(super) struct Draft<'data> {
    pub splices: Splices<'data>,
    /// For each slot: the old offset of its group, and its new place within that.
    places: Vec<(usize, u64, Range<u64>)>,
    /// The free space that stays in the file, by its cause.
    left: BTreeMap<Obstacle, u64>,
}

impl<'data> Draft<'data> {
    pub fn new(data: &'data [u8]) -> Self {
        Draft {
            splices: Splices::new(data),
            places: Vec::new(),
            left: BTreeMap::new(),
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

    fn finish(mut self) -> Result<Rewritten<'data>> {
        self.places.sort_by_key(|place| place.0);
        let ranges = self.places.iter().map(|(_, group, range)| {
            let start = self.splices.offset(*group);
            (start + range.start) as usize..(start + range.end) as usize
        });
        Ok(Rewritten {
            ranges: ranges.collect(),
            plan: self.splices.finish()?,
            not_shortened: (self.left.into_iter().max_by_key(|(_, free)| *free))
                .filter(|(_, free)| *free >= NOTABLE)
                .map(|(obstacle, _)| obstacle.to_owned()),
        })
    }
}

pub(super) const AMONG_OTHER_DATA: Obstacle = "the GPU code lies among the host's own data";
pub(super) const PINNED: Obstacle =
    "a container cannot move, because the host code may hold its address";

impl<'data> Object<'data> {
    /// Plans the file with other containers in it.
    ///
    /// `slots` are in file order. If a section [holds containers](super::Section::holds_containers)
    /// and has one slot, it must have one for each container. A slot in any other part of the file
    /// is replaced where it is. With no new contents the result is the file as it is.
    ///
    /// In a linked file, new containers must fit into their section, or into unused addresses
    /// behind it. [`Error::Unsupported`] says
    /// why a file cannot be changed safely. Give the finished file to
    /// [`check_rewritten`](Self::check_rewritten) before anything relies on it.
    pub fn replace_containers(
        &self,
        slots: Vec<Slot<'data>>,
        layout: Layout,
    ) -> Result<Rewritten<'data>> {
        let mut done = 0;
        for Range { start, end } in slots.iter().map(|slot| slot.range.clone()) {
            if start < done || start >= end || end > self.data.len() {
                let problem = "containers overlap or lie outside the file";
                return Err(Error::malformed(start as u64, problem));
            }
            done = end;
        }
        if slots.iter().all(|slot| slot.contents.is_none()) {
            return Ok(Rewritten {
                plan: Plan::of(self.data),
                ranges: slots.into_iter().map(|slot| slot.range).collect(),
                not_shortened: None,
            });
        }
        if self.is_signed() {
            return Err(Error::Unsupported(
                "the file is signed, and any change would break the signature".into(),
            ));
        }
        let mut groups = self.groups(slots)?;
        if self.kind == Kind::Pe
            && let Some(checksum) = pe::checksum_range(self.data)
            && let Some(first) = groups.first().filter(|g| g.range.start < checksum.end)
        {
            let problem = "a container overlaps the headers";
            return Err(Error::malformed(first.range.start, problem));
        }
        let shortened = match self.kind {
            Kind::Elf => elf::shorten(self.data, &mut groups),
            Kind::Coff => coff::shorten(self.data, &groups),
            Kind::Pe => pe::shorten(self.data, &mut groups),
        };
        // The attempt is made for either layout, because it finds what forbids any change.
        let mut rewritten = match (shortened, layout) {
            (Err(Stop::Refuse(error)), _) => return Err(error),
            (Ok(draft), Layout::Shortest) => draft.finish()?,
            (Err(Stop::Keep(obstacle)), Layout::Shortest) => self.keep(&groups, obstacle)?,
            (_, Layout::Kept) => Rewritten {
                not_shortened: None,
                ..self.keep(&groups, "")?
            },
        };
        if self.kind == Kind::Pe {
            rewritten.plan = pe::with_checksum(self.data, rewritten.plan);
        }
        Ok(rewritten)
    }

    fn keep(&self, groups: &[Group<'data>], obstacle: Obstacle) -> Result<Rewritten<'data>> {
        let mut draft = Draft::new(self.data);
        for group in groups {
            draft.keep(group, obstacle)?;
        }
        draft.finish()
    }

    /// The index and the place of each section that holds containers, in file order.
    pub(super) fn container_sections(&self) -> Vec<(usize, Range<usize>)> {
        let mut sections: Vec<_> = (self.sections.iter().enumerate())
            .filter(|(_, section)| section.holds_containers())
            .filter_map(|(index, section)| Some((index, section.range.clone()?)))
            .filter(|(_, range)| !range.is_empty())
            .collect();
        sections.sort_by_key(|(_, range)| range.start);
        sections
    }

    fn groups(&self, slots: Vec<Slot<'data>>) -> Result<Vec<Group<'data>>> {
        let sections = self.container_sections();
        let mut groups: Vec<Group> = Vec::new();
        for (index, slot) in slots.into_iter().enumerate() {
            let Range { start, end } = slot.range;
            let (section, range) = match section_around(&sections, &slot.range) {
                Some((section, range)) => (Some(*section), range.clone()),
                None => (None, start..end),
            };
            let is_new = section.is_none() || groups.last().is_none_or(|g| g.section != section);
            let overlaps = is_new
                && groups
                    .last()
                    .is_some_and(|g| g.range.end > range.start as u64);
            if overlaps {
                let problem = "a container overlaps the edge of a section";
                return Err(Error::malformed(start as u64, problem));
            }
            if is_new {
                groups.push(Group::new(section, range.clone()));
            }
            let last = groups.len() - 1;
            (groups[last].containers).push(Container::new(self.data, range.start, index, slot));
        }
        for group in &groups {
            let bytes = &self.data[group.range.start as usize..group.range.end as usize];
            let ranges = || group.containers.iter().map(|container| &container.range);
            let ends = [0].into_iter().chain(ranges().map(|range| range.end));
            let starts = ranges().map(|range| range.start).chain([group.len()]);
            let mut gaps = ends.zip(starts);
            if !gaps.all(|(end, start)| is_zeros(&bytes[end as usize..start as usize])) {
                return Err(Error::Unsupported(
                    "a section of GPU code holds other data too".into(),
                ));
            }
        }
        Ok(groups)
    }
}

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
