//! Which of a cubin's sections and symbols belong to which function.
//!
//! Everything is joined by index, because names can repeat within a cubin.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{SHT_SYMTAB, STT_FUNC, SectionType};
use object::read::elf::{SectionHeader, Sym};

use crate::elf::{Budget, Class, Elf, SymbolTable};
use crate::error::{Error, Result};
use crate::kernel::check_count;
use crate::section::{Claim, settle};

/// From sm_100 each function has a second, opaque form with symbols of its own.
const SHT_MERCURY_CODE: SectionType = SectionType(0x7000_0016);
const SHT_MERCURY_SYMTAB: SectionType = SectionType(0x7000_0085);
const STO_KERNEL: u8 = 0x10;
/// No compiler that writes an older ABI was at hand to compare with.
const FIRST_KNOWN_ABI: u8 = 7;

/// A function that has a `.text` section to itself.
pub(super) struct Unit<'data> {
    pub name: &'data str,
    pub symbol_index: usize,
    pub is_kernel: bool,
    /// The section's `sh_flags` and `sh_info`, which also hold figures.
    pub flags: u64,
    pub info: u32,
    pub code: &'data [u8],
    pub footprint: u64,
}

pub(super) struct Layout<'data> {
    pub units: Vec<Unit<'data>>,
    /// For each section, its position in `units`.
    pub section_owners: Vec<Option<usize>>,
    /// The same for each function symbol.
    pub symbol_owners: Vec<Option<usize>>,
}

fn symbol_index(code: &impl SectionHeader<Endian = LE>) -> usize {
    (code.sh_info(LE) & 0xff_ffff) as usize
}

/// Before ABI 7, `sh_info` may name the section's own symbol. This gives the
/// kernel's symbol for each section that has one.
fn old_kernel_symbols<C: Class>(
    elf: &Elf<'_, C>,
    table: &SymbolTable<'_, C>,
) -> HashMap<usize, usize> {
    if elf.abi_version() >= FIRST_KNOWN_ABI {
        return HashMap::new();
    }
    (table.symbols.iter().enumerate())
        .filter(|(_, symbol)| symbol.st_type() == STT_FUNC && symbol.st_other().0 & STO_KERNEL != 0)
        .filter_map(|(index, symbol)| Some((table.section_index(symbol)?, index)))
        .collect()
}

impl<'data> Layout<'data> {
    pub fn new<C: Class>(elf: &Elf<'data, C>) -> Result<Self> {
        let budget = Budget::new(elf.data);
        let symbols = elf.symbol_table(SHT_SYMTAB)?;
        let mercury_symbols = elf.symbol_table(SHT_MERCURY_SYMTAB)?;
        let mut layout = Layout {
            units: Vec::new(),
            section_owners: vec![None; elf.sections.len()],
            symbol_owners: vec![None; symbols.symbols.len()],
        };
        layout.find_units(elf, &symbols, &budget)?;
        layout.join_mercury_code(elf, symbols.symbols, mercury_symbols.symbols);
        layout.follow_links(elf);
        if elf.abi_version() < FIRST_KNOWN_ABI && !layout.is_complete(elf) {
            let what = "this layout of a cubin from before ELF ABI 7";
            return Err(Error::Unsupported { what });
        }
        layout.measure(elf, [symbols, mercury_symbols], &budget)?;
        Ok(layout)
    }

    fn find_units<C: Class>(
        &mut self,
        elf: &Elf<'data, C>,
        table: &SymbolTable<'data, C>,
        budget: &Budget,
    ) -> Result<()> {
        let kernel_symbols = old_kernel_symbols(elf, table);
        for (index, section) in elf.sections.iter().enumerate() {
            if !elf.name_onward(section).starts_with(b".text.") {
                continue;
            }
            let named = kernel_symbols
                .get(&index)
                .copied()
                .unwrap_or(symbol_index(section));
            let symbol = table.symbols.get(named);
            let symbol = symbol.ok_or_else(|| elf.malformed("code section header", section))?;
            check_count(self.units.len())?;
            self.section_owners[index] = Some(self.units.len());
            self.symbol_owners[named] = Some(self.units.len());
            self.units.push(Unit {
                name: elf.text("symbol name", elf.symbol_name(table, symbol, budget)?)?,
                symbol_index: named,
                is_kernel: symbol.st_other().0 & STO_KERNEL != 0,
                flags: section.sh_flags(LE).0,
                info: section.sh_info(LE),
                code: budget.charge(elf.contents(section)?)?,
                footprint: 0,
            });
        }
        Ok(())
    }

