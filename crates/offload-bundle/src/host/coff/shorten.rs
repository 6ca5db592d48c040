//! Shortens a COFF object. A relocation's addend is stored at the place that it changes.

use std::collections::BTreeMap;
use std::ops::Range;

use byteorder::{ByteOrder, LE};

use super::{CONTENTS, Coff, LINE_NUMBERS, RELOCATIONS, SIZE, Symbol, VALUE, field, set_field};
use crate::Error;
use crate::host::draft::Draft;
use crate::host::group::{Group, Packed, points_inside};
use crate::host::slot::{AMONG_OTHER_DATA, Obstacle, Stop, overlap};

pub const UNUSUAL: Obstacle = "the object's COFF headers are unusual or contradict each other";
const RELOCATION_LEN: usize = 10;

/// A relocation against a symbol in a section of containers.
pub struct Reference {
    /// Where the addend is in the file.
    pub addend: Range<u64>,
    pub symbol: Symbol,
    pub section: usize,
    /// The offset in that section.
    pub target: u64,
}

impl Coff<'_> {
    /// The file ranges of a section's contents, relocations and line numbers.
    pub(super) fn ranges(&self, index: usize) -> Result<[Range<u64>; 3], Obstacle> {
        let header = &self.headers[index];
        let ranges =
            (self.parts(header).map_err(|_| UNUSUAL)?).map(|(pointer, size)| {
                match field(header, pointer) {
                    start if start == 0 || size == 0 => 0..0,
                    start => start..start + size,
                }
            });
        let is_in_file = (ranges.iter()).all(|range| range.end <= self.data.len() as u64);
        is_in_file.then_some(ranges).ok_or(UNUSUAL)
    }

    pub(super) fn references(
        &self,
        holds_containers: impl Fn(usize) -> bool,
    ) -> Result<Vec<Reference>, Obstacle> {
        let machine = LE::read_u16(&self.data[if self.variant.index_len == 2 { 0 } else { 6 }..]);
        let symbols: BTreeMap<_, _> = (self.symbols())
            .filter_map(|symbol| Some((symbol.index, (symbol, symbol.section?))))
            .filter(|(_, (_, section))| holds_containers(*section))
            .collect();
        let mut references = Vec::new();
        for index in 0..self.headers.len() {
            let [contents, table, _] = self.ranges(index)?;
            let table = &self.data[table.start as usize..table.end as usize];
            for record in table.chunks_exact(RELOCATION_LEN) {
                let Some(&(symbol, section)) = symbols.get(&(field(record, 4) as usize)) else {
                    continue;
                };
                let width = match (machine, LE::read_u16(&record[8..])) {
                    // No change, and a section's number.
                    (_, 0) | (0x8664, 0xa) | (0xaa64, 0xd) => continue,
                    // Addresses, and offsets from the image, the next instruction or the section.
                    (0x8664, 1) | (0xaa64, 0xe) => 8,
                    (0x8664, 2..=4 | 0xb) | (0xaa64, 1 | 2 | 8) => 4,
                    _ => return Err("the object has relocations of a kind that is not rewritten"),
                };
                let start = contents.start + field(record, 0);
                if start + width > contents.end || field(&self.headers[index], 12) != 0 {
                    return Err(UNUSUAL);
                }
                let addend = LE::read_int(&self.data[start as usize..], width as usize);
                references.push(Reference {
                    addend: start..start + width,
                    symbol,
                    section,
                    target: symbol.value.wrapping_add_signed(addend),
                });
            }
        }
        Ok(references)
    }
}

pub fn shorten<'data>(data: &'data [u8], groups: &[Group<'data>]) -> Result<Draft<'data>, Stop> {
    let coff = Coff::parse(data)?;
    let [front, symbol_table] = coff.tables().map(|r| r.start as u64..r.end as u64);
    let mut parts = vec![front.clone(), symbol_table.clone()];
    let mut contents = Vec::new();
    for index in 0..coff.headers.len() {
        let ranges = coff.ranges(index)?;
        contents.push(ranges[0].clone());
        parts.extend(ranges);
    }
    let is_in_section = |group: &Group| {
        let holds = |r: &Range<u64>| r.start <= group.range.start && group.range.end <= r.end;
        group.section.is_some() || contents.iter().any(holds)
    };
    if overlap(parts) || !groups.iter().all(is_in_section) {
        return Err(UNUSUAL.into());
    }

    let mut draft = Draft::new(data);
    let mut sections = BTreeMap::<usize, Packed>::new();
    for group in groups {
        let Some(index) = group.section else {
            draft.keep(group, AMONG_OTHER_DATA)?;
            continue;
        };
        if !coff.ranges(index)?[1].is_empty() {
            let problem = "a relocation changes bytes of the GPU code";
            return Err(Error::Unsupported(problem.into()).into());
        }
        let packed = match group.is_changed() {
            true => group.pack()?,
            false => group.keep()?,
        };
        draft.place(group, &packed, group.range.end, packed.plan.len());
        sections.insert(index, packed);
    }

    let splices = &mut draft.splices;
    let new_value = |symbol: &Symbol, section: usize| match symbol.is_section {
        true => Ok(0),
        false => sections[&section].follow_symbol(symbol.value, symbol.is_external),
    };
    for reference in coff.references(|index| sections.contains_key(&index))? {
        let target = sections[&reference.section].follow(reference.target);
        let value = new_value(&reference.symbol, reference.section)?;
        let addend = target.ok_or_else(points_inside)?.wrapping_sub(value);
        let Range { start, end } = reference.addend;
        splices.put(start, &addend.to_le_bytes()[..(end - start) as usize]);
    }
    let mut symbols = coff.symbols.to_vec();
    for symbol in coff.symbols() {
        if let Some(section) = symbol.section.filter(|index| sections.contains_key(index)) {
            let record = &mut symbols[symbol.index * coff.variant.symbol_len..];
            set_field(record, VALUE, new_value(&symbol, section)?)?;
        }
    }
    let mut headers = coff.headers.to_vec();
    for header in &mut headers {
        for pointer in [CONTENTS, RELOCATIONS, LINE_NUMBERS] {
            let offset = splices.offset(field(header, pointer));
            set_field(header, pointer, offset)?;
        }
    }
    for (index, packed) in &sections {
        set_field(&mut headers[*index], SIZE, packed.plan.len())?;
        coff.set_section_len(&mut symbols, *index, packed.plan.len())?;
    }
    let mut front = [&data[..coff.variant.header_len], headers.as_flattened()].concat();
    let symbols_at = splices.offset(symbol_table.start);
    set_field(&mut front, coff.variant.symbols_at, symbols_at)?;
    splices.put(0, front);
    splices.put(symbol_table.start, symbols);
    Ok(draft)
}
