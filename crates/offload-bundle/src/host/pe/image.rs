//! A 64-bit PE file whose sections lie in order, as its loader sees it.

use std::ops::Range;

use byteorder::{ByteOrder, LE};

use crate::host::code::Machine;
use crate::host::slot::{Obstacle, overlap};

pub const UNUSUAL: Obstacle = "the file's PE headers are unusual or contradict each other";
/// Fields that count from the PE signature.
const SYMBOLS_AT: u64 = 12;
const OPTIONAL_HEADER_AT: u64 = 24;
pub const DATA_SIZE_AT: u64 = 32;
pub const CHECKSUM_AT: u64 = 88;
const DIRECTORIES_AT: u64 = 136;
/// Fields of a section header.
pub const RAW_SIZE_AT: u64 = 16;
pub const RAW_OFFSET_AT: u64 = 20;
const SECTION_LEN: u64 = 40;
pub const SYMBOL_LEN: u64 = 18;
const DEBUG_ENTRY_LEN: usize = 28;
/// Indices of data directories.
const EXPORTS: usize = 0;
const BASE_RELOCATIONS: usize = 5;
const DEBUG: usize = 6;
/// The loader's own limit.
const MAX_SECTIONS: u64 = 96;

pub struct Section<'data> {
    pub name: &'data [u8],
    /// Where the section's header is in the file.
    pub header: u64,
    /// Relative to the image base, as all addresses here are.
    pub address: u64,
    pub memory_size: u64,
    pub raw: Range<u64>,
    pub flags: u64,
}

impl Section<'_> {
    /// The part of the raw data that is not padding.
    pub fn contents(&self) -> Range<u64> {
        self.raw.start..self.raw.end.min(self.raw.start + self.memory_size)
    }
}

/// An address that the loader adjusts.
pub struct Pointer {
    /// Where it is in the file.
    pub offset: u64,
    pub place: u64,
    pub target: u64,
    pub is_wrapper: bool,
}

pub struct Image<'data> {
    pub data: &'data [u8],
    /// The offset of the PE signature.
    pub start: u64,
    pub machine: Machine,
    pub base: u64,
    pub file_alignment: u64,
    pub headers_len: u64,
    pub sections: Vec<Section<'data>>,
    pub directories: Vec<Range<u64>>,
}

fn number(data: &[u8], at: u64, width: usize) -> Result<u64, Obstacle> {
    let bytes = crate::bytes::slice(data, "", at, width as u64).map_err(|_| UNUSUAL)?;
    Ok(LE::read_uint(bytes, width))
}

impl<'data> Image<'data> {
    pub fn parse(data: &'data [u8]) -> Result<Self, Obstacle> {
        let start = number(data, 0x3c, 4)?;
        let field = |at, width| number(data, start + at, width);
        let machine = match (field(4, 2)?, field(OPTIONAL_HEADER_AT, 2)?) {
            (0x8664, 0x20b) => Machine::X86_64,
            (0xaa64, 0x20b) => Machine::Aarch64,
            _ => return Err("only files for x86-64 and aarch64 are shortened"),
        };
        let (count, table) = (field(6, 2)?, OPTIONAL_HEADER_AT + field(20, 2)?);
        let named = super::sections(data).map_err(|_| UNUSUAL)?;
        let mut sections = Vec::new();
        for at in (0..count.min(MAX_SECTIONS)).map(|index| table + index * SECTION_LEN) {
            let (size, offset) = (field(at + RAW_SIZE_AT, 4)?, field(at + RAW_OFFSET_AT, 4)?);
            sections.push(Section {
                flags: field(at + 36, 4)?,
                name: named.get(sections.len()).ok_or(UNUSUAL)?.name,
                header: start + at,
                memory_size: field(at + 8, 4)?,
                address: field(at + 12, 4)?,
                raw: if size == 0 {
                    0..0
                } else {
                    offset..offset + size
                },
            });
        }
        let mut directories = Vec::new();
        for index in 0..field(DIRECTORIES_AT - 4, 4)?.min(16) {
            let address = field(DIRECTORIES_AT + 8 * index, 4)?;
            directories.push(address..address + field(DIRECTORIES_AT + 8 * index + 4, 4)?);
        }
        let image = Image {
            data,
            start,
            machine,
            base: field(48, 8)?,
            file_alignment: field(60, 4)?,
            headers_len: field(84, 4)?,
            sections,
            directories,
        };
        let is_placed = |section: &Section| {
            (section.raw.start | section.raw.end).is_multiple_of(image.file_alignment)
                && section.raw.end <= data.len() as u64
        };
        let ranges = image.sections.iter().map(|section| section.raw.clone());
        // With sections closer than a page, the loader maps the file as it is.
        let is_sound = field(56, 4)? >= 4096
            && count <= MAX_SECTIONS
            && table >= DIRECTORIES_AT + 8 * image.directories.len() as u64
            && start >= 0x40
            && (start + table + count * SECTION_LEN..=data.len() as u64)
                .contains(&image.headers_len)
            && image.file_alignment.is_power_of_two()
            && image.file_alignment <= 1 << 16
            && image.sections.iter().all(is_placed)
            && (image.sections.windows(2)).all(|s| s[0].address + s[0].memory_size <= s[1].address)
            && !overlap(ranges.chain(std::iter::once(0..image.headers_len)));
        is_sound.then_some(image).ok_or(UNUSUAL)
    }

