//! Room for more program headers.
//!
//! `strip` damages a file whose table has left the front, so the table grows over what follows
//! it. That is the loader's own data, which is found only through headers. Notes and the
//! interpreter's name move a little further back if they can, because core dumps keep only the
//! first page and the build ID should be in it. The rest is evicted into freed space.

use std::ops::Range;

use object::elf;

use super::Header;
use super::image::{Image, PT_LOAD, PT_PHDR, SEGMENT_LEN, Segment};
use super::tables::{SHT_SYMTAB_SHNDX, TABLE_TAGS};

/// Sections that move together, because one program header describes them.
#[derive(Clone)]
pub struct Block {
    pub sections: Vec<usize>,
    pub range: Range<u64>,
    pub address: u64,
    alignment: u64,
    pub new_address: u64,
}

impl Block {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The new address of the byte that was at `address`.
    pub fn follow(&self, address: u64) -> u64 {
        address.wrapping_add(self.new_address.wrapping_sub(self.address))
    }
}

#[derive(Default)]
pub struct Room {
    /// The end of the part of the file that is rearranged, which starts with the table.
    pub end: u64,
    pub slid: Vec<Block>,
    pub evicted: Vec<Block>,
}

impl Room {
    /// Finds room for `count` more headers, without moving the sections in `addressed`.
    pub fn find(image: &Image, count: u64, addressed: &[usize]) -> Option<Room> {
        let needs_indices =
            |header: &Header| header.kind == SHT_SYMTAB_SHNDX || header.kind == elf::SHT_GROUP.0;
        // The growing table would overwrite a loader's table that no section describes.
        let is_outside_sections = |&(_, tag, address): &(u64, u64, u64)| {
            let offset = image.offset_of(address, 1);
            TABLE_TAGS.contains(&tag) && offset.and_then(|at| image.section_at(at)).is_none()
        };
        if image.headers().len() >= super::SHN_LORESERVE
            || image.headers().iter().any(needs_indices)
            || image.dynamic().ok()?.iter().any(is_outside_sections)
        {
            return None;
        }
        [true, false]
            .into_iter()
            .find_map(|slide| Self::arrange(image, count, addressed, slide))
    }

    fn arrange(image: &Image, count: u64, addressed: &[usize], slide: bool) -> Option<Room> {
        let (headers, table) = (image.headers(), &image.segment_table);
        let load = image.loads().find(|load| load.overlaps(table))?;
        let segments = image.segments.iter().filter(|s| !is_stale(image, s));
        let mut room = Room::default();
        let mut used = table.end + count * SEGMENT_LEN;
        let mut following = (image.by_offset.iter().copied())
            .skip_while(|&index| headers[index].offset < table.end)
            .peekable();
        while let Some(first) = following.next_if(|&index| headers[index].offset < used) {
            let mut block = Block {
                sections: vec![first],
                range: headers[first].range(),
                address: headers[first].address,
                alignment: 1,
                new_address: 0,
            };
            for segment in segments.clone().filter(|s| s.kind != PT_LOAD) {
                if segment.overlaps(&headers[first].range()) {
                    block.range.end = block.range.end.max(segment.range().end);
                }
            }
            while let Some(next) = following.next_if(|&i| headers[i].offset < block.range.end) {
                block.range.end = block.range.end.max(headers[next].range().end);
                block.sections.push(next);
            }
            for &index in &block.sections {
                let header = &headers[index];
                let is_unique = headers.iter().filter(|h| h.name == header.name).count() == 1;
                let is_in_load = header.address.wrapping_sub(header.offset)
                    == load.address.wrapping_sub(load.offset);
                if !can_move(image, index)
                    || addressed.contains(&index)
                    || !is_unique
                    || !is_in_load
                {
                    return None;
                }
                block.alignment = block.alignment.max(header.alignment.min(64));
            }
            room.end = block.range.end;
            if slide && is_note_or_interpreter(image, first) {
                let distance = (used - block.range.start).next_multiple_of(block.alignment);
                block.new_address = block.address + distance;
                used = block.range.end + distance;
                room.slid.push(block);
            } else {
                room.evicted.push(block);
            }
        }
        room.end = room.end.max(used);

        let rearranged = table.start..room.end;
        let is_accounted_for = segments
            .filter(|s| s.overlaps(&rearranged) && s.kind != PT_PHDR && !std::ptr::eq(*s, load))
            .all(|s| s.kind != PT_LOAD && room.block_around(&s.range()).is_some());
        let hits_section_table = rearranged.contains(&(image.elf.table.start as u64));
        let is_mapped = load.offset <= table.start && room.end <= load.range().end;
        let address_of = |offset: u64| load.address + offset.saturating_sub(load.offset);
        let hits_zeroed_memory = (headers.iter())
            .filter(|header| header.is_loaded() && header.size > header.file_size())
            .any(|h| {
                h.address < address_of(room.end) && address_of(table.start) < h.address + h.size
            });
        let is_free = !hits_section_table && !hits_zeroed_memory;
        (is_mapped && is_accounted_for && is_free).then_some(room)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.slid.iter().chain(&self.evicted)
    }

    pub fn block_around(&self, range: &Range<u64>) -> Option<&Block> {
        (self.blocks()).find(|b| b.range.contains(&range.start) && range.end <= b.range.end)
    }

    /// Gives the evicted sections addresses that end at `end`, and returns the first.
    pub fn settle_before(&mut self, mut end: u64) -> Option<u64> {
        for block in self.evicted.iter_mut().rev() {
            let start = end.checked_sub(block.len())?;
            end = start.checked_sub(start.wrapping_sub(block.address) % block.alignment)?;
            block.new_address = end;
        }
        Some(end)
    }
}

/// patchelf 0.14 moves the note of properties and leaves its program header pointing at nothing.
fn is_stale(image: &Image, segment: &Segment) -> bool {
    segment.kind == elf::PT_GNU_PROPERTY.0 && image.section_at(segment.offset).is_none()
}

pub fn is_note_or_interpreter(image: &Image, index: usize) -> bool {
    let kind = image.headers()[index].kind;
    kind == elf::SHT_NOTE.0 || (kind == super::SHT_PROGBITS && image.names[index] == b".interp")
}

/// Whether a section is one that the loader finds through a header, and code has no use for.
pub fn can_move(image: &Image, index: usize) -> bool {
    let header = &image.headers()[index];
    let kinds = [
        elf::SHT_HASH,
        elf::SHT_GNU_HASH,
        elf::SHT_STRTAB,
        elf::SHT_DYNSYM,
        elf::SHT_GNU_VERSYM,
        elf::SHT_GNU_VERDEF,
        elf::SHT_GNU_VERNEED,
    ];
    let is_table = || {
        let dynamic = image.dynamic().unwrap_or_default();
        kinds.iter().any(|kind| kind.0 == header.kind)
            && (dynamic.iter())
                .any(|(_, tag, value)| TABLE_TAGS.contains(tag) && *value == header.address)
    };
    header.is_loaded() && (is_note_or_interpreter(image, index) || is_table())
}
