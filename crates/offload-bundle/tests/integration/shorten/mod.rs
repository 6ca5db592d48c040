//! Host files with replaced containers. `fixtures/linked/containers.c` describes the inputs.

mod damage;
mod reader;

use std::ops::Range;

use goblin::elf::Elf;
use offload_bundle::host::{Change, Layout, Slot};
use offload_bundle::{Error, Format, Plan, Result};

use self::reader::{offset_of, wrapped};
use super::*;

const LINKED: &[&str] = &[
    "bfd.so",
    "gold.so",
    "lld.so",
    "mold.so",
    "relr.so",
    "emit-relocs.so",
    "cuda.so",
    "aarch64.so",
    "patched.so",
    "fixed",
];
const OTHERS: &[&str] = &[
    "elf.o",
    "addressed.o",
    "coff.obj",
    "checksum.dll",
    "mingw.dll",
];

/// A file and the places of its containers.
#[derive(Clone, Debug)]
struct File {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
    not_shortened: Option<String>,
}

impl File {
    fn open(name: &str) -> File {
        let bytes = fixture(&format!("linked/{name}"));
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let mut done = 0;
        while let Some(start) = Format::find(&bytes[done..]).map(|at| done + at) {
            done = start + if bytes[start] == b'_' { 8088 } else { 8016 };
            ranges.push(start..done);
        }
        assert_eq!(ranges.len(), 3, "{name}");
        File {
            bytes,
            ranges,
            not_shortened: None,
        }
    }

    /// Cuts or extends each container to its length in `lens`, and reads the result back.
    fn resize(&self, lens: [Option<usize>; 3], layout: Layout) -> Result<File> {
        let contents = self.ranges.iter().zip(lens).map(|(range, len)| {
            let mut bytes = self.bytes[range.clone()].to_vec();
            bytes.resize(len.unwrap_or(range.len()), b'+');
            bytes
        });
        let contents: Vec<_> = contents.collect();
        let slots = (self.ranges.iter().zip(&contents).zip(lens))
            .map(|((range, bytes), len)| Slot::new(range.clone(), len.map(|_| Plan::of(bytes))));
        let object = Object::parse(&self.bytes)?;
        let rewritten = object.replace_containers(slots.collect(), layout)?;
        let new = File {
            bytes: rewritten.plan.to_vec(),
            ranges: rewritten.ranges,
            not_shortened: rewritten.not_shortened,
        };
        for (range, expected) in new.ranges.iter().zip(&contents) {
            assert_eq!(new.bytes[range.clone()], *expected);
        }
        self.check(&new).unwrap();
        Ok(new)
    }

    fn shorten(&self, len: usize) -> File {
        self.resize([Some(len); 3], Layout::Shortest).unwrap()
    }

    fn check(&self, new: &File) -> Result<()> {
        let moves: Vec<_> = (self.ranges.iter().cloned().zip(new.ranges.clone())).collect();
        Object::parse(&self.bytes)?.check_rewritten(&new.bytes, &moves)
    }

    /// The container that each wrapper leads to.
    fn wrapped(&self) -> Vec<usize> {
        let position = |offset| self.ranges.iter().position(|range| range.start == offset);
        (wrapped(&self.bytes)
            .into_iter()
            .map(|at| position(at).unwrap()))
        .collect()
    }

    /// The distance from the first container to the second.
    fn stride(&self) -> usize {
        self.ranges[1].start - self.ranges[0].start
    }
}

fn refusal(result: Result<File>) -> String {
    match result {
        Err(error @ (Error::Unsupported(_) | Error::DoesNotFit)) => error.to_string(),
        other => panic!("{:?}", other.map(|file| file.ranges)),
    }
}

#[test]
fn files_get_shorter_and_wrappers_follow() {
    for name in LINKED.iter().chain(OTHERS) {
        let old = File::open(name);
        let new = old.shorten(200);
        assert!(new.bytes.len() + 3 * 4096 <= old.bytes.len(), "{name}");
        assert_eq!(new.wrapped(), old.wrapped(), "{name}");
        assert_eq!(new.not_shortened, None, "{name}");
    }
}

