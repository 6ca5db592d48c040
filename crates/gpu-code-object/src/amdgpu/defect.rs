//! What the loader refuses in a linked code object that is well-formed.

use object::LittleEndian as LE;
use object::elf::{Rela64, SHN_UNDEF, SHT_DYNSYM, SHT_RELA, SHT_STRTAB};

use crate::elf::{Elf, until_nul};

/// Why AMD's loader refuses a well-formed code object on every GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Defect {
    /// It has no `.strtab`, as after `strip`.
    Stripped,
    /// It refers to this symbol, which was never linked in.
    Undefined(String),
}

pub(crate) fn defect(elf: &Elf<'_>) -> Option<Defect> {
    let mut string_tables = elf.sections_of_type(SHT_STRTAB);
    if !string_tables.any(|table| elf.name_onward(table).starts_with(b".strtab\0")) {
        return Some(Defect::Stripped);
    }
    undefined_symbol(elf).map(|name| Defect::Undefined(String::from_utf8_lossy(name).into()))
}

/// The first that a dynamic relocation refers to. Linkers write one section of those.
fn undefined_symbol<'data>(elf: &Elf<'data>) -> Option<&'data [u8]> {
    let table = elf.symbol_table(SHT_DYNSYM).ok()?;
    let mut sections = elf.sections_of_type(SHT_RELA);
    let section = sections.find(|it| elf.name_onward(it).starts_with(b".rela.dyn\0"))?;
    let relocations: &[Rela64<LE>] =
        object::slice_from_all_bytes(elf.contents(section).ok()?).ok()?;
    let mut symbols = (relocations.iter())
        .filter_map(|relocation| table.symbols.get(relocation.r_sym(LE, false) as usize));
    let symbol = symbols.find(|it| it.st_shndx.get(LE) == SHN_UNDEF && it.st_name.get(LE) != 0)?;
    until_nul(table.name_onward(symbol))
}
