//! Compares a rewritten ELF file with its original.

use super::image::{Image, PAGE, PT_DYNAMIC, PT_LOAD, PT_PHDR, SEGMENT_LEN, Segment};
use super::room::can_move;
use super::tables::{ADDEND_AT, RECORD_LEN, SHT_RELA, Symbol, TABLE_TAGS};
use super::{Header, SHF_EXECINSTR, SHT_NOBITS};
use crate::host::comparison::{Comparison, Fault, require};

const POINTER: Fault = "a pointer does not lead to what it did";

struct Files<'a> {
    old: Image<'a>,
    new: Image<'a>,
    /// The new index of each old section.
    indices: Vec<usize>,
    bytes: Comparison<'a>,
}

pub fn check(bytes: Comparison) -> Result<(), Fault> {
    // Parsing shows that the segments can be mapped, and put each section at its address.
    let (old, new) = (Image::parse(bytes.old)?, Image::parse(bytes.new)?);
    require(old.names.len() == new.names.len(), "a section is missing")?;
    let by_name = |image: &Image| {
        let mut order: Vec<_> = (0..image.names.len()).collect();
        order.sort_by_key(|&index| image.headers()[index].name);
        order
    };
    let mut indices = vec![0; old.names.len()];
    for (old, new) in by_name(&old).into_iter().zip(by_name(&new)) {
        indices[old] = new;
    }
    let mut files = Files {
        old,
        new,
        indices,
        bytes,
    };
    // The kind of file, the machine, the entry point and the flags.
    let is_same = files.bytes.is_same(0..0x20, 0) && files.bytes.is_same(0x30..0x38, 0x30);
    require(is_same, "the file header has changed")?;
    files.check_symbols()?;
    if !files.old.is_relocatable {
        files.check_pointers()?;
        files.check_dynamic()?;
        files.check_segments()?;
    }
    files.check_sections()
}

