//! The part of ELF that both vendors use, with errors that carry an offset.
//!
//! This sits on `object`'s raw header types and not on its `ElfFile`, which
//! reads the symbol and relocation tables up front.

use std::cell::Cell;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64, SectionType};
use object::read::elf::{
    FileHeader, NoteIterator, ProgramHeader as _, SectionHeader as _, Sym as _,
};

use crate::error::{Error, Result, Span};

pub(crate) type Class32 = FileHeader32<LE>;
pub(crate) type Class64 = FileHeader64<LE>;

/// 64-bit ELF, or the 32-bit ELF of old cubins.
pub(crate) trait Class: FileHeader<Endian = LE> {}
impl Class for Class32 {}
impl Class for Class64 {}

#[derive(Clone, Copy)]
pub(crate) struct Elf<'data, C: Class = Class64> {
    pub data: &'data [u8],
    pub header: &'data C,
    pub sections: &'data [C::SectionHeader],
    pub section_names: &'data [u8],
}

pub(crate) fn is_32_bit(data: &[u8]) -> bool {
    data.get(4) == Some(&elf::ELFCLASS32.0)
}

impl<'data, C: Class> Elf<'data, C> {
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        if data.len() < size_of::<C>() {
            return Err(out_of_bounds("ELF header", 0, data));
        }
        let header = C::parse(data)
            .and_then(|header| header.endian().map(|_| header))
            .map_err(|_| Error::malformed("ELF header", 0))?;
        let sections = header.section_headers(LE, data).map_err(|_| {
            if usize::from(header.e_shentsize(LE)) == size_of::<C::SectionHeader>() {
                out_of_bounds("section header table", header.e_shoff(LE).into(), data)
            } else {
                Error::malformed("ELF header", 0)
            }
        })?;
        let mut elf = Elf {
            data,
            header,
            sections,
            section_names: &[],
        };
        // In a cubin this table comes last, so it is what shows that the file was cut.
        elf.segments()?;
        if !sections.is_empty() {
            let index = header.shstrndx(LE, data).ok();
            let table = index.and_then(|index| sections.get(index as usize));
            let table = table.ok_or(Error::malformed("section name table index", 62))?;
            elf.section_names = elf.contents(table)?;
        }
        Ok(elf)
    }

    pub fn flags(&self) -> u32 {
        self.header.e_flags(LE).0
    }

    pub fn abi_version(&self) -> u8 {
        self.header.e_ident().abi_version
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    /// The file offset of `part`, which must borrow from this file.
    pub fn offset_of<T: ?Sized>(&self, part: &T) -> usize {
        let address = std::ptr::from_ref(part).addr();
        address.wrapping_sub(self.data.as_ptr().addr())
    }

    /// The file offsets of `part`, which must borrow from this file.
    pub fn range_of<T: ?Sized>(&self, part: &T) -> Range<usize> {
        match size_of_val(part) {
            0 => 0..0,
            size => self.offset_of(part)..self.offset_of(part) + size,
        }
    }

    pub fn span(&self, bytes: &'data [u8]) -> Span<'data> {
        let offset = self.range_of(bytes).start;
        Span { bytes, offset }
    }

    pub fn malformed<T: ?Sized>(&self, what: &'static str, part: &T) -> Error {
        Error::malformed(what, self.offset_of(part))
    }

    pub fn segments(&self) -> Result<&'data [C::ProgramHeader]> {
        let offset = self.header.e_phoff(LE).into();
        let segments = self.header.program_headers(LE, self.data);
        segments.map_err(|_| out_of_bounds("program header table", offset, self.data))
    }

    pub fn sections_of_type(
        &self,
        kind: SectionType,
    ) -> impl Iterator<Item = &'data C::SectionHeader> + use<'data, C> {
        let sections = self.sections.iter();
        sections.filter(move |section| section.sh_type(LE) == kind)
    }

    /// The section's name and all that follows it, for prefix tests that need
    /// not find the end of a long name.
    pub fn name_onward(&self, section: &C::SectionHeader) -> &'data [u8] {
        let start = section.sh_name(LE) as usize;
        self.section_names.get(start..).unwrap_or_default()
    }

    pub fn section_name(&self, section: &C::SectionHeader, budget: &Budget) -> Result<&'data [u8]> {
        let name = until_nul(self.name_onward(section));
        budget.charge(name.ok_or_else(|| self.malformed("section name", section))?)
    }

    /// The bytes that a section stores in the file.
    pub fn contents(&self, section: &C::SectionHeader) -> Result<&'data [u8]> {
        if section.sh_size(LE).into() == 0 || self.only_reserves_memory(section) {
            return Ok(&[]);
        }
        let contents = section.data(LE, self.data);
        contents.map_err(|_| out_of_bounds("section", section.sh_offset(LE).into(), self.data))
    }

    /// Relocatable cubins give such sections types of their own in place of
    /// `SHT_NOBITS`, so those go by name.
    fn only_reserves_memory(&self, section: &C::SectionHeader) -> bool {
        const RESERVATIONS: [&[u8]; 4] = [
            b".nv.shared",
            b".nv.local",
            b".nv.global\0",
            b".nv_debug.shared",
        ];
        const CUDA_INFO: SectionType = SectionType(0x7000_0000);
        let kind = section.sh_type(LE);
        if kind.0 <= CUDA_INFO.0 {
            return kind == elf::SHT_NULL || kind == elf::SHT_NOBITS;
        }
        let name = self.name_onward(section);
        let name = name.strip_prefix(b".nv.merc").unwrap_or(name);
        RESERVATIONS.iter().any(|prefix| name.starts_with(prefix))
    }

    /// The first symbol table of this type, or an empty one.
    pub fn symbol_table(&self, kind: SectionType) -> Result<SymbolTable<'data, C>> {
        let Some(section) = self.sections_of_type(kind).next() else {
            return Ok(SymbolTable {
                symbols: &[],
                names: &[],
                extended_indices: &[],
            });
        };
        let malformed = || self.malformed("symbol table header", section);
        let symbols = object::slice_from_all_bytes(self.contents(section)?);
        let names = self.sections.get(section.sh_link(LE) as usize);
        let extension = self.sections_of_type(elf::SHT_SYMTAB_SHNDX).find(|table| {
            let extended = self.sections.get(table.sh_link(LE) as usize);
            extended.is_some_and(|extended| std::ptr::eq(extended, section))
        });
        Ok(SymbolTable {
            symbols: symbols.map_err(|()| malformed())?,
            names: self.contents(names.ok_or_else(malformed)?)?,
            extended_indices: extension.map_or(Ok(&[][..]), |table| self.contents(table))?,
        })
    }

    pub fn symbol_name(
        &self,
        table: &SymbolTable<'data, C>,
        symbol: &C::Sym,
        budget: &Budget,
    ) -> Result<&'data [u8]> {
        let name = until_nul(table.name_onward(symbol));
        budget.charge(name.ok_or_else(|| self.malformed("symbol name", symbol))?)
    }

    pub fn text(&self, what: &'static str, bytes: &'data [u8]) -> Result<&'data str> {
        str::from_utf8(bytes).map_err(|_| self.malformed(what, bytes))
    }

    /// In a shared object the address decides, since `llvm-objcopy` removes a section without
    /// correcting the section numbers in `.dynsym`.
    fn section_of(
        &self,
        table: &SymbolTable<'data, C>,
        symbol: &C::Sym,
    ) -> Option<&'data C::SectionHeader> {
        let named = self.sections.get(table.section_index(symbol)?);
        let has_room = |section: &C::SectionHeader, len: u64| {
            let start = u64::checked_sub(symbol.st_value(LE).into(), section.sh_addr(LE).into());
            let room = start.and_then(|start| u64::checked_sub(section.sh_size(LE).into(), start));
            section.sh_flags(LE).contains(elf::SHF_ALLOC) && room >= Some(len)
        };
        if self.header.e_type(LE) != elf::ET_DYN || named.is_some_and(|it| has_room(it, 0)) {
            return named;
        }
        // Linkers put loaded sections first; the limit keeps a crafted file from taking long.
        (self.sections.iter().take(64).find(|it| has_room(it, 1))).or(named)
    }

    /// The bytes from a symbol to the end of its section.
    pub fn symbol_onward(
        &self,
        table: &SymbolTable<'data, C>,
        symbol: &C::Sym,
    ) -> Option<&'data [u8]> {
        let section = self.section_of(table, symbol)?;
        // Before linking, values count from the section, even if that has an address.
        let base = if self.is_relocatable() {
            0
        } else {
            section.sh_addr(LE).into()
        };
        let start = u64::checked_sub(symbol.st_value(LE).into(), base)?;
        self.contents(section).ok()?.get(start.try_into().ok()?..)
    }

    /// The bytes that a symbol covers, if they lie within its section.
    pub fn symbol_bytes(
        &self,
        table: &SymbolTable<'data, C>,
        symbol: &C::Sym,
    ) -> Option<&'data [u8]> {
        let size: u64 = symbol.st_size(LE).into();
        self.symbol_onward(table, symbol)?
            .get(..size.try_into().ok()?)
    }

    /// All notes: from the note sections or, if the section headers were
    /// stripped, from the note segments.
    pub fn notes(&self) -> Result<Vec<Note<'data>>> {
        let mut areas = Vec::new();
        for section in self.sections_of_type(elf::SHT_NOTE) {
            areas.push(self.contents(section)?);
        }
        if self.sections.is_empty() {
            for segment in self.segments()? {
                if segment.p_type(LE) == elf::PT_NOTE {
                    areas.push(self.segment_contents(segment)?);
                }
            }
        }
        let budget = Budget::new(self.data);
        let mut notes = Vec::new();
        for area in areas {
            let malformed = |_| self.malformed("note section", area);
            // An alignment of 0 stands for the usual 4.
            for note in NoteIterator::<C>::new(LE, C::Word::default(), budget.charge(area)?)
                .map_err(malformed)?
            {
                let note = note.map_err(malformed)?;
                if !note.desc().is_empty() {
                    notes.push(Note {
                        owner: note.name(),
                        kind: note.n_type(LE).0,
                        body: note.desc(),
                    });
                }
            }
        }
        Ok(notes)
    }

    fn segment_contents(&self, segment: &C::ProgramHeader) -> Result<&'data [u8]> {
        let contents = segment.data(LE, self.data);
        contents.map_err(|()| out_of_bounds("segment", segment.p_offset(LE).into(), self.data))
    }

    /// The end of the last header or section: the file's length without padding.
    pub fn extent(&self) -> Result<usize> {
        let mut end = size_of::<C>()
            .max(self.range_of(self.segments()?).end)
            .max(self.range_of(self.sections).end);
        for section in self.sections {
            end = end.max(self.range_of(self.contents(section)?).end);
        }
        Ok(end)
    }

    pub fn validate(&self) -> Result<()> {
        let budget = Budget::new(self.data);
        for segment in self.segments()? {
            self.segment_contents(segment)?;
        }
        for section in self.sections {
            self.contents(section)?;
            self.section_name(section, &budget)?;
        }
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let table = self.symbol_table(kind)?;
            // Any name that starts before the last NUL ends in time.
            let names_end = memchr::memrchr(0, table.names).map_or(0, |last| last + 1);
            for symbol in table.symbols {
                let section = table.section_index(symbol);
                if symbol.st_name(LE) as usize >= names_end
                    || section.is_some_and(|index| index >= self.sections.len())
                {
                    return Err(self.malformed("symbol", symbol));
                }
            }
        }
        self.notes().map(drop)
    }
}