    pub fn number(&self, at: u64, width: usize) -> Result<u64, Obstacle> {
        number(self.data, at, width)
    }

    pub fn bytes(&self, range: Range<u64>) -> &'data [u8] {
        &self.data[range.start as usize..range.end as usize]
    }

    /// The section and the file offset that the loader gets `size` bytes at `address` from.
    pub fn locate(&self, address: u64, size: u64) -> Option<(usize, u64)> {
        let index = self.sections.iter().rposition(|s| s.address <= address)?;
        let section = &self.sections[index];
        let offset = section.raw.start.checked_add(address - section.address)?;
        (offset.checked_add(size)? <= section.contents().end).then_some((index, offset))
    }

    fn table(&self, addresses: Option<&Range<u64>>) -> Result<Range<u64>, Obstacle> {
        let Some(addresses) = addresses.filter(|range| !range.is_empty()) else {
            return Ok(0..0);
        };
        let size = addresses.end - addresses.start;
        let (_, offset) = self.locate(addresses.start, size).ok_or(UNUSUAL)?;
        Ok(offset..offset + size)
    }

    /// The file ranges of the tables that are read here.
    pub fn tables(&self) -> Result<[Range<u64>; 4], Obstacle> {
        let directory = |index| self.table(self.directories.get(index));
        let (exports, relocations) = (directory(EXPORTS)?, directory(BASE_RELOCATIONS)?);
        let header = exports.start..exports.end.min(exports.start + 40);
        Ok([header, self.export_table()?, relocations, directory(DEBUG)?])
    }

    pub fn pointers(&self) -> Result<Vec<Pointer>, Obstacle> {
        const DIR64: u16 = 10;
        let mut blocks = self.bytes(self.table(self.directories.get(BASE_RELOCATIONS))?);
        let mut pointers = Vec::new();
        while !blocks.is_empty() {
            let (page, len) = (number(blocks, 0, 4)?, number(blocks, 4, 4)? as usize);
            for entry in (blocks.get(8..len).ok_or(UNUSUAL)?.chunks_exact(2)).map(LE::read_u16) {
                match entry >> 12 {
                    0 => continue,
                    DIR64 => {}
                    _ => return Err("the file has relocations of a kind that is not rewritten"),
                }
                let place = page + u64::from(entry & 0xfff);
                let (index, offset) = self.locate(place, 8).ok_or(UNUSUAL)?;
                let section = &self.sections[index];
                pointers.push(Pointer {
                    offset,
                    place,
                    target: self.number(offset, 8)?.wrapping_sub(self.base),
                    is_wrapper: (section.name.starts_with(b".hipFatB")
                        || section.name.starts_with(b".nvFatBi"))
                        && offset >= section.raw.start + 8
                        && crate::host::is_wrapper(self.bytes(offset - 8..offset + 8)),
                });
            }
            blocks = &blocks[len..];
        }
        Ok(pointers)
    }

    fn export_table(&self) -> Result<Range<u64>, Obstacle> {
        let directory = self.bytes(self.table(self.directories.get(EXPORTS))?);
        if directory.is_empty() {
            return Ok(0..0);
        }
        let (count, address) = (number(directory, 20, 4)?, number(directory, 28, 4)?);
        self.table(Some(&(address..address + 4 * count)))
    }

    pub fn exports(&self) -> Result<impl Iterator<Item = u64>, Obstacle> {
        let table = self.bytes(self.export_table()?);
        Ok(table.chunks_exact(4).map(|word| LE::read_u32(word).into()))
    }

    /// The file range of the symbols that MinGW's linker leaves in, and the end of their names.
    pub fn symbols(&self) -> Result<(Range<u64>, u64), Obstacle> {
        let start = self.number(self.start + SYMBOLS_AT, 4)?;
        if start == 0 {
            return Ok((0..0, 0));
        }
        let end = start + self.number(self.start + SYMBOLS_AT + 4, 4)? * SYMBOL_LEN;
        // The length of the names counts its own four bytes, which are there even if it says 0.
        Ok((start..end, end + self.number(end, 4)?.max(4)))
    }

    /// The place of each file offset other than those of sections, with the range it leads to.
    pub fn file_pointers(&self) -> Result<Vec<(u64, Range<u64>)>, Obstacle> {
        let (symbols, end) = self.symbols()?;
        let mut pointers = vec![(self.start + SYMBOLS_AT, symbols.start..end)];
        let debug = self.table(self.directories.get(DEBUG))?;
        let count = self.bytes(debug.clone()).len() / DEBUG_ENTRY_LEN;
        for entry in debug.step_by(DEBUG_ENTRY_LEN).take(count) {
            let (size, offset) = (self.number(entry + 16, 4)?, self.number(entry + 24, 4)?);
            pointers.push((entry + 24, offset..offset + size));
        }
        pointers.retain(|(_, range)| range.start != 0);
        let is_in_file = (pointers.iter()).all(|(_, range)| range.end <= self.data.len() as u64);
        is_in_file.then_some(pointers).ok_or(UNUSUAL)
    }
}