    /// The two symbol tables share their strings, so a function's two symbols
    /// have the same name offset.
    fn join_mercury_code<C: Class>(
        &mut self,
        elf: &Elf<'data, C>,
        symbols: &[C::Sym],
        mercury: &[C::Sym],
    ) {
        if mercury.is_empty() {
            return;
        }
        let by_name: HashMap<u32, usize> = (symbols.iter().zip(&self.symbol_owners))
            .filter_map(|(symbol, &owner)| Some((symbol.st_name(LE), owner?)))
            .collect();
        for (section, owner) in elf.sections.iter().zip(&mut self.section_owners) {
            if section.sh_type(LE) == SHT_MERCURY_CODE {
                let symbol = mercury.get(symbol_index(section));
                *owner = symbol.and_then(|symbol| by_name.get(&symbol.st_name(LE)).copied());
            }
        }
    }

    /// A function's other sections point at its code with `sh_info`, and their
    /// relocations point at them in turn.
    fn follow_links<C: Class>(&mut self, elf: &Elf<'data, C>) {
        for _ in 0..2 {
            for (index, section) in elf.sections.iter().enumerate() {
                let info_is_symbol = matches!(
                    section.sh_type(LE),
                    SHT_SYMTAB | SHT_MERCURY_SYMTAB | SHT_MERCURY_CODE
                );
                if self.section_owners[index].is_none() && !info_is_symbol {
                    self.section_owners[index] = self.section_owner(section.sh_info(LE) as usize);
                }
            }
        }
    }

    /// Whether a linked file with code has a kernel, and each function's sections were joined to it.
    fn is_complete<C: Class>(&self, elf: &Elf<'data, C>) -> bool {
        let is_joined = |(section, owner): (_, &Option<usize>)| {
            let name = elf.name_onward(section);
            owner.is_some() || !(name.starts_with(b".nv.info.") || name.starts_with(b".nv.shared."))
        };
        let may_lack_kernels = self.units.is_empty() || elf.is_relocatable();
        (may_lack_kernels || self.units.iter().any(|unit| unit.is_kernel))
            && elf.sections.iter().zip(&self.section_owners).all(is_joined)
    }

    fn section_owner(&self, index: usize) -> Option<usize> {
        *self.section_owners.get(index)?
    }

    fn measure<C: Class>(
        &mut self,
        elf: &Elf<'data, C>,
        tables: [SymbolTable<'data, C>; 2],
        budget: &Budget,
    ) -> Result<()> {
        let with_nul = |name: &[u8]| elf.offset_of(name)..elf.offset_of(name) + name.len() + 1;
        // Each list is nearly in file order, which makes sorting them cheap.
        let (mut claims, mut names): (Vec<Claim>, Vec<Claim>) = Default::default();
        for (section, &owner) in elf.sections.iter().zip(&self.section_owners) {
            if let Some(owner) = owner {
                claims.push((elf.range_of(elf.contents(section)?), owner));
                names.push((with_nul(elf.section_name(section, budget)?), owner));
            }
        }
        for table in tables {
            for symbol in table.symbols {
                let section = table.section_index(symbol);
                if let Some(owner) = section.and_then(|index| self.section_owner(index)) {
                    claims.push((elf.range_of(symbol), owner));
                    if symbol.st_name(LE) != 0 {
                        names.push((with_nul(elf.symbol_name(&table, symbol, budget)?), owner));
                    }
                }
            }
        }
        claims.append(&mut names);
        settle(claims, |owner, size| {
            self.units[owner].footprint += size as u64
        });
        Ok(())
    }
}
