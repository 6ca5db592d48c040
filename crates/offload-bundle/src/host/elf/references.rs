//! Finds what refers to the containers of a linked file.

use super::image::{Image, UNUSUAL};
use super::room::is_note_or_interpreter;
use super::symbols::relocated;
use super::tables::{Pointer, SHT_DYNSYM};
use super::{SHF_EXECINSTR, SHT_PROGBITS};
use crate::Error;
use crate::host::code::{Target, scan_numbers};
use crate::host::group::Group;
use crate::host::slot::{Layout, Stop, overlap};
use crate::magic::Magic;

/// Linkers join sections of one name, so real files have three at most.
const MAX_SECTIONS: usize = 16;
/// The place of the data in a note with a name of up to four bytes, such as the build ID.
const NOTE_DATA_AT: u64 = 16;

pub struct References {
    /// The pointers that follow their container, each with the container's section.
    pub wrappers: Vec<(usize, Pointer)>,
    /// The notes whose address the program holds.
    pub notes: Vec<usize>,
}

impl References {
    /// Also tells each group which of its containers must stay.
    pub fn find(image: &Image, groups: &mut [Group], layout: Layout) -> Result<Self, Stop> {
        let headers = image.headers();
        let mut loaded = Vec::new();
        for group in groups {
            if let Some(index) = group.section.filter(|&index| headers[index].is_loaded()) {
                group.address = Some(headers[index].address);
                refuse_loaded_offload_binaries(group)?;
                loaded.push((index, group));
            }
        }
        if loaded.len() > MAX_SECTIONS {
            return Err(UNUSUAL.into());
        }
        // Only the notes at the front can be in the way of the program headers.
        let mut notes: Vec<_> = (image.by_offset.iter().copied())
            .filter(|&index| headers[index].offset >= image.segment_table.end)
            .filter(|&index| is_note_or_interpreter(image, index))
            .take(MAX_SECTIONS)
            .map(|index| (index, false))
            .collect();
        let mut add_note_use = |address: u64| {
            for (index, is_used) in &mut notes {
                let offset = address.wrapping_sub(headers[*index].address);
                *is_used |= offset == 0 || offset == NOTE_DATA_AT;
            }
        };

        let pointers = image.pointers()?;
        check_places(image, &pointers, &loaded)?;
        let mut wrappers = Vec::new();
        for pointer in pointers {
            if pointer.is_wrapper
                && let Some(section) = (loaded.iter_mut())
                    .find_map(|(index, group)| group.add_wrapper(pointer.target).then_some(*index))
            {
                wrappers.push((section, pointer));
                continue;
            }
            add_note_use(pointer.target);
            for (index, group) in &mut loaded {
                group.add_pointer(pointer.target)?;
                if let Some(symbol) = pointer.symbol.filter(|s| s.section == Some(*index)) {
                    group.add_symbol_use(symbol.value)?;
                }
            }
            if let Some(section) = pointer.symbol.and_then(|symbol| symbol.section)
                && (headers.get(section)).is_some_and(|h| h.size == 0 || h.kind != SHT_PROGBITS)
            {
                add_note_use(headers[section].address);
            }
        }
        for (table, symbols) in image.symbol_tables()? {
            for symbol in symbols.iter().filter(|_| headers[table].kind == SHT_DYNSYM) {
                for (index, group) in &mut loaded {
                    let Some(address) = symbol.address() else {
                        continue;
                    };
                    // A symbol follows only if it names the section, which editors can get wrong.
                    if symbol.section == Some(*index) {
                        group.refuse_inside(address)?;
                    } else if group.offset_of(address) != Some(group.len()) {
                        group.add_pointer(address)?;
                    }
                }
            }
        }

        let got = [&b".got.plt"[..], b".got"]
            .iter()
            .find_map(|name| image.names.iter().position(|other| other == name))
            .map_or(0, |index| headers[index].address);
        let sections: Vec<_> = loaded.iter().map(|(index, _)| *index).collect();
        let mut found = |target: Target| {
            if let Target::Address(address) | Target::Number(address) = target {
                add_note_use(address);
            }
            (loaded.iter_mut()).for_each(|(_, group)| group.add_target(target));
        };
        // What code refers to matters only if something is to move.
        for (index, header) in headers
            .iter()
            .enumerate()
            .filter(|_| layout != Layout::Kept)
        {
            if !header.is_loaded() || header.kind != SHT_PROGBITS || sections.contains(&index) {
                continue;
            }
            let bytes = image.bytes(header.range());
            let is_code = header.flags & SHF_EXECINSTR != 0;
            if is_code {
                image.machine.scan(bytes, header.address, got, &mut found);
            }
            if image.is_fixed && !image.holds_wrappers(index) {
                scan_numbers(bytes, is_code, &mut found);
            }
        }
        let used = notes.into_iter().filter(|(_, is_used)| *is_used);
        Ok(References {
            wrappers,
            notes: used.map(|(index, _)| index).collect(),
        })
    }
}

/// OpenMP's runtime is given the start and the end of each image inside such a container.
fn refuse_loaded_offload_binaries(group: &Group) -> Result<(), Error> {
    let mut changed = group.containers.iter().filter(|c| c.is_changed);
    if changed.any(|container| container.magic == Some(Magic::OffloadBinary)) {
        return Err(Error::Unsupported(
            "the host code of a linked file holds addresses inside its offload binaries".into(),
        ));
    }
    Ok(())
}

/// Checks that relocations write only to the host's own data, and to each wrapper once.
fn check_places(
    image: &Image,
    pointers: &[Pointer],
    loaded: &[(usize, &mut Group)],
) -> Result<(), Stop> {
    let mut in_wrappers = Vec::new();
    for pointer in pointers {
        let offset = image.offset_of(pointer.place, 8);
        let Some(offset) = offset.filter(|_| pointer.relocation.is_none_or(|r| r.kind != 0)) else {
            continue;
        };
        let (first, last) = (image.section_at(offset), image.section_at(offset + 7));
        let index = first.filter(|_| first == last).ok_or(UNUSUAL)?;
        if loaded.iter().any(|(section, _)| *section == index) {
            return Err(relocated().into());
        }
        if image.holds_wrappers(index) {
            in_wrappers.push(offset..offset + 8);
        } else if !image.headers()[index].holds_host_data() {
            return Err(UNUSUAL.into());
        }
    }
    match overlap(in_wrappers) {
        true => Err(UNUSUAL.into()),
        false => Ok(()),
    }
}

impl super::Header {
    /// Code and data, and the three kinds of arrays of constructors and destructors.
    fn holds_host_data(&self) -> bool {
        const X86_64_UNWIND: u32 = 0x7000_0001;
        matches!(self.kind, SHT_PROGBITS | 14..=16 | X86_64_UNWIND)
    }
}
