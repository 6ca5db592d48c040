//! Makes symbols and a linker's relocations follow what has moved.

use std::collections::BTreeMap;

use byteorder::{ByteOrder, LE};

use super::image::Image;
use super::tables::{ADDEND_AT, RECORD_LEN, SHT_DYNSYM, Symbol};
use crate::host::group::{Packed, points_inside};
use crate::host::slot::Stop;
use crate::splice::Splices;
use crate::{Error, Result};

/// How the sections differ in the new file. All keys are old section indices.
#[derive(Default)]
pub struct Changes<'a, 'data> {
    pub packed: BTreeMap<usize, &'a Packed<'data>>,
    /// The new address of each section that has moved as a whole.
    pub addresses: BTreeMap<usize, u64>,
    /// The new index of every section. Empty if they keep their order.
    pub indices: Vec<usize>,
}

impl Changes<'_, '_> {
    pub fn index(&self, old: usize) -> usize {
        self.indices.get(old).copied().unwrap_or(old)
    }

    /// The symbol as it is in the new file.
    pub fn follow(&self, image: &Image, mut symbol: Symbol, is_exported: bool) -> Result<Symbol> {
        let Some(section) = symbol
            .section
            .filter(|index| *index < image.headers().len())
        else {
            return Ok(symbol);
        };
        let (base, size) = (image.base(section), image.headers()[section].size);
        let offset = symbol.value.wrapping_sub(base);
        if let Some(address) = self.addresses.get(&section) {
            // Linkers give a symbol that is in no section, such as `__ehdr_start`, the nearest.
            if offset <= size {
                symbol.value = address + offset;
            }
        } else if let Some(packed) = self.packed.get(&section)
            && offset <= size
            && !symbol.is_section()
        {
            let start = packed.follow_symbol(offset, is_exported)?;
            if symbol.size > 0 {
                let end = packed.follow_end(offset.saturating_add(symbol.size));
                symbol.size = end.saturating_sub(start);
            }
            symbol.value = base + start;
        }
        symbol.section = Some(self.index(section));
        Ok(symbol)
    }

    /// Patches the linker's relocations, and returns the new contents of each symbol table.
    pub fn apply(
        &self,
        image: &Image,
        splices: &mut Splices,
    ) -> Result<BTreeMap<usize, Vec<u8>>, Stop> {
        let mut tables = BTreeMap::new();
        for (index, symbols) in image.symbol_tables()? {
            let header = &image.headers()[index];
            let mut bytes = image.bytes(header.range()).to_vec();
            for (old, record) in symbols.iter().zip(bytes.chunks_exact_mut(RECORD_LEN)) {
                let is_visible = image.is_relocatable || header.kind == SHT_DYNSYM;
                let new = self.follow(image, *old, is_visible && !old.is_local())?;
                if let Some(section) = new.section.filter(|_| new.section != old.section) {
                    LE::write_u16(&mut record[6..], section as u16);
                }
                LE::write_u64_into(&[new.value, new.size], &mut record[8..]);
            }
            self.follow_relocations(image, index, &symbols, splices)?;
            tables.insert(index, bytes);
        }
        Ok(tables)
    }

    fn follow_relocations(
        &self,
        image: &Image,
        table: usize,
        symbols: &[Symbol],
        splices: &mut Splices,
    ) -> Result<()> {
        for header in image.headers().iter().filter(|h| image.is_for_linker(h)) {
            if header.size > 0 && self.packed.contains_key(&(header.info as usize)) {
                return Err(relocated());
            }
            if header.link as usize != table {
                continue;
            }
            for relocation in image.relocations(header.range()) {
                let Some(symbol) = symbols.get(relocation.symbol) else {
                    continue;
                };
                let Some((&section, packed)) =
                    (symbol.section).and_then(|section| self.packed.get_key_value(&section))
                else {
                    continue;
                };
                let target = image.target(header, &relocation, symbol);
                let offset = target.wrapping_sub(image.base(section));
                let new_offset = match packed.follow(offset) {
                    Some(new_offset) => new_offset,
                    None if image.is_relocatable => return Err(points_inside()),
                    // What `--emit-relocs` leaves behind has been applied already.
                    None => continue,
                };
                let new_value = self.follow(image, *symbol, false)?.value;
                let addend = (relocation.addend)
                    .wrapping_add(new_offset.wrapping_sub(offset))
                    .wrapping_sub(new_value.wrapping_sub(symbol.value));
                splices.put(relocation.offset + ADDEND_AT, addend.to_le_bytes());
            }
        }
        Ok(())
    }
}

pub fn relocated() -> Error {
    Error::Unsupported("a relocation changes bytes of the GPU code".into())
}

impl Image<'_> {
    /// The value of a symbol at the start of a section.
    pub fn base(&self, section: usize) -> u64 {
        match self.is_relocatable {
            true => 0,
            false => self.headers()[section].address,
        }
    }
}
