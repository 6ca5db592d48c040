//! Edited objects, as goblin reads them.

use goblin::elf::Elf;
use goblin::pe::Coff;
use proptest::sample::select;

use super::*;

const HOSTS: &[&str] = &[
    "h.o", "i386.o", "ppc64.o", "comdat.o", "debug.o", "two.so", "h.obj", "w.obj",
];

/// All that a linker would make of the file, and apart from it the entries.
fn meaning(file: &[u8]) -> (Vec<String>, Entries) {
    let (mut facts, mut sections) = (Vec::new(), Vec::new());
    if let Ok(elf) = Elf::parse(file) {
        let symbols = elf.syms.iter();
        facts.extend(
            symbols.map(|symbol| format!("{:?} {symbol:?}", elf.strtab.get_at(symbol.st_name))),
        );
        for (index, header) in elf.section_headers.iter().enumerate() {
            let range = header
                .file_range()
                .filter(|_| index != elf.header.e_shstrndx.into());
            let kind = (
                header.sh_type,
                header.sh_flags,
                header.sh_addr,
                header.sh_link,
                header.sh_info,
            );
            assert!(
                header.sh_size == 0
                    || header.sh_type == 8
                    || header.sh_offset % header.sh_addralign.max(1) == 0
            );
            let name = elf.shdr_strtab[header.sh_name].to_owned();
            sections.push((name, format!("{kind:?}"), &file[range.unwrap_or(0..0)]));
        }
    } else {
        let coff = Coff::parse(file).unwrap();
        let symbols = coff.symbols.iter().flat_map(|table| table.iter());
        facts.extend(symbols.map(|symbol| format!("{symbol:?}")));
        for header in &coff.sections {
            let (start, size) = (
                header.pointer_to_raw_data as usize,
                header.size_of_raw_data as usize,
            );
            let relocations: Vec<_> = header.relocations(file).unwrap().collect();
            let kind = format!("{} {size} {relocations:?}", header.characteristics);
            let bytes = if start == 0 {
                &[]
            } else {
                &file[start..][..size]
            };
            sections.push((header.name().unwrap().to_owned(), kind, bytes));
        }
    }
    let mut entries = Vec::new();
    for (name, kind, bytes) in sections {
        match name.strip_prefix("__CLANG_OFFLOAD_BUNDLE__") {
            Some(id) => entries.push((id.to_owned(), bytes.to_vec())),
            // What is left of an entry that could not go.
            None if name.is_empty() && bytes.is_empty() => {}
            None => facts.push(format!("{name} {kind} {}", bytes.escape_ascii())),
        }
    }
    (facts, entries)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn edits_change_nothing_but_the_entries(name in select(HOSTS), entries in entries(), keep: [bool; 6]) {
        let host = fixture(&format!("amd/{name}"));
        let facts = meaning(&host).0;
        let fat = Object::parse(&host)?.with_entries(&borrowed(&entries))?.to_vec();
        prop_assert_eq!(meaning(&fat), (facts.clone(), entries.clone()));
        let object = Object::parse(&fat)?;
        prop_assert_eq!(&contents(&object.entries()?, &fat), &entries);

        let slim = object.retain_entries(|index| keep[index])?.to_vec();
        let kept = entries.into_iter().zip(keep).filter_map(|(entry, keep)| keep.then_some(entry));
        prop_assert_eq!(meaning(&slim), (facts, kept.collect()));
    }
}

