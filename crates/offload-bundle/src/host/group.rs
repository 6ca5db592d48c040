//! The containers of one section: which of them may move, and where they go.

use std::ops::Range;

use super::Slot;
use super::code::Target;
use crate::magic::Magic;
use crate::{Error, Plan, Result};

/// LLVM's tools expect each bundle on such a boundary, and HIP reads this much of a plain one.
pub(super) const BUNDLE_PAGE: u64 = 4096;
/// Code that reads a field of a container's header holds an address this close to its start.
const HEADER_LEN: u64 = 32;

pub(super) struct Container<'data> {
    /// The position in the caller's list of slots.
    pub slot: usize,
    /// The old place, counted from the start of the section.
    pub range: Range<u64>,
    pub magic: Option<Magic>,
    pub contents: Plan<'data>,
    pub is_changed: bool,
    has_wrapper: bool,
    /// Whether something that cannot be made to follow holds the container's address.
    is_addressed: bool,
}

impl<'data> Container<'data> {
    pub fn new(data: &'data [u8], section_start: usize, index: usize, slot: Slot<'data>) -> Self {
        let old = &data[slot.range.clone()];
        let start = (slot.range.start - section_start) as u64;
        Container {
            slot: index,
            range: start..start + old.len() as u64,
            magic: Magic::of(old),
            is_changed: slot.contents.is_some(),
            contents: slot.contents.unwrap_or_else(|| Plan::of(old)),
            has_wrapper: false,
            is_addressed: false,
        }
    }

    fn is_bundle(&self) -> bool {
        matches!(self.magic, Some(Magic::Binary | Magic::Compressed))
    }
}

/// The containers of a section, or one container that is outside such a section.
pub(super) struct Group<'data> {
    /// `None` for a container among other data, which never moves.
    pub section: Option<usize>,
    /// The place in the old file.
    pub range: Range<u64>,
    /// Where a loader puts the section. `None` in an object, and if it is not loaded.
    pub address: Option<u64>,
    pub containers: Vec<Container<'data>>,
    is_end_addressed: bool,
    is_padding_addressed: bool,
}

impl<'data> Group<'data> {
    pub fn new(section: Option<usize>, range: Range<usize>) -> Self {
        Group {
            section,
            range: range.start as u64..range.end as u64,
            address: None,
            containers: Vec::new(),
            is_end_addressed: false,
            is_padding_addressed: false,
        }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn is_changed(&self) -> bool {
        self.containers.iter().any(|container| container.is_changed)
    }

    /// How many bytes the new contents save.
    pub fn freed(&self) -> u64 {
        let old = self.containers.iter().map(|c| c.range.end - c.range.start);
        let new = self.containers.iter().map(|c| c.contents.len());
        old.sum::<u64>().saturating_sub(new.sum())
    }

    /// An address as an offset in the section, whose end counts as part of it.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        (address.checked_sub(self.address?)).filter(|offset| *offset <= self.len())
    }

