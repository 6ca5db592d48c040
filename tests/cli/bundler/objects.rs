//! Bundles that are sections of a host object. goblin reads what is written.

use goblin::elf::Elf;
use goblin::elf::section_header::{SHF_EXCLUDE, SHT_NOBITS, SHT_PROGBITS};
use goblin::pe::Coff;
use goblin::pe::section_table::IMAGE_SCN_CNT_UNINITIALIZED_DATA;

use super::*;
use craft::{MAGIC, field, with_field};

type Sections<'a> = Vec<(String, &'a [u8])>;

pub fn elf_sections(file: &[u8]) -> Sections<'_> {
    let elf = Elf::parse(file).unwrap();
    let section = |header: &goblin::elf::SectionHeader| {
        let range = header.file_range().filter(|_| header.sh_type != SHT_NOBITS);
        (
            elf.shdr_strtab[header.sh_name].to_owned(),
            &file[range.unwrap_or(0..0)],
        )
    };
    elf.section_headers.iter().skip(1).map(section).collect()
}

/// The sections but for the table of their names, which any edit changes.
fn elf_contents(file: &[u8]) -> Sections<'_> {
    let mut sections = elf_sections(file);
    sections.remove(usize::from(Elf::parse(file).unwrap().header.e_shstrndx) - 1);
    sections
}

fn elf_symbols(file: &[u8]) -> Vec<(&str, usize, u64)> {
    let elf = Elf::parse(file).unwrap();
    let symbols = elf.syms.iter();
    symbols
        .map(|symbol| {
            (
                elf.strtab.get_at(symbol.st_name).unwrap(),
                symbol.st_shndx,
                symbol.st_value,
            )
        })
        .collect()
}

fn coff_sections(file: &[u8]) -> Vec<(String, u32, &[u8])> {
    let sections = Coff::parse(file).unwrap().sections.into_iter();
    sections
        .map(|section| {
            let (start, size) = (
                section.pointer_to_raw_data as usize,
                section.size_of_raw_data as usize,
            );
            // llvm-objcopy gives `.bss` contents, which mean nothing.
            let contents = if section.characteristics & IMAGE_SCN_CNT_UNINITIALIZED_DATA != 0 {
                &[]
            } else {
                &file[start..][..size]
            };
            (
                section.name().unwrap().to_owned(),
                section.characteristics,
                contents,
            )
        })
        .collect()
}

/// Bundles a host object with `device` into `fat`.
fn fatten(dir: &Dir, host: &str) -> Vec<u8> {
    dir.write("device", "device");
    let line = format!("-type=o -targets={HOST},{GFX906} -input={host} -input=device -output=fat");
    // There is no llvm-objcopy to be found.
    dir.command(&line).env("PATH", "").run().succeeds_quietly();
    dir.read("fat")
}

