//! Symbols, relocations and the dynamic section of an [`Image`].

use byteorder::{ByteOrder, LE};
use object::elf;

use super::image::{Image, PT_DYNAMIC, UNUSUAL};
use super::{Header, SHF_EXECINSTR, SHN_LORESERVE};
use crate::host::code::Machine;
use crate::host::is_wrapper;
use crate::host::slot::Obstacle;

pub const SHT_RELA: u32 = elf::SHT_RELA.0;
pub const SHT_DYNSYM: u32 = elf::SHT_DYNSYM.0;
pub const SHT_DYNAMIC: u32 = elf::SHT_DYNAMIC.0;
pub const SHT_SYMTAB_SHNDX: u32 = elf::SHT_SYMTAB_SHNDX.0;
/// The length of a symbol, and of a relocation.
pub const RECORD_LEN: usize = 24;
/// The place of a relocation's addend.
pub const ADDEND_AT: u64 = 16;

const DT_PLTRELSZ: u64 = 2;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_RELRSZ: u64 = 35;
const DT_RELR: u64 = 36;
/// The tags that give the address of a table that nothing else refers to: the two hash tables,
/// the strings, the symbols, and the three of symbol versions.
pub const TABLE_TAGS: [u64; 7] = [4, 0x6fff_fef5, 5, 6, 0x6fff_fff0, 0x6fff_fffc, 0x6fff_fffe];
/// `SHT_REL`, `SHT_CREL` and Android's three packed forms.
const OTHER_RELOCATIONS: [u32; 5] = [9, 0x4000_0014, 0x6000_0001, 0x6000_0002, 0x6fff_ff00];

#[derive(Clone, Copy)]
pub struct Symbol {
    /// `None` if the symbol is undefined, absolute or common.
    pub section: Option<usize>,
    pub value: u64,
    pub size: u64,
    info: u8,
}

impl Symbol {
    pub fn is_local(&self) -> bool {
        self.info >> 4 == 0
    }

    pub fn is_section(&self) -> bool {
        self.info & 15 == 3
    }

