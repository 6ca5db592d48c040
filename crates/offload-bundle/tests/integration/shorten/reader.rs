//! Finds the containers of `fixtures/linked` through their wrappers, with goblin.

use goblin::elf::program_header::PT_LOAD;
use goblin::elf::{Elf, SectionHeader};
use goblin::pe::{Coff, PE};

fn word(file: &[u8], at: u64) -> u64 {
    u64::from_le_bytes(file[at as usize..][..8].try_into().unwrap())
}

/// The file offset that each wrapper leads to.
pub fn wrapped(file: &[u8]) -> Vec<usize> {
    let offsets = if let Ok(elf) = Elf::parse(file) {
        in_elf(file, &elf)
    } else if let Ok(pe) = PE::parse(file) {
        in_pe(file, &pe)
    } else {
        in_coff(file, &Coff::parse(file).unwrap())
    };
    offsets.into_iter().map(|offset| offset as usize).collect()
}

pub fn offset_of(elf: &Elf, address: u64) -> u64 {
    let mut loads = elf.program_headers.iter().filter(|s| s.p_type == PT_LOAD);
    let load = loads.find(|s| (s.p_vaddr..s.p_vaddr + s.p_filesz).contains(&address));
    let load = load.expect("the address is mapped");
    assert_eq!(load.p_offset % load.p_align, load.p_vaddr % load.p_align);
    load.p_offset + (address - load.p_vaddr)
}

fn in_elf(file: &[u8], elf: &Elf) -> Vec<u64> {
    let is_wrappers = |h: &SectionHeader| {
        [".hipFatBinSegment", ".nvFatBinSegment"].contains(&&elf.shdr_strtab[h.sh_name])
    };
    let index = elf.section_headers.iter().position(is_wrappers).unwrap();
    let header = &elf.section_headers[index];
    let follow = |at: u64| {
        if elf.program_headers.is_empty() {
            let mut tables = elf.shdr_relocs.iter();
            let table = tables.find(|(i, _)| elf.section_headers[*i].sh_info as usize == index);
            let relocation = table.unwrap().1.iter().find(|r| r.r_offset == at).unwrap();
            let symbol = elf.syms.get(relocation.r_sym).unwrap();
            let start = elf.section_headers[symbol.st_shndx].sh_offset;
            return start + symbol.st_value + relocation.r_addend.unwrap() as u64;
        }
        let place = header.sh_addr + at;
        let address = match elf.dynrelas.iter().find(|r| r.r_offset == place) {
            Some(r) => elf.dynsyms.get(r.r_sym).unwrap().st_value + r.r_addend.unwrap() as u64,
            None => word(file, offset_of(elf, place)),
        };
        offset_of(elf, address)
    };
    (8..header.sh_size).step_by(24).map(follow).collect()
}

fn in_pe(file: &[u8], pe: &PE) -> Vec<u64> {
    let named = |name| {
        let mut sections = pe.sections.iter();
        (sections.find(|s| s.name().unwrap().starts_with(name))).unwrap()
    };
    let (wrappers, containers) = (named(".hipFatB"), named(".hip_fat"));
    let follow = |at: u32| {
        let address = word(file, (wrappers.pointer_to_raw_data + at).into()) - pe.image_base;
        let offset = address - u64::from(containers.virtual_address);
        assert!(offset < containers.size_of_raw_data.into());
        offset + u64::from(containers.pointer_to_raw_data)
    };
    (8..wrappers.virtual_size).step_by(24).map(follow).collect()
}

fn in_coff(file: &[u8], coff: &Coff) -> Vec<u64> {
    let mut sections = coff.sections.iter();
    let wrappers = sections.find(|s| s.name().unwrap() == ".hipFatBinSegment");
    let wrappers = wrappers.unwrap();
    let relocations = wrappers.relocations(file).unwrap().map(|relocation| {
        let symbols = coff.symbols.as_ref().unwrap();
        let (_, symbol) = symbols.get(relocation.symbol_table_index as usize).unwrap();
        let start = coff.sections[symbol.section_number as usize - 1].pointer_to_raw_data;
        let place = wrappers.pointer_to_raw_data + relocation.virtual_address;
        u64::from(start + symbol.value) + word(file, place.into())
    });
    relocations.collect()
}
