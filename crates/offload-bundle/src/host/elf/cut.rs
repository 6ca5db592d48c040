//! Decides how much of a linked file's freed space can go.
//!
//! A segment is one run of the file, so cutting ends it. If more follows in the segment, that
//! tail needs a program header of its own. The rest of the file moves by a multiple of the page
//! size, so that each byte can still be mapped at its address.

use super::image::{Image, PAGE, PT_LOAD, Segment, UNUSUAL};
use super::room::Room;
use super::{SHT_NOBITS, SHT_PROGBITS};
use crate::Segment as Piece;
use crate::host::group::{BUNDLE_PAGE, Group, Packed};
use crate::host::slot::{Obstacle, Stop};
use crate::magic::Magic;

const LARGE_PAGES: Obstacle = "only whole pages can be cut out, and this file's pages are large";
const NO_ROOM: Obstacle = "the file has no room for another program header";

/// The new form of a section of containers.
pub struct Cut<'data> {
    pub section: usize,
    pub packed: Packed<'data>,
    /// The end of the free space, as an offset in the old file.
    pub end: u64,
    /// How many bytes go.
    pub len: u64,
    /// Whether the section has outgrown its place, so that bytes are added instead.
    pub grows: bool,
    /// The address from which the segment continues, if it does.
    pub tail: Option<u64>,
    /// Whether the evicted sections are at the start of the tail.
    pub holds_evicted: bool,
    /// Why the rest of the free space stays.
    pub obstacle: Obstacle,
    alignment: u64,
}

impl<'data> Cut<'data> {
    /// The largest cut, if program headers were free.
    pub fn new(image: &Image, group: &Group<'data>, section: usize) -> Result<Self, Stop> {
        let mut cut = Cut {
            section,
            packed: group.pack()?,
            end: image.padding_end(group.range.end),
            len: 0,
            grows: false,
            tail: None,
            holds_evicted: false,
            obstacle: LARGE_PAGES,
            alignment: image.alignment_from(group.range.end),
        };
        let mut segments = image.segments.iter().filter(|s| s.overlaps(&group.range));
        let (load, other) = (segments.next(), segments.next());
        let needed = match (group.address, load, other) {
            (None, None, _) => cut.packed.plan.len(),
            (Some(address), Some(load), None)
                if load.kind == PT_LOAD && image.headers()[section].kind == SHT_PROGBITS =>
            {
                cut.find_tail(image, group, load, address);
                mapped_len(group, &cut.packed, address)
            }
            _ => return Err(UNUSUAL.into()),
        };
        let len = match cut.packed.plan.len() > group.len() {
            true => needed,
            false => needed.min(group.len()),
        };
        cut.packed.fill(len)?;
        cut.grows = len > group.len() && cut.tail.is_none() && is_free(image, group, len);
        let free = (cut.end - group.range.start).saturating_sub(len);
        cut.len = if len > group.len() {
            0
        } else {
            free - free % cut.alignment
        };

        let has_interpreter = (image.segments.iter()).any(|s| s.kind == object::elf::PT_INTERP.0);
        if image.segment_table.start > group.range.start && (image.is_fixed || has_interpreter) {
            // Older kernels compute the table's address from its offset.
            cut.cancel("the program headers lie behind the GPU code");
        } else if let Some(load) = load.filter(|_| cut.tail.is_some())
            && load.range().end <= cut.end
        {
            // Loaders differ in how they treat a segment with no bytes in the file.
            cut.cancel("nothing but zeroed memory follows the GPU code in its segment");
        }
        Ok(cut)
    }

    fn find_tail(&mut self, image: &Image, group: &Group, load: &Segment, address: u64) {
        if load.end_address() == address + group.len() {
            return;
        }
        // Sections with no bytes in the file count too: they must stay inside a segment.
        let next = (image.headers().iter())
            .filter(|h| h.is_loaded() && h.address >= address + group.len())
            .filter(|h| h.kind != SHT_NOBITS || h.flags & object::elf::SHF_TLS.0 == 0)
            .fold(load.end_address(), |next, header| next.min(header.address));
        self.end = (self.end.min(load.range().end)).min(group.range.start + (next - address));
        self.tail = Some(address + (self.end - group.range.start));
    }

    fn cancel(&mut self, obstacle: Obstacle) {
        (self.len, self.grows, self.obstacle) = (0, false, obstacle);
    }

    /// Whether the section gets another size.
    pub fn resizes(&self) -> bool {
        self.len > 0 || self.grows
    }

    /// The end of the range of the old file that the section's new form replaces, and the length
    /// of that form with its padding.
    pub fn extent(&self, image: &Image) -> (u64, u64) {
        let header = &image.headers()[self.section];
        let end = match self.tail {
            _ if !self.resizes() => header.range().end,
            Some(tail) => header.offset + (tail - header.address),
            None => self.end,
        };
        let len = end - header.offset - self.len;
        let growth = match self.grows {
            true => self.packed.plan.len().saturating_sub(len),
            false => 0,
        };
        (end, len + growth.next_multiple_of(self.alignment))
    }
}

/// Whether a section that ends its segment can be `len` long and share no page with the next.
fn is_free(image: &Image, group: &Group, len: u64) -> bool {
    let Some(address) = group.address else {
        return true;
    };
    let page = image
        .loads()
        .map(|load| load.alignment)
        .fold(PAGE, u64::max);
    let end = (address + len).next_multiple_of(page);
    (image.loads()).all(|load| load.address <= address || end <= load.address)
}

/// The length that the section needs so that a runtime can read its first page of each plain
/// bundle. The rest of the last page is mapped anyway.
fn mapped_len(group: &Group, packed: &Packed, address: u64) -> u64 {
    let placed = group.containers.iter().zip(&packed.moves);
    let needs = placed.filter_map(|(container, moved)| {
        let is_plain = match container.contents.segments().first() {
            Some(Piece::Bytes(bytes)) => Magic::of(bytes) == Some(Magic::Binary),
            _ => false,
        };
        let is_aligned = (address + moved.new.start).is_multiple_of(BUNDLE_PAGE);
        (is_plain && !is_aligned).then_some(moved.new.start + BUNDLE_PAGE)
    });
    needs.fold(packed.plan.len().max(1), u64::max)
}

/// Finds program headers for as many tails as possible, and cancels the other cuts.
pub fn make_room(image: &Image, cuts: &mut [&mut Cut], addressed: &[usize]) -> Room {
    let mut splits: Vec<_> = (cuts.iter_mut())
        .filter(|cut| cut.len > 0 && cut.tail.is_some())
        .collect();
    splits.sort_by_key(|cut| std::cmp::Reverse(cut.len));
    while let Some(count) = Some(splits.len() as u64).filter(|count| *count > 0) {
        if let Some(mut room) = Room::find(image, count, addressed)
            && settle(image, &mut room, splits[0]).is_some()
        {
            return room;
        }
        splits.remove(count as usize - 1).cancel(NO_ROOM);
    }
    Room::default()
}

/// Puts the evicted sections in front of a tail. The containers then end their segment, so that
/// shortening the file again needs no further header.
fn settle(image: &Image, room: &mut Room, cut: &mut Cut) -> Option<()> {
    let start = room.settle_before(cut.tail?)?;
    let free = start.checked_sub(image.headers()[cut.section].address + cut.packed.plan.len())?;
    if free < cut.alignment {
        return None;
    }
    cut.len = free - free % cut.alignment;
    cut.tail = Some(start);
    cut.holds_evicted = true;
    Some(())
}