    /// The value of a thread-local symbol is no address.
    pub fn address(&self) -> Option<u64> {
        (self.section.is_some() && self.info & 15 != 6).then_some(self.value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Relocation {
    /// Where the record is in the file.
    pub offset: u64,
    pub place: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: u64,
}

/// An address that is in memory once the file is loaded.
pub struct Pointer {
    pub place: u64,
    pub target: u64,
    /// `None` if the value is stored in place.
    pub relocation: Option<Relocation>,
    pub symbol: Option<Symbol>,
    pub is_wrapper: bool,
}

impl Header {
    pub(super) fn is_symbol_table(&self) -> bool {
        self.kind == elf::SHT_SYMTAB.0 || self.kind == SHT_DYNSYM
    }
}

impl Image<'_> {
    pub fn symbols(&self, table: usize) -> Vec<Symbol> {
        let Some(header) = self.headers().get(table).filter(|h| h.is_symbol_table()) else {
            return Vec::new();
        };
        let large_indices = (self.headers().iter())
            .find(|other| other.kind == SHT_SYMTAB_SHNDX && other.link as usize == table)
            .map_or(&[][..], |other| self.bytes(other.range()));
        let records = self.bytes(header.range()).chunks_exact(RECORD_LEN);
        let symbols = records.enumerate().map(|(index, record)| {
            let section = match usize::from(LE::read_u16(&record[6..])) {
                0xffff => (large_indices.get(4 * index..4 * index + 4))
                    .map(|bytes| LE::read_u32(bytes) as usize),
                SHN_LORESERVE.. => None,
                section => Some(section),
            };
            Symbol {
                section: section.filter(|section| *section != 0),
                value: LE::read_u64(&record[8..]),
                size: LE::read_u64(&record[16..]),
                info: record[4],
            }
        });
        symbols.collect()
    }

    /// The index and the symbols of each symbol table, of which there are two at most.
    pub fn symbol_tables(&self) -> Result<Vec<(usize, Vec<Symbol>)>, Obstacle> {
        let headers = self.headers();
        if headers.iter().any(|h| OTHER_RELOCATIONS.contains(&h.kind)) {
            return Err("the file has relocations of a kind that is not rewritten");
        }
        let tables = (0..headers.len()).filter(|&index| headers[index].is_symbol_table());
        if tables.clone().count() > 2 {
            return Err(UNUSUAL);
        }
        Ok(tables.map(|index| (index, self.symbols(index))).collect())
    }

    pub fn relocations(&self, range: std::ops::Range<u64>) -> impl Iterator<Item = Relocation> {
        let records = self.bytes(range.clone()).chunks_exact(RECORD_LEN);
        (records.zip(range.step_by(RECORD_LEN))).map(|(record, offset)| Relocation {
            offset,
            place: LE::read_u64(record),
            kind: LE::read_u32(&record[8..]),
            symbol: LE::read_u32(&record[12..]) as usize,
            addend: LE::read_u64(&record[16..]),
        })
    }

    /// Whether a section's relocations are for a linker, as opposed to the loader.
    pub fn is_for_linker(&self, header: &Header) -> bool {
        header.kind == SHT_RELA && (self.is_relocatable || !header.is_loaded())
    }

    /// The section offset or address that a linker's relocation leads to.
    pub fn target(&self, table: &Header, relocation: &Relocation, symbol: &Symbol) -> u64 {
        // PC32, PLT32 and the forms of GOTPCREL count from the end of the instruction.
        let counts_from_end = self.machine == Machine::X86_64
            && matches!(relocation.kind, 2 | 4 | 9 | 41 | 42)
            && (self.headers().get(table.info as usize))
                .is_some_and(|section| section.flags & SHF_EXECINSTR != 0);
        let target = symbol.value.wrapping_add(relocation.addend);
        target.wrapping_add(if counts_from_end { 4 } else { 0 })
    }

    /// The file offset, tag and value of each entry of the dynamic section.
    pub fn dynamic(&self) -> Result<Vec<(u64, u64, u64)>, Obstacle> {
        let Some(segment) = self.segments.iter().find(|s| s.kind == PT_DYNAMIC) else {
            return Ok(Vec::new());
        };
        let range = self.table_at(segment.address, SHT_DYNAMIC)?.1.range();
        let entries = self.bytes(range.clone()).chunks_exact(16);
        Ok((entries.zip(range.step_by(16)))
            .map(|(entry, at)| (at, LE::read_u64(entry), LE::read_u64(&entry[8..])))
            .take_while(|(_, tag, _)| *tag != 0)
            .collect())
    }

    /// The section of this kind that starts at `address`.
    fn table_at(&self, address: u64, kind: u32) -> Result<(usize, &Header), Obstacle> {
        let index = (self.offset_of(address, 1)).and_then(|offset| self.section_at(offset));
        (index.map(|index| (index, &self.headers()[index])))
            .filter(|(_, h)| h.kind == kind && h.address == address && h.is_loaded())
            .ok_or(UNUSUAL)
    }

    /// The file range of the sections of this kind that the loader finds at `address`.
    fn records_at(
        &self,
        (address, size): (u64, u64),
        kind: u32,
    ) -> Result<std::ops::Range<u64>, Obstacle> {
        let mut done = 0;
        while done < size {
            done += self.table_at(address + done, kind)?.1.size;
            if kind == SHT_RELA && !done.is_multiple_of(RECORD_LEN as u64) {
                return Err(UNUSUAL);
            }
        }
        match self.offset_of(address, size) {
            _ if size == 0 => Ok(0..0),
            Some(offset) => Ok(offset..offset + size),
            None => Err(UNUSUAL),
        }
    }

    /// Whether `place` is the pointer of a wrapper, which is what a GPU runtime is handed.
    fn is_wrapper(&self, place: u64) -> bool {
        let Some(offset) = self.offset_of(place.wrapping_sub(8), 16) else {
            return false;
        };
        self.section_at(offset).is_some_and(|index| {
            let header = &self.headers()[index];
            self.holds_wrappers(index) && is_wrapper(self.bytes(offset..header.range().end))
        })
    }

    pub fn holds_wrappers(&self, section: usize) -> bool {
        matches!(
            self.names[section],
            b".hipFatBinSegment" | b".nvFatBinSegment"
        ) && self.headers()[section].kind == super::SHT_PROGBITS
            && self.headers()[section].is_loaded()
    }

    /// Every relocation that the loader applies, as a pointer. One that leads out of the file has
    /// the target `u64::MAX`. The wrappers of a program that is not PIE are included.
    pub fn pointers(&self) -> Result<Vec<Pointer>, Obstacle> {
        let dynamic = self.dynamic()?;
        let value = |tag| (dynamic.iter().rfind(|entry| entry.1 == tag)).map_or(0, |entry| entry.2);
        let symbols = match value(DT_SYMTAB) {
            0 => Vec::new(),
            address => self.symbols(self.table_at(address, SHT_DYNSYM)?.0),
        };
        let (absolute, relative) = match self.machine {
            Machine::X86_64 => (1, 8),
            Machine::Aarch64 => (257, 1027),
        };
        let mut pointers = Vec::new();
        let main = self.records_at((value(DT_RELA), value(DT_RELASZ)), SHT_RELA)?;
        let calls = self.records_at((value(DT_JMPREL), value(DT_PLTRELSZ)), SHT_RELA)?;
        let calls = (self.relocations(calls)).filter(|call| !main.contains(&call.offset));
        for relocation in self.relocations(main.clone()).chain(calls) {
            let symbol = (symbols.get(relocation.symbol).copied())
                .filter(|symbol| relocation.kind != relative && symbol.address().is_some());
            let target = match symbol {
                Some(symbol) => symbol.value.wrapping_add(relocation.addend),
                None if relocation.kind == relative => relocation.addend,
                None => u64::MAX,
            };
            pointers.push(Pointer {
                place: relocation.place,
                target,
                relocation: Some(relocation),
                symbol,
                is_wrapper: [absolute, relative].contains(&relocation.kind)
                    && self.is_wrapper(relocation.place),
            });
        }

        let packed = self.records_at((value(DT_RELR), value(DT_RELRSZ)), elf::SHT_RELR.0)?;
        let mut places = unpack(self.bytes(packed));
        if self.is_fixed {
            let mut relocated: Vec<_> = pointers.iter().map(|pointer| pointer.place).collect();
            relocated.sort_unstable();
            for index in (0..self.names.len()).filter(|&index| self.holds_wrappers(index)) {
                let Header { address, size, .. } = self.headers()[index];
                places.extend((address..address + size).step_by(8).filter(|place| {
                    self.is_wrapper(*place) && relocated.binary_search(place).is_err()
                }));
            }
        }
        for place in places {
            pointers.push(Pointer {
                place,
                target: self.word(self.offset_of(place, 8).ok_or(UNUSUAL)?),
                relocation: None,
                symbol: None,
                is_wrapper: self.is_wrapper(place),
            });
        }
        Ok(pointers)
    }
}

/// The places of packed relocations: an even word is one, and an odd word is a bitmap of the 63
/// words that follow.
fn unpack(table: &[u8]) -> Vec<u64> {
    let (mut places, mut next) = (Vec::new(), 0u64);
    for word in table.chunks_exact(8).map(LE::read_u64) {
        if word & 1 == 0 {
            places.push(word);
            next = word.wrapping_add(8);
        } else {
            let bits = (0..63).filter(|bit| word >> (bit + 1) & 1 != 0);
            places.extend(bits.map(|bit| next.wrapping_add(8 * bit)));
            next = next.wrapping_add(8 * 63);
        }
    }
    places
}
