//! Shortens a library or a program. The host's code and data keep their addresses.

use std::collections::BTreeMap;

use object::elf;

use super::cut::{Cut, make_room};
use super::image::{
    Image, NAMES_INDEX_AT, PT_LOAD, PT_PHDR, SECTIONS_AT, SEGMENT_COUNT_AT, SEGMENT_LEN,
    SEGMENTS_AT, Segment, UNUSUAL,
};
use super::references::References;
use super::room::{Block, Room};
use super::symbols::Changes;
use super::tables::{ADDEND_AT, SHT_RELA, TABLE_TAGS};
use super::{Header, SHF_EXECINSTR, SHT_NOBITS};
use crate::Plan;
use crate::host::draft::Draft;
use crate::host::group::Group;
use crate::host::slot::{AMONG_OTHER_DATA, Layout, PINNED, Stop};
use crate::splice::Splices;

pub fn shorten<'data>(
    image: &Image<'data>,
    groups: &mut [Group<'data>],
    layout: Layout,
) -> Result<Draft<'data>, Stop> {
    let references = References::find(image, groups, layout)?;
    let mut cuts = Vec::new();
    for group in groups.iter() {
        let section = (group.section).filter(|_| group.is_changed() && !group.is_measured());
        cuts.push((section.map(|index| Cut::new(image, group, index))).transpose()?);
    }
    let mut all: Vec<_> = cuts.iter_mut().flatten().collect();
    let room = make_room(image, &mut all, &references.notes);

    let mut draft = Draft::new(image.elf.data);
    for (group, cut) in groups.iter().zip(&mut cuts) {
        let Some(cut) = cut else {
            let is_measured = group.is_measured();
            draft.keep(
                group,
                if is_measured {
                    PINNED
                } else {
                    AMONG_OTHER_DATA
                },
            )?;
            continue;
        };
        let (end, len) = cut.extent(image);
        if !cut.grows {
            draft.leave(len.saturating_sub(cut.packed.plan.len()), cut.obstacle);
        }
        draft.leave(cut.packed.held, PINNED);
        if !cut.resizes() {
            cut.packed.fill(len)?;
        }
        draft.place(group, &cut.packed, end, len);
    }

    let cuts: Vec<_> = cuts.iter().flatten().collect();
    let changes = changes(image, &cuts, &room);
    let splices = &mut draft.splices;
    follow_wrappers(image, &references, &changes, splices)?;
    let mut tables = changes.apply(image, splices)?;
    for (at, tag, value) in image.dynamic()? {
        let holds = |block: &&Block| value.wrapping_sub(block.address) < block.len();
        if let Some(block) = room
            .blocks()
            .find(holds)
            .filter(|_| TABLE_TAGS.contains(&tag))
        {
            splices.put(at + 8, block.follow(value).to_le_bytes());
        }
    }
    let segments = segments(image, &cuts, &room, splices)?;
    let headers = headers(image, &changes, &segments, splices)?;

    let mut front = Plan::of(Vec::from_iter(segments.iter().flat_map(|s| s.to_bytes())));
    for block in &room.slid {
        let offset = block.range.start + (block.new_address - block.address);
        front.pad_to(offset - image.segment_table.start);
        front.append(contents(image, block, &mut tables));
    }
    front.pad_to(room.end.saturating_sub(image.segment_table.start));
    splices.overwrite(image.segment_table.start, front);
    if let Some(cut) = cuts.iter().find(|cut| cut.holds_evicted) {
        let (header, tail) = (&image.headers()[cut.section], cut.tail.ok_or(UNUSUAL)?);
        let start = header.offset + (tail - header.address);
        let mut evicted = Plan::new();
        for block in &room.evicted {
            evicted.pad_to(block.new_address - tail);
            evicted.append(contents(image, block, &mut tables));
        }
        evicted.pad_to(cut.end - start);
        splices.overwrite(start, evicted);
    }
    for (index, bytes) in tables {
        splices.put(image.headers()[index].offset, bytes);
    }

    let section_table = image.elf.table.start as u64;
    splices.put(section_table, image.elf.section_table(&headers));
    splices.put(SECTIONS_AT, splices.offset(section_table).to_le_bytes());
    let segment_table = splices.offset(image.segment_table.start);
    splices.put(SEGMENTS_AT, segment_table.to_le_bytes());
    splices.put(SEGMENT_COUNT_AT, (segments.len() as u16).to_le_bytes());
    if !changes.indices.is_empty() {
        let index = changes.index(image.elf.names_index) as u16;
        splices.put(NAMES_INDEX_AT, index.to_le_bytes());
    }
    Ok(draft)
}

fn changes<'a, 'data>(image: &Image, cuts: &[&'a Cut<'data>], room: &Room) -> Changes<'a, 'data> {
    let headers = image.headers();
    let mut changes = Changes::default();
    for block in room.blocks() {
        let moved = |&index: &usize| (index, block.follow(headers[index].address));
        changes.addresses.extend(block.sections.iter().map(moved));
    }
    for cut in cuts {
        changes.packed.insert(cut.section, &cut.packed);
        let Header { address, size, .. } = headers[cut.section];
        if cut.resizes() && cut.tail.is_none() && headers[cut.section].is_loaded() {
            // An empty section that ended the segment must still be part of it.
            let is_next_segment = image.load_at(address + size, 1).is_some();
            for (index, header) in headers.iter().enumerate().filter(|_| !is_next_segment) {
                if header.is_loaded() && header.size == 0 && header.address == address + size {
                    (changes.addresses).insert(index, address + cut.packed.plan.len());
                }
            }
        }
        // patchelf takes the order of the headers for the order in the file.
        if cut.holds_evicted && !room.evicted.is_empty() {
            let is_evicted = |index| room.evicted.iter().any(|b| b.sections.contains(&index));
            let mut order: Vec<_> = (0..headers.len()).collect();
            order.sort_by_key(|&index| match is_evicted(index) {
                true => (cut.section, headers[index].offset),
                false => (index, 0),
            });
            changes.indices = vec![0; order.len()];
            for (new, old) in order.into_iter().enumerate() {
                changes.indices[old] = new;
            }
        }
    }
    changes
}