#[test]
fn unchanged_containers_move_too() {
    for name in LINKED.iter().chain(OTHERS) {
        let old = File::open(name);
        let new = old
            .resize([Some(200), None, None], Layout::Shortest)
            .unwrap();
        assert_eq!(new.wrapped(), old.wrapped(), "{name}");
        assert!(
            new.bytes.len() < old.bytes.len() || new.stride() < old.stride(),
            "{name}"
        );
    }
}

#[test]
fn no_change_gives_the_same_bytes() {
    for name in LINKED.iter().chain(OTHERS) {
        let old = File::open(name);
        assert_eq!(
            old.resize([None; 3], Layout::Shortest).unwrap().bytes,
            old.bytes
        );
    }
}

#[test]
fn the_loader_finds_its_tables_and_the_build_id() {
    let facts = |file: &File| {
        let elf = Elf::parse(&file.bytes).unwrap();
        let symbols = elf.dynsyms.iter().map(|s| &elf.dynstrtab[s.st_name]);
        let notes = elf.iter_note_headers(&file.bytes).unwrap();
        let sections = elf.iter_note_sections(&file.bytes, None).unwrap();
        let notes: Vec<_> = notes
            .chain(sections)
            .map(|note| note.unwrap().desc)
            .collect();
        let names: Vec<_> = symbols.collect();
        format!(
            "{} {:?} {names:?} {notes:?}",
            elf.header.e_phoff, elf.libraries
        )
    };
    for name in LINKED {
        let old = File::open(name);
        assert_eq!(facts(&old.shorten(200)), facts(&old), "{name}");
    }
}

#[test]
fn an_exported_container_keeps_its_symbol() {
    let new = File::open("bfd.so").shorten(200);
    let elf = Elf::parse(&new.bytes).unwrap();
    for (symbols, names) in [(&elf.dynsyms, &elf.dynstrtab), (&elf.syms, &elf.strtab)] {
        let symbol = (symbols.iter().find(|s| &names[s.st_name] == "second")).unwrap();
        let start = offset_of(&elf, symbol.st_value) as usize;
        assert_eq!(start..start + symbol.st_size as usize, new.ranges[1]);
    }
}

#[test]
fn shortening_again_adds_no_segment() {
    let count = |file: &File| Elf::parse(&file.bytes).unwrap().program_headers.len();
    for name in LINKED.iter().filter(|name| **name != "cuda.so") {
        let old = File::open(name);
        let once = old
            .resize([Some(200), Some(200), None], Layout::Shortest)
            .unwrap();
        let twice = once.shorten(100);
        let sizes = [&twice, &once, &old].map(|file| file.bytes.len());
        assert!(sizes[0] < sizes[1] && sizes[1] < sizes[2], "{name}");
        assert_eq!(count(&twice), count(&once), "{name}");
        assert_eq!(twice.wrapped(), old.wrapped(), "{name}");
    }
}

#[test]
fn containers_whose_address_is_held_stay() {
    for name in [
        "addressed.so",
        "addressed-aarch64.so",
        "addressed-fixed",
        "addressed.dll",
        "unwrapped.so",
    ] {
        let old = File::open(name);
        let new = old.shorten(200);
        assert_eq!(new.stride(), old.stride(), "{name}");
        assert_eq!(new.wrapped(), old.wrapped(), "{name}");
        assert!(new.bytes.len() < old.bytes.len(), "{name}");
    }
}

#[test]
fn a_container_without_a_wrapper_keeps_all_its_space() {
    let old = File::open("unwrapped.so");
    let new = old.shorten(200);
    assert!(new.ranges[2].start >= new.ranges[1].start + old.ranges[1].len());

    for name in ["bfd.so", "elf.o"] {
        let mut old = File::open(name);
        while let Some(at) = memchr::memmem::find(&old.bytes, b"FatBinSegment") {
            old.bytes[at] = b'X';
        }
        let new = old.shorten(200);
        assert_eq!(new.stride(), old.stride(), "{name}");
        let elf = Elf::parse(&new.bytes).unwrap();
        let last = new.ranges[2].start..new.ranges[2].start + old.ranges[2].len();
        let mut sections = elf.section_headers.iter().filter_map(|it| it.file_range());
        assert!(
            sections.any(|it| it.contains(&last.start) && it.end >= last.end),
            "{name}"
        );
    }
}

