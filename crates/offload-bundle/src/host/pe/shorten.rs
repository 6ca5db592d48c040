//! Shortens a DLL or a program. A section keeps its size in memory, where the loader puts zeros
//! for what the file no longer holds.

use std::ops::Range;

use super::image::{DATA_SIZE_AT, Image, RAW_OFFSET_AT, RAW_SIZE_AT, SYMBOL_LEN, UNUSUAL};
use crate::host::draft::Draft;
use crate::host::group::{Group, Packed};
use crate::host::slot::{AMONG_OTHER_DATA, Layout, Obstacle, PINNED, Stop, is_zeros, overlap};
use crate::host::too_large;
use crate::splice::Splices;
use crate::{Error, Result};

const EXECUTABLE: u64 = 0x2000_0000;

pub fn shorten<'data>(
    data: &'data [u8],
    groups: &mut [Group<'data>],
    layout: Layout,
) -> Result<Draft<'data>, Stop> {
    let image = Image::parse(data)?;
    let pointers = image.pointers()?;
    let mut wrappers = Vec::new();
    let mut loaded: Vec<_> = groups.iter_mut().filter(|g| g.section.is_some()).collect();
    for group in &mut loaded {
        group.address = group.section.map(|index| image.sections[index].address);
        if pointers.iter().any(|p| group.range.contains(&p.offset)) {
            let problem = "a relocation changes bytes of the GPU code";
            return Err(Error::Unsupported(problem.into()).into());
        }
        for pointer in &pointers {
            match pointer.is_wrapper && group.add_wrapper(pointer.target) {
                true => wrappers.push((group.section, pointer)),
                false => group.add_pointer(pointer.target)?,
            }
        }
        for address in image.exports()? {
            group.add_pointer(address)?;
        }
    }
    for section in
        (image.sections.iter()).filter(|it| it.flags & EXECUTABLE != 0 && layout != Layout::Kept)
    {
        let code = image.bytes(section.contents());
        image.machine.scan(code, section.address, 0, |target| {
            loaded.iter_mut().for_each(|group| group.add_target(target));
        });
    }
    let places = pointers.iter().map(|p| p.offset..p.offset + 8);
    check_layout(&image, groups, places)?;

    let mut draft = Draft::new(data);
    let mut data_size = image.number(image.start + DATA_SIZE_AT, 4)?;
    for group in groups.iter() {
        let Some(index) = group.section.filter(|_| group.is_changed()) else {
            draft.keep(group, AMONG_OTHER_DATA)?;
            continue;
        };
        let section = &image.sections[index];
        let mut packed = group.pack()?;
        packed.fill(packed.plan.len().clamp(1, section.memory_size))?;
        let size = packed.plan.len().next_multiple_of(image.file_alignment);
        draft.place(group, &packed, section.raw.end, size);
        draft.leave(packed.held, PINNED);
        put_u32(&mut draft.splices, section.header + RAW_SIZE_AT, size)?;
        data_size = (data_size + size).saturating_sub(section.raw.end - section.raw.start);
        for (_, pointer) in wrappers.iter().filter(|wrapper| wrapper.0 == group.section) {
            let offset = packed.follow(pointer.target - section.address);
            let address = (image.base).wrapping_add(section.address + offset.ok_or(UNUSUAL)?);
            draft.splices.put(pointer.offset, address.to_le_bytes());
        }
        follow_symbols(&image, index, &packed, &mut draft.splices)?;
    }

    let splices = &mut draft.splices;
    put_u32(splices, image.start + DATA_SIZE_AT, data_size)?;
    let sections = (image.sections.iter().filter(|s| !s.raw.is_empty()))
        .map(|section| (section.header + RAW_OFFSET_AT, section.raw.clone()));
    for (at, range) in sections.chain(image.file_pointers()?) {
        put_u32(splices, at, splices.offset(range.start))?;
    }
    Ok(draft)
}

fn put_u32(splices: &mut Splices, at: u64, value: u64) -> Result<()> {
    let value = u32::try_from(value).map_err(|_| too_large())?;
    splices.put(at, value.to_le_bytes());
    Ok(())
}

/// Checks that nothing else uses the containers' bytes, and that all that will move is understood.
fn check_layout(
    image: &Image,
    groups: &[Group],
    pointers: impl Iterator<Item = Range<u64>>,
) -> Result<(), Obstacle> {
    let mut changing = Vec::new();
    for group in groups {
        let holds =
            |range: Range<u64>| range.start <= group.range.start && group.range.end <= range.end;
        let section = (image.sections.iter().find(|s| holds(s.contents()))).ok_or(UNUSUAL)?;
        if group.section.is_none() {
            changing.push(group.range.clone());
            continue;
        }
        let addresses = section.address..section.address + section.memory_size;
        if !is_zeros(image.bytes(group.range.end..section.raw.end))
            || (image.directories.iter()).any(|other| overlap([other.clone(), addresses.clone()]))
        {
            return Err(UNUSUAL);
        }
        changing.push(section.raw.clone());
    }
    let pointed_to: Vec<_> = (image.file_pointers()?.into_iter().map(|p| p.1)).collect();
    let parts = (changing.into_iter().chain(pointers).chain(image.tables()?))
        .chain(pointed_to.iter().cloned())
        .chain(std::iter::once(0..image.headers_len));
    if overlap(parts) {
        return Err(UNUSUAL);
    }
    let ends = image.sections.iter().map(|section| section.raw.end);
    let end = (ends.chain(pointed_to.iter().map(|range| range.end))).fold(0, u64::max);
    match is_zeros(image.bytes(end..image.data.len() as u64)) {
        true => Ok(()),
        false => Err("data is appended to the file, and may be found by its offset"),
    }
}

/// Only debuggers read these symbols.
fn follow_symbols(
    image: &Image,
    section: usize,
    packed: &Packed,
    splices: &mut Splices,
) -> Result<(), Stop> {
    let (Range { start: mut at, end }, _) = image.symbols()?;
    while at < end {
        if image.number(at + 12, 2)? == section as u64 + 1 {
            let value = packed.follow_symbol(image.number(at + 8, 4)?, false)?;
            put_u32(splices, at + 8, value)?;
        }
        at += SYMBOL_LEN * (1 + image.number(at + SYMBOL_LEN - 1, 1)?);
    }
    Ok(())
}