fn follow_wrappers(
    image: &Image,
    references: &References,
    changes: &Changes,
    splices: &mut Splices,
) -> Result<(), Stop> {
    for (section, pointer) in &references.wrappers {
        let base = image.base(*section);
        let target = match changes.packed.get(section) {
            Some(packed) => base + packed.follow(pointer.target - base).ok_or(UNUSUAL)?,
            None => pointer.target,
        };
        if let Some(relocation) = pointer.relocation {
            let value = match pointer.symbol {
                Some(symbol) => changes.follow(image, symbol, false)?.value,
                None => 0,
            };
            let addend = target.wrapping_sub(value);
            splices.put(relocation.offset + ADDEND_AT, addend.to_le_bytes());
        }
        let place = image.offset_of(pointer.place, 8).ok_or(UNUSUAL)?;
        if pointer.symbol.is_none() || image.word(place) == pointer.target {
            splices.put(place, target.to_le_bytes());
        }
    }
    Ok(())
}

/// The bytes of a block, with the new form of a symbol table that is in it.
fn contents<'data>(
    image: &Image<'data>,
    block: &Block,
    tables: &mut BTreeMap<usize, Vec<u8>>,
) -> Plan<'data> {
    let mut bytes = image.bytes(block.range.clone()).to_vec();
    for index in &block.sections {
        if let Some(table) = tables.remove(index) {
            let at = (image.headers()[*index].offset - block.range.start) as usize;
            bytes[at..][..table.len()].copy_from_slice(&table);
        }
    }
    Plan::of(bytes)
}

fn segments(
    image: &Image,
    cuts: &[&Cut],
    room: &Room,
    splices: &Splices,
) -> Result<Vec<Segment>, Stop> {
    let mut segments = Vec::new();
    for mut segment in image.segments.iter().copied() {
        for cut in cuts.iter().filter(|cut| cut.resizes()) {
            let header = &image.headers()[cut.section];
            if !segment.overlaps(&header.range()) {
                continue;
            }
            let size = header.address + cut.packed.plan.len() - segment.address;
            let head = Segment {
                file_size: size,
                memory_size: size,
                ..segment
            };
            let Some(tail) = cut.tail else {
                segment = head;
                break;
            };
            segments.push(without_needless_execution(image, head));
            let distance = tail - segment.address;
            segment.offset += distance;
            segment.address = tail;
            segment.physical = segment.physical.wrapping_add(distance);
            segment.file_size -= distance;
            segment.memory_size -= distance;
            segment = without_needless_execution(image, segment);
        }
        segments.push(segment);
    }

    let table_len = segments.len() as u64 * SEGMENT_LEN;
    let has_grown = segments.len() > image.segments.len();
    let old = segments.clone();
    for segment in &mut segments {
        segment.offset = splices.offset(segment.offset);
        if segment.kind == PT_PHDR && has_grown {
            (segment.file_size, segment.memory_size) = (table_len, table_len);
        }
    }
    for (index, old) in old.iter().enumerate() {
        if let Some(block) = room.block_around(&old.range())
            && old.file_size > 0
            && ![PT_LOAD, PT_PHDR].contains(&old.kind)
        {
            let address = block.new_address + (old.offset - block.range.start);
            segments[index].offset = offset_of(&segments, address).ok_or(UNUSUAL)?;
            segments[index].address = address;
            segments[index].physical = block.follow(old.physical);
        }
    }
    Ok(segments)
}

/// Some linkers put constants into the code's segment. A part of it with no code is only data.
fn without_needless_execution(image: &Image, mut part: Segment) -> Segment {
    let is_code = |header: &Header| header.flags & SHF_EXECINSTR != 0;
    if !(image.headers().iter()).any(|header| is_code(header) && part.overlaps(&header.range())) {
        part.flags &= !elf::PF_X.0;
    }
    part
}

fn offset_of(segments: &[Segment], address: u64) -> Option<u64> {
    let load = (segments.iter()).rfind(|s| s.kind == PT_LOAD && s.address <= address)?;
    Some(load.offset + (address - load.address))
}

fn headers(
    image: &Image,
    changes: &Changes,
    segments: &[Segment],
    splices: &Splices,
) -> Result<Vec<Header>, Stop> {
    let mut headers = image.headers().to_vec();
    for (index, mut header) in image.headers().iter().copied().enumerate().skip(1) {
        header.offset = splices.offset(header.offset);
        if let Some(packed) = changes.packed.get(&index) {
            header.size = packed.plan.len();
        } else if let Some(&address) = changes.addresses.get(&index) {
            header.address = address;
            if header.kind != SHT_NOBITS {
                header.offset = offset_of(segments, address).ok_or(UNUSUAL)?;
            }
        }
        header.link = changes.index(header.link as usize) as u32;
        if header.kind == SHT_RELA || header.flags & elf::SHF_INFO_LINK.0 != 0 {
            header.info = changes.index(header.info as usize) as u32;
        }
        headers[changes.index(index)] = header;
    }
    Ok(headers)
}