#[test]
fn appended_data_stays_at_its_offset() {
    for name in ["bfd.so", "fixed", "elf.o"] {
        let mut old = File::open(name);
        old.bytes.extend(b"payload");
        let new = old.shorten(200);
        assert_eq!(new.bytes.len(), old.bytes.len(), "{name}");
        assert!(new.bytes.ends_with(b"payload"), "{name}");
    }
}

#[test]
fn a_container_that_is_pointed_into_cannot_change() {
    for name in ["inside.so", "inside.o"] {
        let old = File::open(name);
        for layout in [Layout::Shortest, Layout::Kept] {
            assert!(refusal(old.resize([Some(200); 3], layout)).contains("middle"));
        }
        let new = old.resize([Some(200), None, Some(200)], Layout::Shortest);
        assert_eq!(new.unwrap().wrapped(), old.wrapped(), "{name}");
    }
}

#[test]
fn containers_grow_in_objects_and_into_free_space() {
    for name in ["elf.o", "coff.obj"] {
        let old = File::open(name);
        assert_eq!(old.shorten(20_000).wrapped(), old.wrapped());
    }
    for name in ["bfd.so", "checksum.dll"] {
        let old = File::open(name);
        let new = old.resize([Some(12_000), Some(200), Some(200)], Layout::Shortest);
        assert_eq!(new.unwrap().wrapped(), old.wrapped());
        assert!(refusal(old.resize([Some(20_000); 3], Layout::Shortest)).contains("larger"));
    }
}

#[test]
fn containers_grow_back_into_the_addresses_that_they_freed() {
    for name in LINKED
        .iter()
        .chain(OTHERS)
        .filter(|name| **name != "cuda.so")
    {
        let old = File::open(name);
        let new = old
            .shorten(200)
            .resize([Some(5000), None, None], Layout::Shortest);
        assert_eq!(new.unwrap().wrapped(), old.wrapped(), "{name}");
    }
}

#[test]
fn a_kept_layout_changes_only_the_containers() {
    for (name, layout) in [("bfd.so", Layout::Kept), ("i386.so", Layout::Shortest)] {
        let old = File::open(name);
        let new = old.resize([Some(200); 3], layout).unwrap();
        let mut expected = old.bytes.clone();
        (old.ranges.iter()).for_each(|range| expected[range.start + 200..range.end].fill(0));
        assert_eq!(new.bytes, expected);
        let has_reason = new.not_shortened.is_some_and(|why| why.contains("64-bit"));
        assert_eq!(has_reason, layout == Layout::Shortest);
    }
}

/// The linker's checksum shows that the sum here is the right one.
#[test]
fn a_dll_keeps_a_true_checksum() {
    let is_true = |file: &[u8]| {
        let at = usize::from(u16::from_le_bytes([file[0x3c], file[0x3d]])) + 88;
        let words = [&file[..at], &file[at + 4..]].concat();
        let sum = words.as_chunks().0.iter().fold(0, |sum: u32, word| {
            let sum = sum + u32::from(u16::from_le_bytes(*word));
            (sum & 0xffff) + (sum >> 16)
        });
        file[at..at + 4] == (sum + file.len() as u32).to_le_bytes()
    };
    let old = File::open("checksum.dll");
    assert!(is_true(&old.bytes));
    for layout in [Layout::Shortest, Layout::Kept] {
        assert!(is_true(&old.resize([Some(201); 3], layout).unwrap().bytes));
    }
}

