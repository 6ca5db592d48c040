//! Shortens an object. It has no addresses yet, so a section can simply change its size.

use super::image::{Image, SECTIONS_AT};
use super::symbols::Changes;
use crate::host::draft::Draft;
use crate::host::group::Group;
use crate::host::slot::{AMONG_OTHER_DATA, Stop};

pub fn shorten<'data>(image: &Image<'data>, groups: &[Group<'data>]) -> Result<Draft<'data>, Stop> {
    let mut draft = Draft::new(image.elf.data);
    let mut headers = image.headers().to_vec();
    let mut sections = Vec::new();
    for group in groups {
        let Some(index) = group.section.filter(|_| group.is_changed()) else {
            draft.keep(group, AMONG_OTHER_DATA)?;
            continue;
        };
        if holds_array(image, index)? {
            draft.keep(
                group,
                "the GPU code is an array, whose size the program may know",
            )?;
            continue;
        }
        let packed = group.pack()?;
        let end = image.padding_end(group.range.end);
        let alignment = image.alignment_from(group.range.end);
        let padding = (end - group.range.start).wrapping_sub(packed.plan.len()) % alignment;
        draft.place(group, &packed, end, packed.plan.len() + padding);
        headers[index].size = packed.plan.len();
        sections.push((index, packed));
    }

    let changes = Changes {
        packed: (sections.iter().map(|(index, packed)| (*index, packed))).collect(),
        ..Changes::default()
    };
    let splices = &mut draft.splices;
    for (index, bytes) in changes.apply(image, splices)? {
        splices.put(headers[index].offset, bytes);
    }
    for header in &mut headers[1..] {
        header.offset = splices.offset(header.offset);
    }
    let table = image.elf.table.start as u64;
    splices.put(table, image.elf.section_table(&headers));
    splices.put(SECTIONS_AT, splices.offset(table).to_le_bytes());
    Ok(draft)
}

/// Whether the section has a variable of known size, in an object that registers no GPU code.
fn holds_array(image: &Image, section: usize) -> Result<bool, Stop> {
    let is_loaded = image.headers()[section].is_loaded();
    if !is_loaded || (0..image.headers().len()).any(|index| image.holds_wrappers(index)) {
        return Ok(false);
    }
    let mut symbols = image.symbol_tables()?.into_iter().flat_map(|table| table.1);
    Ok(symbols.any(|symbol| symbol.section == Some(section) && symbol.size > 0))
}