impl Files<'_> {
    fn index(&self, old: usize) -> usize {
        self.indices.get(old).copied().unwrap_or(old)
    }

    fn pair(&self, index: usize) -> (&Header, &Header) {
        let new = &self.new.headers()[self.indices[index]];
        (&self.old.headers()[index], new)
    }

    fn check_sections(&self) -> Result<(), Fault> {
        for index in 1..self.indices.len() {
            let (old, new) = self.pair(index);
            let info = match old.kind == SHT_RELA || old.flags & object::elf::SHF_INFO_LINK.0 != 0 {
                true => self.index(old.info as usize),
                false => old.info as usize,
            };
            let is_same = (old.name, old.kind, old.flags) == (new.name, new.kind, new.flags)
                && (self.index(old.link as usize), info) == (new.link as usize, new.info as usize)
                && (old.size == new.size || self.bytes.holds_containers(index))
                && (old.address == new.address || old.size == 0 || can_move(&self.old, index));
            require(is_same, "a section's header has changed")?;
            self.bytes.check_moves(index, old.range(), new.range())?;
            let is_same = self.bytes.is_same(old.range(), new.offset);
            require(is_same, "the host's code or data has changed")?;

            let is_per_thread = old.kind == SHT_NOBITS && old.flags & object::elf::SHF_TLS.0 != 0;
            if old.is_loaded() && old.size > 0 && !is_per_thread && old.address == new.address {
                let is_code = old.flags & SHF_EXECINSTR != 0 && old.kind != SHT_NOBITS;
                let ignored = if is_code { 0 } else { object::elf::PF_X.0 };
                let rights = |load: &Segment| load.flags & !ignored;
                let before = self.old.load_at(old.address, old.size).map(rights);
                let after = self.new.load_at(new.address, new.size).map(rights);
                let is_mapped = before.is_none() || before == after;
                require(is_mapped, "a section is not mapped as it was")?;
            }
        }
        Ok(())
    }

    /// If a container starts at this value of a symbol in `section`, the value that leads to it now.
    fn moved_value(&self, section: usize, value: u64) -> Option<u64> {
        let (old, new) = self.pair(section);
        let offset = value.wrapping_sub(self.old.base(section));
        let moved = (offset < old.size).then(|| self.bytes.moved(old.offset + offset))??;
        let base = self.new.base(self.indices[section]);
        Some(base.wrapping_add(moved.wrapping_sub(new.offset)))
    }

    fn symbol_follows(&self, old: &Symbol, new: &Symbol) -> bool {
        let is_same = (old.value, old.size) == (new.value, new.size);
        let Some(section) = old.section.filter(|index| *index < self.indices.len()) else {
            return is_same && old.section == new.section;
        };
        let (before, after) = self.pair(section);
        let offset = old.value.wrapping_sub(self.old.base(section));
        let new_offset = new.value.wrapping_sub(self.new.base(self.indices[section]));
        let follows = if offset > before.size {
            is_same
        } else if !self.bytes.holds_containers(section) || old.is_section() {
            (offset, old.size) == (new_offset, new.size)
        } else {
            (self.moved_value(section, old.value))
                .map_or(new_offset <= after.size, |v| v == new.value)
        };
        follows && new.section == Some(self.indices[section])
    }

    /// Checks the symbols, and the relocations that a linker would apply.
    fn check_symbols(&mut self) -> Result<(), Fault> {
        let mut excused = Vec::new();
        for (table, old) in self.old.symbol_tables()? {
            let new = self.new.symbols(self.indices[table]);
            let (before, after) = self.pair(table);
            // The name, the kind and the visibility are the first six bytes.
            let is_named_alike = (0..old.len() as u64).all(|index| {
                let at = index * RECORD_LEN as u64;
                let old = before.offset + at;
                self.bytes.is_same(old..old + 6, after.offset + at)
            });
            let follow = (old.iter().zip(&new)).all(|(old, new)| self.symbol_follows(old, new));
            let is_right = old.len() == new.len() && is_named_alike && follow;
            require(is_right, "a symbol does not lead to what it did")?;
            excused.push(before.range());

            for index in 1..self.indices.len() {
                let (before, after) = self.pair(index);
                if !self.old.is_for_linker(before) || before.link as usize != table {
                    continue;
                }
                let relocations = self.old.relocations(before.range());
                for (from, to) in relocations.zip(self.new.relocations(after.range())) {
                    let section = old.get(from.symbol).and_then(|symbol| symbol.section);
                    let Some(section) = section.filter(|s| self.bytes.holds_containers(*s)) else {
                        continue;
                    };
                    let target = self.old.target(before, &from, &old[from.symbol]);
                    let new_target = self.new.target(after, &to, &new[from.symbol]);
                    let expected = self.moved_value(section, target);
                    require(expected.is_none_or(|value| value == new_target), POINTER)?;
                    excused.push(from.offset + ADDEND_AT..from.offset + RECORD_LEN as u64);
                }
            }
        }
        self.bytes.excuse(excused);
        Ok(())
    }

    fn check_pointers(&mut self) -> Result<(), Fault> {
        let (old, new) = (self.old.pointers()?, self.new.pointers()?);
        require(old.len() == new.len(), "a relocation is missing")?;
        let mut excused = Vec::new();
        for (old, new) in old.iter().zip(&new) {
            require(old.place == new.place, POINTER)?;
            let offset = self.old.offset_of(old.target, 1);
            let Some(moved) = offset.and_then(|offset| self.bytes.moved(offset)) else {
                require(old.target == new.target, POINTER)?;
                continue;
            };
            // An empty container has no byte of its own to be mapped.
            let start = offset.unwrap_or_default();
            let len = (self.bytes.moves_in(&(start..start + 1)).iter()).map(|m| m.1.end - moved);
            let len = len.sum();
            require(
                len == 0 || self.new.offset_of(new.target, len) == Some(moved),
                POINTER,
            )?;
            if old.is_wrapper {
                let place = self.old.offset_of(old.place, 8);
                let addend = old
                    .relocation
                    .map(|relocation| relocation.offset + ADDEND_AT);
                excused.extend(place.into_iter().chain(addend).map(|at| at..at + 8));
            }
        }
        self.bytes.excuse(excused);
        Ok(())
    }

    /// The new address of a byte of one of the loader's tables or notes.
    fn moved_address(&self, address: u64) -> u64 {
        let offset = self.old.offset_of(address, 1);
        let section = offset.and_then(|offset| self.old.section_at(offset));
        section.map_or(address, |index| {
            let (old, new) = self.pair(index);
            address.wrapping_add(new.address.wrapping_sub(old.address))
        })
    }

    fn check_dynamic(&mut self) -> Result<(), Fault> {
        let (old, new) = (self.old.dynamic()?, self.new.dynamic()?);
        let tables = (old.iter().zip(&new)).filter(|(old, _)| TABLE_TAGS.contains(&old.1));
        let follow = (tables.clone()).all(|(old, new)| new.2 == self.moved_address(old.2));
        require(follow, "the loader would not find one of its tables")?;
        (self.bytes).excuse(tables.map(|((at, ..), _)| at + 8..at + 16));
        Ok(())
    }

    fn check_segments(&self) -> Result<(), Fault> {
        const FAULT: Fault = "a program header does not describe what it did";
        let (old, new) = (&self.old, &self.new);
        let others = |image: &Image| {
            let segments = image.segments.iter().copied();
            segments.filter(|s| s.kind != PT_LOAD).collect::<Vec<_>>()
        };
        let (before, after) = (others(old), others(new));
        require(before.len() == after.len(), FAULT)?;
        let growth = (new.segments.len() as u64).wrapping_sub(old.segments.len() as u64);
        for (from, to) in before.iter().zip(&after) {
            require((from.kind, from.flags) == (to.kind, to.flags), FAULT)?;
            let is_right = if from.kind == PT_PHDR {
                let size = new.segments.len() as u64 * SEGMENT_LEN;
                from.address == to.address && (growth == 0 || to.file_size == size)
            } else if from.file_size == 0 {
                (from.address, from.memory_size) == (to.address, to.memory_size)
            } else {
                let was_mapped = old.offset_of(from.address, 1) == Some(from.offset);
                (from.file_size, from.memory_size) == (to.file_size, to.memory_size)
                    && (!was_mapped || new.offset_of(to.address, 1) == Some(to.offset))
                    && (from.kind != PT_DYNAMIC || from.address == to.address)
                    && (!was_mapped || to.address == self.moved_address(from.address))
            };
            require(is_right, FAULT)?;
        }
        // Two segments that share a page overwrite each other's part of it.
        let sharing = |image: &Image| {
            let pairs = image.loads().zip(image.loads().skip(1));
            (pairs.filter(|(a, b)| a.end_address().div_ceil(PAGE) > b.address / PAGE)).count()
        };
        require(sharing(new) <= sharing(old), "two segments share a page")
    }
}
