//! `--drop`, judged by another reader of ELF.

use goblin::elf::Elf;
use goblin::elf::program_header::PT_LOAD;

use super::*;
use crate::inspect::{images, with_fixtures};
use crate::util::craft::with_field;
use crate::util::fixture_bytes;

/// The name and the contents of each section that has a name.
fn sections(file: &[u8]) -> Vec<(&str, &[u8])> {
    let elf = Elf::parse(file).unwrap();
    let all = elf.section_headers.iter().map(|it| {
        let name = elf.shdr_strtab.get_at(it.sh_name).unwrap();
        (name, &file[it.file_range().unwrap_or_default()])
    });
    all.filter(|(name, _)| !name.is_empty()).collect()
}

fn stripped(dir: &Dir, name: &str, list: &str) -> Vec<u8> {
    dir.run(&format!("shrink {name} --drop {list} -o out"))
        .succeeds();
    dir.run(&format!("shrink out --drop {list} --in-place"))
        .prints("Nothing was changed");
    dir.read("out")
}

#[test]
fn a_host_file_loses_just_what_is_named() {
    for name in ["host.so", "patched.so", "host.o"] {
        let dir = Dir::new();
        let old = fixture_bytes(&format!("debug/{name}"));
        dir.write(name, &old);
        for list in ["debug", "symbols", "debug,symbols"] {
            let goes = |section: &str| {
                list.contains("debug") && section.contains(".debug_")
                    || list.contains("symbols")
                        && name != "host.o"
                        && [".symtab", ".strtab"].contains(&section)
            };
            let new = stripped(&dir, name, list);
            let mut expected = sections(&old);
            expected.retain(|(section, _)| !goes(section));
            assert!(sections(&new) == expected, "{name} {list}");
            assert!(!list.contains("debug") || new.len() < old.len() - 8192);

            let loads = |file: &[u8]| -> Vec<_> {
                let segments = Elf::parse(file).unwrap().program_headers.into_iter();
                let loads = segments.filter(|it| it.p_type == PT_LOAD);
                loads
                    .map(|it| (it.p_vaddr, it.p_filesz, it.p_offset % it.p_align))
                    .collect()
            };
            assert_eq!(loads(&new), loads(&old));
        }
    }
}

#[test]
fn what_needs_its_bytes_is_not_stripped() {
    let dir = with_fixtures();
    dir.write(
        "appended.so",
        [fixture_bytes("debug/host.so"), b"PK".to_vec()].concat(),
    )
    .write("relocs.so", fixture_bytes("linked/emit-relocs.so"));
    for name in ["appended.so", "relocs.so", "amd/two.debug", "amd/k906.co"] {
        let list = if name.ends_with("debug") {
            "debug,symbols"
        } else {
            "symbols"
        };
        assert!(stripped(&dir, name, list) == dir.read(name), "{name}");
    }
    dir.run("shrink appended.so --drop debug -n")
        .prints("it was not stripped");
}

#[test]
fn images_lose_their_line_tables_and_keep_their_symbols() {
    let dir = with_fixtures();
    dir.write("lines.fatbin", fixture_bytes("debug/lines.fatbin"));
    for name in ["lines.fatbin", "amd/debug.o"] {
        let before = contents(&dir, name);
        stripped(&dir, name, "debug,symbols");
        let after = contents(&dir, "out");
        assert_eq!(before.len(), after.len());
        for (old, new) in before.iter().zip(&after) {
            let is_usual =
                |section: &str| name.ends_with("fatbin") && section.ends_with("debug_frame");
            let mut expected = sections(&old.1);
            expected.retain(|(section, _)| !section.contains("debug_") || is_usual(section));
            assert!(old.0 == new.0 && sections(&new.1) == expected && new.1.len() < old.1.len());
        }
        dir.run(&format!("diff --exit-code {name} out")).succeeds();
    }
}

#[test]
fn prelink_cubins_go_only_beside_their_linked_form() {
    let dir = with_fixtures();
    let listed = |name| images(&dir, name, "section target kind");
    let mut expected = listed("nvidia/rdc.so");
    let count = expected.len();
    expected.retain(|it| !(it.starts_with("__nv_relfatbin") && it.ends_with("cubin")));
    assert!(expected.len() < count);
    stripped(&dir, "nvidia/rdc.so", "prelink,symbols");
    assert_eq!(listed("out"), expected);
    dir.run("verify out").succeeds();
    dir.run("diff --gpu sm_90 --exit-code nvidia/rdc.so out")
        .succeeds();
    stripped(&dir, "nvidia/rdc.o", "prelink");
    assert_eq!(listed("out"), listed("nvidia/rdc.o"));
}

#[test]
fn an_empty_segment_amid_the_debug_data_stays_aligned() {
    let file = fixture_bytes("debug/host.so");
    let elf = Elf::parse(&file).unwrap();
    let index = elf
        .program_headers
        .iter()
        .position(|it| it.p_filesz == 0)
        .unwrap();
    let debug = elf
        .section_headers
        .iter()
        .filter(|it| !it.is_alloc())
        .max_by_key(|it| it.sh_size);
    let (at, offset) = (64 + 56 * index, debug.unwrap().sh_offset + 5000);
    let file = with_field(&with_field(&file, at + 8, 8, offset), at + 48, 8, 4096);
    let dir = Dir::new();
    dir.write("in.so", file);
    let new = stripped(&dir, "in.so", "debug");
    let moved = Elf::parse(&new).unwrap().program_headers[index].p_offset;
    assert!(moved % 4096 == offset % 4096 && moved < offset.min(new.len() as u64));
}

#[test]
fn a_file_with_impossible_headers_is_not_stripped() {
    let file = fixture_bytes("debug/host.so");
    let elf = Elf::parse(&file).unwrap();
    let is_comment = |it: &_| elf.shdr_strtab.get_at(*it) == Some(".comment");
    let mut names = elf.section_headers.iter().map(|it| it.sh_name);
    let comment = elf.header.e_shoff as usize + 64 * names.position(|it| is_comment(&it)).unwrap();
    let dir = Dir::new();
    dir.write("overlapping.so", with_field(&file, comment + 24, 8, 40))
        .write("misaligned.so", with_field(&file, 64 + 48, 8, 24));
    for name in ["overlapping.so", "misaligned.so"] {
        assert!(stripped(&dir, name, "debug") == dir.read(name), "{name}");
    }
}