pub(crate) struct Note<'data> {
    pub owner: &'data [u8],
    pub kind: u32,
    pub body: &'data [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct SymbolTable<'data, C: Class = Class64> {
    pub symbols: &'data [C::Sym],
    pub names: &'data [u8],
    pub extended_indices: &'data [u8],
}

impl<'data, C: Class> SymbolTable<'data, C> {
    pub fn name_onward(&self, symbol: &C::Sym) -> &'data [u8] {
        let start = symbol.st_name(LE) as usize;
        self.names.get(start..).unwrap_or_default()
    }

    /// The section that defines `symbol`, which must be one of this table's.
    pub fn section_index(&self, symbol: &C::Sym) -> Option<usize> {
        match symbol.st_shndx(LE) {
            elf::SHN_UNDEF => None,
            elf::SHN_XINDEX => {
                let distance = std::ptr::from_ref(symbol).addr() - self.symbols.as_ptr().addr();
                let index = u32_at(self.extended_indices, distance / size_of::<C::Sym>() * 4)?;
                Some(index as usize)
            }
            index => (index.0 < 0xff00).then_some(index.0.into()),
        }
    }
}

/// Keeps one pass over a file linear in its size.
///
/// Any number of table entries can point at the same long name or section.
/// Real files do share bytes, but only a few times over.
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub fn new(file: &[u8]) -> Self {
        Budget(Cell::new(file.len().saturating_mul(16)))
    }

    pub fn charge<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let left = self.0.get().checked_sub(bytes.len());
        self.0.set(left.ok_or(Error::ExcessiveOverlap)?);
        Ok(bytes)
    }
}

fn out_of_bounds(what: &'static str, offset: u64, file: &[u8]) -> Error {
    let len = file.len() as u64;
    Error::OutOfBounds { what, offset, len }
}

pub(crate) fn until_nul(bytes: &[u8]) -> Option<&[u8]> {
    memchr::memchr(0, bytes).map(|end| &bytes[..end])
}

pub(crate) fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