#[test]
fn a_linked_windows_file_is_read_but_not_edited() {
    assert!(section("amd/w.dll", ".hip_fat").starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
    let file = fixture("amd/w.dll");
    let result = Object::parse(&file)
        .unwrap()
        .with_entries(&[("host-x86_64", b"")]);
    assert!(result.unwrap_err().to_string().contains("cannot be edited"));
}

#[test]
fn many_sections_cannot_share_one_huge_name() {
    let host = fixture("amd/h.o");
    let mut entries = vec![("x".to_owned(), &[][..]); 1000];
    entries.push(("x".repeat(100_000), &[]));
    let mut file = Object::parse(&host)
        .unwrap()
        .with_entries(&entries)
        .unwrap()
        .to_vec();
    let last = file.len() - 64;
    for index in 1..=1000 {
        file.copy_within(last..last + 4, last - 64 * index);
    }
    assert!(
        Object::parse(&file)
            .unwrap_err()
            .to_string()
            .contains("implausibly long")
    );
}

/// Found by fuzzing.
#[test]
fn only_an_overlap_with_an_entry_is_damage() {
    let mut host = fixture("amd/two.so");
    let first = Elf::parse(&host).unwrap().header.e_shoff as usize + 64;
    host.copy_within(first..first + 64, first + 64);
    let plan = Object::parse(&host)
        .unwrap()
        .with_entries(&[("host-x86_64", b"code")]);
    let mut fat = plan.unwrap().to_vec();
    assert_eq!(Object::parse(&fat).unwrap().entries().unwrap().len(), 1);

    let offset_at = fat.len() - 64 + 24;
    fat[offset_at..][..8].copy_from_slice(&host[first + 24..][..8]);
    assert!(Object::parse(&fat).unwrap().entries().is_err());
}

/// Found by fuzzing: adding an entry changed this one, whose payload was the table of names.
#[test]
fn the_table_of_names_cannot_be_an_entry() {
    let mut fat = fixture("amd/rdc_old.o");
    let header = Elf::parse(&fat).unwrap().header;
    let at = |index: u16| header.e_shoff as usize + 64 * usize::from(index);
    let entry_name = at(header.e_shnum - 1);
    fat.copy_within(entry_name..entry_name + 4, at(header.e_shstrndx));
    let error = Object::parse(&fat).unwrap_err().to_string();
    assert!(error.contains("named as a bundle entry"), "{error}");
}

/// Found by fuzzing: an edit rewrites the headers, and so changed this entry's payload.
#[test]
fn an_entry_cannot_lie_in_the_headers() {
    let fat = |host| {
        let host = fixture(host);
        let plan = Object::parse(&host)
            .unwrap()
            .with_entries(&[("host-x86_64", b"code")]);
        plan.unwrap().to_vec()
    };
    let (elf, coff) = (fat("amd/h.o"), fat("amd/h.obj"));
    let table = Elf::parse(&elf).unwrap().header.e_shoff as u32;
    let header = Coff::parse(&coff).unwrap().header;
    let last_header = 20 + 40 * (usize::from(header.number_of_sections) - 1);
    for (file, field, offsets) in [
        (&elf, elf.len() - 64 + 24, [7, table]),
        (&coff, last_header + 20, [7, header.pointer_to_symbol_table]),
    ] {
        for offset in offsets {
            let mut file = file.clone();
            file[field..][..4].copy_from_slice(&offset.to_le_bytes());
            let error = Object::parse(&file).unwrap().entries().unwrap_err();
            assert!(error.to_string().contains("overlaps"), "{error}");
        }
    }
}

#[test]
fn the_sections_for_containers_are_known_by_name() {
    for (file, name, is_prelink) in [
        ("amd/two.so", ".hip_fatbin", false),
        ("amd/w.dll", ".hip_fat", false),
        ("amd/rdc_new.o", ".llvm.offloading", false),
        ("nvidia/partial.so", ".nv_fatbin", false),
        ("nvidia/rdc.o", "__nv_relfatbin", true),
    ] {
        let data = fixture(file);
        let object = Object::parse(&data).unwrap();
        let found = object
            .sections()
            .iter()
            .filter(|section| section.holds_containers());
        let found: Vec<_> = found
            .map(|section| (section.name, section.is_prelink()))
            .collect();
        assert_eq!(found, [(name.as_bytes(), is_prelink)], "{file}");
    }
}