#[test]
fn signed_and_extended_dlls_are_not_shortened() {
    let mut old = File::open("checksum.dll");
    let len = old.bytes.len() as u32;
    old.bytes.extend(b"appended");
    assert!(old.shorten(200).not_shortened.unwrap().contains("appended"));
    let certificate = usize::from(old.bytes[0x3c]) + 168;
    old.bytes[certificate..][..8].copy_from_slice(&(8 << 32 | u64::from(len)).to_le_bytes());
    assert!(refusal(old.resize([Some(200); 3], Layout::Kept)).contains("signed"));
}

#[test]
fn offload_binaries_stay_end_to_end() {
    let (file, record) = (
        fixture("amd/rdc_new.o"),
        section("nvidia/clang.o", ".llvm.offloading"),
    );
    let range_in = |file: &[u8]| {
        let object = Object::parse(file).unwrap();
        let found = object.sections().iter().find(|s| s.holds_containers());
        found.unwrap().range.clone().unwrap()
    };
    let object = Object::parse(&file).unwrap();
    let slots = vec![Slot::new(range_in(&file), Some(Plan::of(&record)))];
    let rewritten = object.replace_containers(slots.clone(), Layout::Shortest);
    let new = rewritten.unwrap().plan.to_vec();
    assert_eq!(new[range_in(&new)], record);
    assert!(object.replace_containers(slots, Layout::Kept).is_err());
}

#[test]
fn entries_are_kept_removed_and_replaced() {
    for host in ["amd/h.o", "amd/ppc64.o", "amd/h.obj", "amd/bigobj.obj"] {
        let host = fixture(host);
        let ids = [900, 906, 908].map(|gpu| format!("hip-amdgcn-amd-amdhsa--gfx{gpu}"));
        let entries = ids.each_ref().map(|id| (id, &b"old"[..]));
        let old = Object::parse(&host)
            .unwrap()
            .with_entries(&entries)
            .unwrap()
            .to_vec();
        let longer = Change::Replace(Plan::of(&b"much longer"[..]));
        let object = Object::parse(&old).unwrap();
        let plan = object.replace_entries(vec![longer, Change::Remove, Change::Keep]);
        let new = plan.unwrap().to_vec();
        let [first, _, third] = ids.clone();
        assert_eq!(
            contents(&Object::parse(&new).unwrap().entries().unwrap(), &new),
            [(first, b"much longer".to_vec()), (third, b"old".to_vec())]
        );
    }
}

#[test]
fn needed_libraries_are_the_loaders() {
    for (name, expected) in [
        ("linked/patched.so", &[&b"libamdhip64.so.6"[..]][..]),
        ("linked/elf.o", &[]),
        ("linked/imports.dll", &[b"amdhip64_6.dll"]),
    ] {
        let file = fixture(name);
        assert_eq!(Object::parse(&file).unwrap().needed_libraries(), expected);
    }
}

#[test]
fn the_offset_of_an_empty_pe_section_may_be_past_the_end() {
    let mut old = File::open("checksum.dll");
    let header = memchr::memmem::find(&old.bytes, b".rdata\0\0").unwrap();
    let end = old.bytes.len() as u32;
    old.bytes[header + 16..][..4].fill(0);
    old.bytes[header + 20..][..4].copy_from_slice(&end.to_le_bytes());
    // The export and debug directories lay in that section.
    let directories = 0x78 + 136;
    for index in [0, 6] {
        old.bytes[directories + 8 * index..][..8].fill(0);
    }
    let new = old.shorten(200);
    assert!(new.bytes.len() + 3 * 4096 <= old.bytes.len());
    assert_eq!(new.wrapped(), old.wrapped());
}

#[test]
fn a_pe_file_whose_empty_symbol_table_lies_among_containers_keeps_its_length() {
    let mut old = File::open("checksum.dll");
    let (symbols, padding) = (0x78 + 12, old.ranges[0].end as u64);
    // The offset, and a count of 0.
    old.bytes[symbols..][..8].copy_from_slice(&padding.to_le_bytes());
    old.bytes.truncate(0x6c00);
    let new = old.shorten(200);
    assert_eq!(new.bytes.len(), old.bytes.len());
    assert!(new.not_shortened.unwrap().contains("PE headers"));
}