fn added() -> [(String, &'static [u8]); 2] {
    [
        (format!("{MAGIC}{HOST}"), b"\0"),
        (format!("{MAGIC}{GFX906}"), b"device"),
    ]
}

#[test]
fn elf_hosts_gain_excluded_sections_and_lose_them_again() {
    let dir = Dir::with(&[
        "amd/h.o",
        "amd/i386.o",
        "amd/ppc64.o",
        "amd/comdat.o",
        "amd/debug.o",
    ]);
    for name in dir.names(".") {
        let (host, fat) = (dir.read(&name), fatten(&dir, &name));
        assert_eq!(
            elf_contents(&fat),
            [elf_contents(&host), added().into()].concat()
        );
        assert_eq!(elf_symbols(&fat), elf_symbols(&host));
        for header in Elf::parse(&fat)
            .unwrap()
            .section_headers
            .iter()
            .rev()
            .take(2)
        {
            let expected = (SHT_PROGBITS, u64::from(SHF_EXCLUDE), 1);
            assert_eq!(
                (header.sh_type, header.sh_flags, header.sh_addralign),
                expected
            );
        }
        assert_eq!(unbundled(&dir, "o", "fat", GFX906), b"device");
        assert_eq!(
            elf_sections(&unbundled(&dir, "o", "fat", HOST)),
            elf_sections(&host)
        );
    }
}

#[test]
fn objects_from_each_clang_are_taken_apart() {
    let dir = Dir::with(&["amd/rdc15.o", "amd/rdc19.o", "amd/rdc_old.o"]);
    for name in dir.names(".") {
        let fat = dir.read(&name);
        let (entries, rest): (Sections<'_>, Sections<'_>) = elf_contents(&fat)
            .into_iter()
            .partition(|section| section.0.starts_with(MAGIC));
        let device = entries
            .iter()
            .find(|section| section.0.ends_with("gfx908"))
            .unwrap();
        assert_eq!(unbundled(&dir, "o", &name, GFX908), device.1);
        let host = unbundled(&dir, "o", &name, HOST);
        assert_eq!(elf_contents(&host), rest);
        assert_eq!(elf_symbols(&host), elf_symbols(&fat));
    }
}

#[test]
fn a_coff_host_gets_the_sections_that_llvm_gives_it() {
    let dir = Dir::with(&["amd/h.obj", "amd/k908.co", "amd/bundled.obj"]);
    let (host, device) = (
        "host-x86_64-pc-windows-msvc",
        "hipv4-amdgcn-amd-amdhsa--gfx908",
    );
    dir.run(&format!(
        "-type=o -targets={host},{device} -input=h.obj -input=k908.co -output=fat"
    ))
    .succeeds_quietly();
    assert_eq!(
        coff_sections(&dir.read("fat")),
        coff_sections(&dir.read("bundled.obj"))
    );
    for fat in ["fat", "bundled.obj"] {
        assert_eq!(unbundled(&dir, "o", fat, device), dir.read("k908.co"));
        assert_eq!(
            coff_sections(&unbundled(&dir, "o", fat, host)),
            coff_sections(&dir.read("h.obj"))
        );
    }
}

/// Each section's flags, contents and relocations. goblin does not read this variant.
fn bigobj_sections(file: &[u8]) -> Vec<(u64, &[u8], &[u8])> {
    let headers = file[56..].chunks(40).take(field(file, 44, 4) as usize);
    let part = |at: u64, len: u64| {
        if at == 0 {
            &[][..]
        } else {
            &file[at as usize..][..len as usize]
        }
    };
    headers
        .map(|header| {
            let contents = part(field(header, 20, 4), field(header, 16, 4));
            let relocations = part(field(header, 24, 4), 10 * field(header, 32, 2));
            (field(header, 36, 4), contents, relocations)
        })
        .collect()
}

#[test]
fn a_bigobj_host_stays_one_and_comes_back() {
    let dir = Dir::with(&["amd/bigobj.obj"]);
    let (host, fat) = (dir.read("bigobj.obj"), fatten(&dir, "bigobj.obj"));
    assert_eq!(fat[..44], host[..44]);
    let entries = added().map(|(_, payload)| (0x4000_0800, payload, &[][..]));
    assert_eq!(
        bigobj_sections(&fat),
        [bigobj_sections(&host), entries.into()].concat()
    );
    assert_eq!(unbundled(&dir, "o", "fat", GFX906), b"device");

    let back = unbundled(&dir, "o", "fat", HOST);
    assert_eq!(bigobj_sections(&back), bigobj_sections(&host));
    assert!(
        back.ends_with(&host[field(&host, 48, 4) as usize..]),
        "the symbols differ"
    );
}

/// LLVM 15 finds IDs only as given, and LLVM 19 finds the host only with a final dash.
#[test]
fn a_legacy_caller_gets_both_spellings_of_the_host() {
    let dir = Dir::with(&["amd/h.o", "amd/k906.co"]);
    let ids = [
        "hip-amdgcn-amd-amdhsa-gfx906",
        "host-x86_64-pc-linux-gnu",
        HOST,
    ];
    dir.run(&format!(
        "-type=o -targets={},{} -input=k906.co -input=h.o -output=fat",
        ids[0], ids[1]
    ))
    .succeeds_quietly();
    let fat = dir.read("fat");
    let names = elf_sections(&fat).into_iter().map(|section| section.0);
    assert!(
        names
            .filter(|name| name.starts_with(MAGIC))
            .eq(ids.map(|id| format!("{MAGIC}{id}")))
    );
    assert_eq!(unbundled(&dir, "o", "fat", ids[1]), dir.read("h.o"));
}

/// LLVM empties the file and then fails.
#[test]
fn the_output_may_be_an_input() {
    let dir = Dir::with(&["amd/debug.o"]);
    dir.write("fat", dir.read("debug.o"));
    assert!(elf_sections(&fatten(&dir, "fat")).ends_with(&added()));
    dir.run(&format!(
        "-unbundle -type=o -targets={HOST},{GFX906} -input=fat -output=fat -output=out"
    ))
    .succeeds_quietly();
    assert_eq!(
        (dir.read("fat"), dir.text("out")),
        (dir.read("debug.o"), "device".into())
    );
}

#[test]
fn a_host_object_may_come_through_a_pipe() {
    let dir = Dir::with(&["amd/h.o"]);
    let fat = fatten(&dir, "h.o");
    let line = format!("-type=o -targets={HOST},{GFX906} -input=- -input=device -output=-");
    assert_eq!(
        dir.command(&line)
            .stdin(dir.read("h.o"))
            .run()
            .succeeds_quietly()
            .stdout,
        fat
    );
}

#[test]
fn alignment_and_compression_leave_sections_alone() {
    let dir = Dir::with(&["amd/h.o"]);
    let fat = fatten(&dir, "h.o");
    dir.write("host", dir.read("h.o"));
    let line = format!(
        "{} -compress -bundle-align=4096 -output=-",
        bundle_pair("o")
    );
    assert_eq!(dir.run(&line).succeeds_quietly().stdout, fat);
}

/// LLVM takes it for the host's placeholder, and gives the host object.
#[test]
fn a_device_payload_of_one_zero_is_just_that() {
    let dir = Dir::with(&["amd/h.o"]);
    dir.write("host", dir.read("h.o")).write("device", "\0");
    dir.run(&format!("{} -output=fat", bundle_pair("o")))
        .succeeds_quietly();
    assert_eq!(unbundled(&dir, "o", "fat", GFX906), b"\0");
}

#[test]
fn mach_o_and_wasm_hosts_are_refused() {
    let dir = inputs();
    for magic in [b"\xcf\xfa\xed\xfe", b"\0asm"] {
        dir.write("host", [&magic[..], &[0; 60]].concat());
        dir.run(&format!("{} -output=fat", bundle_pair("o")))
            .fails_with("'host': only ELF and COFF");
    }
}

/// goblin does not follow extended numbering, so the header is checked directly.
#[test]
fn section_counts_cross_0xff00_in_both_directions() {
    let dir = Dir::with(&["amd/h.o"]);
    let small = dir.read("h.o");
    let (table_at, own) = (field(&small, 0x28, 8) as usize, field(&small, 0x3c, 2));
    let counts = |file: &[u8]| {
        (
            field(file, 0x3c, 2),
            field(file, field(file, 0x28, 8) as usize + 32, 8),
        )
    };
    let expected = |count| {
        if count < 0xff00 {
            (count, 0)
        } else {
            (0, count)
        }
    };
    for count in [0xfefd, 0xfefe, 0xff00, 70_000] {
        let empty = with_field(&[0; 64], 4, 4, SHT_PROGBITS.into());
        let host = [small.clone(), empty.repeat((count - own) as usize)].concat();
        let host = with_field(&host, 0x3c, 2, expected(count).0);
        dir.write(
            "host",
            with_field(&host, table_at + 32, 8, expected(count).1),
        );
        assert_eq!(counts(&fatten(&dir, "host")), expected(count + 2));
        assert_eq!(unbundled(&dir, "o", "fat", GFX906), b"device");
        assert_eq!(counts(&unbundled(&dir, "o", "fat", HOST)), expected(count));
    }
}

/// `ld -r` moves entries in among the other sections, and joins the hosts' placeholders.
#[test]
fn an_object_from_a_partial_link_keeps_its_numbering() {
    let dir = Dir::with(&["amd/joined.o", "amd/k906.co", "amd/k908.co"]);
    assert_eq!(
        unbundled(&dir, "o", "joined.o", GFX906),
        dir.read("k906.co")
    );
    assert_eq!(
        unbundled(&dir, "o", "joined.o", GFX908),
        dir.read("k908.co")
    );
    let (fat, host) = (dir.read("joined.o"), unbundled(&dir, "o", "joined.o", HOST));
    let mut expected = elf_contents(&fat);
    for section in expected
        .iter_mut()
        .filter(|section| section.0.starts_with(MAGIC))
    {
        *section = (String::new(), &[]);
    }
    assert_eq!(elf_contents(&host), expected);
    assert_eq!(elf_symbols(&host), elf_symbols(&fat));
}
