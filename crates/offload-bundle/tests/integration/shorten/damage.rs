//! Inputs that are odd or damaged, and results that are.

use super::*;

#[test]
fn a_file_without_section_headers_keeps_its_layout() {
    let mut old = File::open("bfd.so");
    old.bytes[0x28..0x30].fill(0);
    old.bytes[0x3c..0x40].fill(0);
    let new = old.shorten(200);
    assert_eq!(new.bytes.len(), old.bytes.len());
    assert!(new.not_shortened.unwrap().contains("section headers"));
}

#[test]
fn other_data_between_containers_is_refused() {
    let mut old = File::open("bfd.so");
    old.bytes[old.ranges[0].end + 1] = 1;
    assert!(refusal(old.resize([Some(200); 3], Layout::Shortest)).contains("other data"));
}

#[test]
fn the_read_back_notices_damage() {
    for name in LINKED.iter().chain(OTHERS) {
        let old = File::open(name);
        let new = old.shorten(200);
        let object = Object::parse(&new.bytes).unwrap();
        for section in [&b".text"[..], b".dynstr", b".rela.dyn", b".hipFatB"] {
            let found = object.sections().iter().find(|found| found.name == section);
            for at in found.iter().flat_map(|found| found.range.clone().unwrap()) {
                let mut damaged = new.clone();
                damaged.bytes[at] ^= 0x10;
                assert!(old.check(&damaged).is_err(), "{name} at {at}");
            }
        }
        let mut misplaced = new.clone();
        misplaced.ranges[1].start += 8;
        assert!(old.check(&misplaced).is_err(), "{name}");
    }
}

#[test]
fn contradictory_program_headers_keep_the_layout() {
    use goblin::elf::program_header::{PT_DYNAMIC, PT_NOTE, PT_PHDR};

    for (from, to) in [(PT_DYNAMIC, PT_PHDR), (PT_NOTE, PT_DYNAMIC)] {
        let mut old = File::open("patched.so");
        let segments = Elf::parse(&old.bytes).unwrap().program_headers;
        let index = segments.iter().position(|s| s.p_type == from);
        old.bytes[64 + 56 * index.unwrap()] = to as u8;
        assert!(old.shorten(200).not_shortened.unwrap().contains("unusual"));
    }
}

#[test]
fn overlapping_slots_are_an_error_even_if_unchanged() {
    let mut old = File::open("bfd.so");
    old.ranges[1] = old.ranges[0].clone();
    let result = old.resize([None; 3], Layout::Shortest);
    assert!(matches!(result, Err(Error::Malformed { .. })));
}

/// As `__stop_` symbols and the end markers of `.incbin` are.
#[test]
fn a_used_symbol_at_the_end_of_a_container_keeps_its_value() {
    let mut old = File::open("bfd.so");
    let elf = Elf::parse(&old.bytes).unwrap();
    let named = |symbol: goblin::elf::Sym| &elf.dynstrtab[symbol.st_name] == "second";
    let index = elf.dynsyms.iter().position(named).unwrap();
    let symbol = elf.dynsyms.get(index).unwrap();
    let table = elf.dynamic.as_ref().unwrap().info.symtab;
    let end = symbol.st_value + symbol.st_size;
    old.bytes[table + 24 * index + 8..][..8].copy_from_slice(&end.to_le_bytes());

    let new = old.shorten(200);
    let symbols = Elf::parse(&new.bytes).unwrap().dynsyms;
    assert_eq!(symbols.get(index).unwrap().st_value, end);
    assert!(new.not_shortened.unwrap().contains("address"));
}

#[test]
fn a_container_over_the_checksum_is_an_error() {
    let mut old = File::open("checksum.dll");
    old.ranges.truncate(1);
    old.ranges[0] = 0x40..0x200;
    let result = old.resize([Some(0x1c0), None, None], Layout::Kept);
    assert!(matches!(result, Err(Error::Malformed { .. })));
}

#[test]
fn an_empty_segment_does_not_follow_the_note_at_its_offset() {
    let mut old = File::open("gold.so");
    let segments = Elf::parse(&old.bytes).unwrap().program_headers;
    let is_note = |s: &goblin::elf::ProgramHeader| s.p_type == goblin::elf::program_header::PT_NOTE;
    let index = segments.iter().position(is_note).unwrap();
    old.bytes[64 + 56 * index + 32..][..8].fill(0);
    assert!(old.shorten(200).bytes.len() < old.bytes.len());
}

#[test]
fn zeroed_memory_at_the_address_of_a_container_keeps_the_layout() {
    let mut old = File::open("cuda.so");
    let elf = Elf::parse(&old.bytes).unwrap();
    let mut names = elf
        .section_headers
        .iter()
        .map(|h| &elf.shdr_strtab[h.sh_name]);
    let header = elf.header.e_shoff as usize + 64 * names.position(|name| name == ".bss").unwrap();
    let address = old.ranges[2].start as u64;
    old.bytes[header + 16..][..8].copy_from_slice(&address.to_le_bytes());
    assert!(old.shorten(200).not_shortened.unwrap().contains("unusual"));
}

#[test]
fn the_table_does_not_grow_over_a_section_without_contents() {
    const KIND_AT: usize = 4;
    const SIZE_AT: usize = 32;
    for field in [KIND_AT, SIZE_AT] {
        let mut old = File::open("bfd.so");
        let elf = Elf::parse(&old.bytes).unwrap();
        let mut names = elf
            .section_headers
            .iter()
            .map(|h| &elf.shdr_strtab[h.sh_name]);
        let index = names.position(|name| name == ".gnu.hash").unwrap();
        let header = elf.header.e_shoff as usize + 64 * index;
        old.bytes[header + field..][..4].fill(0);
        assert_eq!(old.shorten(200).bytes.len(), old.bytes.len());
    }
}

#[test]
fn code_in_a_section_of_no_type_keeps_the_layout() {
    let mut old = File::open("gold.so");
    let elf = Elf::parse(&old.bytes).unwrap();
    let mut headers = elf.section_headers.iter();
    let index = headers.position(|h| &elf.shdr_strtab[h.sh_name] == ".text");
    let kind = elf.header.e_shoff as usize + 64 * index.unwrap() + 4;
    old.bytes[kind..][..4].fill(0);
    assert!(old.shorten(200).not_shortened.unwrap().contains("unusual"));
}
