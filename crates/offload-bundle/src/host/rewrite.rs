//! Putting changed containers back into a host file.

use std::ops::Range;

use super::draft::Draft;
use super::group::{Container, Group};
use super::slot::*;
use super::{Kind, Object, coff, elf, pe};
use crate::{Error, Plan, Result};

impl<'data> Object<'data> {
    /// Plans the file with other containers in it.
    ///
    /// `slots` are in file order. If a section [holds containers](super::Section::holds_containers)
    /// and has one slot, it must have one for each container. A slot in any other part of the file
    /// is replaced where it is. With no new contents the result is the file as it is.
    ///
    /// In a linked file, new containers must fit into their section, or into unused addresses
    /// behind it, or the result is [`Error::DoesNotFit`]. [`Error::Unsupported`] says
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
            Kind::Elf => elf::shorten(self.data, &mut groups, layout),
            Kind::Coff => coff::shorten(self.data, &groups),
            Kind::Pe => pe::shorten(self.data, &mut groups, layout),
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