    fn container_at(&mut self, offset: u64) -> Option<&mut Container<'data>> {
        let after = self.containers.partition_point(|c| c.range.start <= offset);
        (self.containers[..after].last_mut()).filter(|container| offset < container.range.end)
    }

    /// Records a wrapper's pointer, and returns whether it leads to the start of a container.
    pub fn add_wrapper(&mut self, address: u64) -> bool {
        let Some(offset) = self.offset_of(address) else {
            return false;
        };
        let container = (self.container_at(offset)).filter(|c| c.range.start == offset);
        container.map(|c| c.has_wrapper = true).is_some()
    }

    /// Fails if the address is past the start of a container that changes.
    pub fn refuse_inside(&mut self, address: u64) -> Result<()> {
        let offset = self.offset_of(address).unwrap_or(0);
        match self.container_at(offset) {
            Some(c) if c.is_changed && offset != c.range.start => Err(points_inside()),
            _ => Ok(()),
        }
    }

    /// Records a pointer that will keep its value.
    pub fn add_pointer(&mut self, address: u64) -> Result<()> {
        self.refuse_inside(address)?;
        let Some(offset) = self.offset_of(address) else {
            return Ok(());
        };
        let is_end = offset == self.len();
        match self.container_at(offset) {
            Some(container) => container.is_addressed = true,
            None if is_end => self.is_end_addressed = true,
            None => self.is_padding_addressed = true,
        }
        Ok(())
    }

    /// Records a pointer that is computed from a symbol, which must then keep its value.
    pub fn add_symbol_use(&mut self, address: u64) -> Result<()> {
        self.is_padding_addressed |= self.offset_of(address) == Some(self.len());
        self.add_pointer(address)
    }

    /// Records what looks like a use by code. Other bytes can look so too, so only addresses that
    /// code has a reason to hold count.
    pub fn add_target(&mut self, target: Target) {
        let (Target::Address(address) | Target::Number(address) | Target::Page(address)) = target;
        let Some(offset) = self.offset_of(address) else {
            return;
        };
        let len = self.len();
        let reach = match target {
            Target::Address(_) => offset.saturating_sub(HEADER_LEN - 1)..offset + 1,
            Target::Number(_) => offset..offset + 1,
            // A page that is shared with another section says nothing.
            Target::Page(_) if offset + 4096 > len => return,
            Target::Page(_) => offset..offset + 4096,
        };
        let last_end = self.containers.last().map(|last| last.range.end);
        self.is_end_addressed |= offset == len || Some(offset) == last_end;
        let first = (self.containers).partition_point(|c| c.range.start < reach.start);
        (self.containers[first..].iter_mut())
            .take_while(|container| container.range.start < reach.end && offset < len)
            .for_each(|container| container.is_addressed = true);
    }

    /// Whether the program knows where the section ends, so that all of it must stay mapped.
    pub fn is_measured(&self) -> bool {
        let is_start_addressed = self.containers.iter().any(|c| c.is_addressed);
        self.is_padding_addressed || (self.is_end_addressed && is_start_addressed)
    }

    fn is_pinned(&self, container: &Container) -> bool {
        let must_stay = container.is_addressed || !container.has_wrapper || self.is_measured();
        self.address.is_some() && must_stay
    }

    /// Lays the containers out with each at its old place, in a section of the old length.
    pub fn keep(&self) -> Result<Packed<'data>> {
        let is_resized = |c: &Container| c.contents.len() != c.range.end - c.range.start;
        if (self.containers.iter()).any(|c| c.magic == Some(Magic::OffloadBinary) && is_resized(c))
        {
            return Err(Error::Unsupported(
                "an offload binary cannot change its size in place, \
                 because linkers expect the next one to follow at once"
                    .into(),
            ));
        }
        let mut packed = self.lay_out(|_| true)?;
        packed.fill(self.len())?;
        Ok(packed)
    }

    /// Lays the containers out as closely as their alignment and the recorded pointers allow.
    pub fn pack(&self) -> Result<Packed<'data>> {
        self.lay_out(|container| self.is_pinned(container))
    }

    fn lay_out(&self, is_pinned: impl Fn(&Container) -> bool) -> Result<Packed<'data>> {
        let base = self.address.unwrap_or(0);
        let bundles = self.containers.iter().filter(|c| c.is_bundle());
        let starts = bundles.fold(BUNDLE_PAGE, |bits, c| bits | (base + c.range.start));
        let mut packed = Packed {
            plan: Plan::new(),
            moves: Vec::new(),
            old_len: self.len(),
            held: 0,
        };
        for container in &self.containers {
            let alignment = match container.magic {
                _ if container.is_bundle() => 1 << starts.trailing_zeros(),
                // Their sizes are multiples of 8, and a linker allows no gap between them.
                Some(Magic::OffloadBinary) => 1,
                _ => 1 << ((base + container.range.start) | 8).trailing_zeros(),
            };
            let mut start = (base + packed.plan.len()).next_multiple_of(alignment) - base;
            if is_pinned(container) {
                if packed.plan.len() > container.range.start {
                    return Err(Error::DoesNotFit);
                }
                packed.held += container.range.start.saturating_sub(start);
                start = container.range.start;
            }
            packed.plan.pad_to(start);
            packed.plan.append(container.contents.clone());
            packed.moves.push(Move {
                slot: container.slot,
                old: container.range.clone(),
                new: start..packed.plan.len(),
                is_changed: container.is_changed,
            });
            // One that no compiler wrapped may be an array, whose size the program knows.
            if self.address.is_some() && !container.has_wrapper {
                packed.held += container.range.end.saturating_sub(packed.plan.len());
                packed
                    .plan
                    .pad_to(container.range.end.max(packed.plan.len()));
            }
        }
        Ok(packed)
    }
}

pub(super) struct Move {
    pub slot: usize,
    pub old: Range<u64>,
    pub new: Range<u64>,
    is_changed: bool,
}

/// The new contents of a section. All offsets count from its start.
pub(super) struct Packed<'data> {
    pub plan: Plan<'data>,
    pub moves: Vec<Move>,
    old_len: u64,
    /// The free space in front of containers that could not move.
    pub held: u64,
}

impl Packed<'_> {
    /// Adds zeros up to `len`, which the contents must not exceed.
    pub fn fill(&mut self, len: u64) -> Result<()> {
        if self.plan.len() > len {
            return Err(Error::DoesNotFit);
        }
        self.plan.pad_to(len);
        Ok(())
    }

    /// The new place of what was at `offset`, if it still exists.
    pub fn follow(&self, offset: u64) -> Option<u64> {
        let after = self.moves.partition_point(|m| m.old.start <= offset);
        match self.moves[..after].last() {
            Some(m) if offset == m.old.start => Some(m.new.start),
            _ if offset == 0 => Some(0),
            _ if offset == self.old_len => Some(self.plan.len()),
            Some(m) if offset == m.old.end => Some(m.new.end),
            Some(m) if offset < m.old.end && !m.is_changed => {
                Some(m.new.start + (offset - m.old.start))
            }
            _ => None,
        }
    }

    /// The new end of something that ended at `end`.
    pub fn follow_end(&self, end: u64) -> u64 {
        let after = self.moves.partition_point(|m| m.old.start < end);
        match self.moves[..after].last() {
            Some(m) if end < m.old.end => m.new.end.min(m.new.start + (end - m.old.start)),
            Some(m) => m.new.end,
            None => 0,
        }
    }

    /// The new place of a symbol. One that only this file can use may lose its meaning, because
    /// each use is looked at by itself.
    pub fn follow_symbol(&self, offset: u64, is_exported: bool) -> Result<u64> {
        match self.follow(offset) {
            Some(new) => Ok(new),
            None if is_exported => Err(points_inside()),
            None => Ok(self.follow_end(offset)),
        }
    }
}

pub(super) fn points_inside() -> Error {
    Error::Unsupported("the host code refers to the middle of a container".into())
}
