//! Device code in a program's data, and files whose code cannot be read.

use super::check::verdict;
use super::*;
use crate::util::craft::{Ccob, ZSTD, archive, bundle, noise};
use crate::util::fixture_bytes;

/// An object whose one data section holds `parts`, with other data between them.
fn object_with(parts: &[&[u8]]) -> Vec<u8> {
    let mut file = fixture_bytes("amd/h.o");
    let elf = goblin::elf::Elf::parse(&file).unwrap();
    let is_data =
        |header: &goblin::elf::SectionHeader| &elf.shdr_strtab[header.sh_name] == ".comment";
    let index = elf.section_headers.iter().position(is_data).unwrap();
    let header = elf.header.e_shoff as usize + 64 * index;
    let (start, data) = (file.len() as u64, amid_data(parts));
    file[header + 8] = goblin::elf::section_header::SHF_ALLOC as u8;
    file[header + 24..][..8].copy_from_slice(&start.to_le_bytes());
    file[header + 32..][..8].copy_from_slice(&(data.len() as u64).to_le_bytes());
    [file, data].concat()
}

fn amid_data(parts: &[&[u8]]) -> Vec<u8> {
    let filler = [&b"\0"[..], &noise(1, 101), b"\0"].concat();
    [&filler[..], &parts.join(&filler[..]), &filler].concat()
}

#[test]
fn each_kind_is_found_in_a_data_section_and_in_a_named_file() {
    let dir = Dir::new();
    let plain = bundle(&[(GFX908, &fixture_bytes("amd/k908.co"))]);
    for (part, expected, fits, other) in [
        (
            fixture_bytes("amd/k1100.co"),
            "gfx1100 amdgpu",
            "gfx1100",
            "gfx1030",
        ),
        (
            fixture_bytes("nvidia/k80.cubin"),
            "sm_80 cubin",
            "sm_80",
            "sm_75",
        ),
        (plain.clone(), "gfx908 amdgpu", "gfx908", "gfx1100"),
        (
            Ccob::new(2, ZSTD, &plain).bytes(),
            "gfx908 amdgpu",
            "gfx908",
            "gfx1100",
        ),
        (
            fixture_bytes("nvidia/v13_sm_90a.ptx"),
            "sm_90a ptx",
            "sm_90",
            "sm_75",
        ),
    ] {
        dir.write("lib.o", object_with(&[&part]))
            .write("blob", amid_data(&[&part]));
        for file in ["lib.o", "blob"] {
            assert_eq!(images(&dir, file, "target kind"), [expected]);
            let runs = if expected.ends_with("ptx") {
                "jit"
            } else {
                "native"
            };
            assert_eq!(verdict(&dir, file, fits), runs, "{expected}");
            assert_eq!(verdict(&dir, file, other), "no", "{expected}");
        }
    }
}

#[test]
fn what_is_found_is_extracted_whole_and_is_at_its_offset() {
    let dir = Dir::new();
    for name in ["amd/k908.co", "nvidia/k80.cubin", "nvidia/v13_sm_75.ptx"] {
        let code = fixture_bytes(name);
        let file = archive(&[("unit.o", &object_with(&[&code]))]);
        dir.write("lib.a", &file)
            .write("lib.zip", zip(&[("lib.a", &file)]));
        assert!(
            dir.run("unbundle lib.a -o -").succeeds().stdout == code,
            "{name}"
        );
        let offset = memchr::memmem::find(&file, &code).unwrap();
        assert_eq!(images(&dir, "lib.a", "offset"), [offset.to_string()]);
        assert_eq!(images(&dir, "lib.zip", "offset"), ["null"]);
    }
}

#[test]
fn lookalikes_and_documentation_are_passed_over() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k908.co"));
    let strings = b"__CLANG_OFFLOAD_BUNDLE__\0\0\0\0\0\0\0\0CCOB\0.version 8.0\n.target %s\n\0";
    dir.write(
        "tree/lib.o",
        object_with(&[&strings.repeat(200), &code[..code.len() / 2]]),
    );
    let example = [
        b"For example:\n",
        &fixture_bytes("nvidia/v13_sm_75.ptx")[..],
    ]
    .concat();
    dir.write("tree/README", example);
    assert_eq!(verdict(&dir, "tree", "gfx908"), "host-only");
}

#[test]
fn embedded_code_is_judged_as_a_set() {
    let dir = Dir::new();
    let [k906, k908, other] =
        ["k906", "k908", "v5"].map(|name| fixture_bytes(&format!("amd/{name}.co")));
    dir.write("bare.o", object_with(&[&k906, &k908]));
    dir.write(
        "bundles.o",
        object_with(&[&bundle(&[(GFX906, &k906)]), &bundle(&[(GFX908, &k908)])]),
    );
    for file in ["bare.o", "bundles.o"] {
        assert_eq!(verdict(&dir, file, "gfx906"), "native");
        assert_eq!(verdict(&dir, file, "gfx908"), "native");
        assert_eq!(verdict(&dir, file, "gfx1100"), "no");
    }
    dir.write("uneven.o", object_with(&[&k906, &k908, &other]));
    assert_eq!(verdict(&dir, "uneven.o", "gfx908"), "partial");
}

#[test]
fn prune_and_shrink_leave_embedded_code_alone() {
    let dir = Dir::new();
    let (library, code) = (
        object_with(&[&fixture_bytes("amd/k906.co")]),
        fixture_bytes("amd/k908.co"),
    );
    dir.write("tree/lib.o", &library)
        .write("tree/k908.co", &code);
    dir.run("prune tree --keep gfx908 -o pruned").succeeds();
    dir.run("shrink tree -o shrunk").succeeds();
    assert!(dir.read("pruned/lib.o") == library && dir.read("shrunk/lib.o") == library);
    let blob = amid_data(&[&code, &library]);
    dir.write("blob", &blob)
        .run("prune blob --keep gfx908 -o out")
        .succeeds();
    assert!(dir.read("out") == blob);
}

#[test]
fn code_that_only_a_compiler_reads_is_unknown() {
    let dir = with_fixtures();
    for (file, gpu, reason) in [
        ("nvidia/one.ltoir", "sm_89", "LTO-IR"),
        ("nvidia/one.optixir", "sm_89", "OptiX-IR"),
        ("nvidia/host_lto.o", "sm_75", "host LTO object"),
        ("amd/host_lto.o", "gfx906", "host LTO object"),
    ] {
        let member = archive(&[("h.o", &dir.read("amd/h.o")), ("k.o", &dir.read(file))]);
        dir.write("lib.a", member)
            .write("lib.zip", zip(&[("k", &dir.read(file))]));
        for path in [file, "lib.a", "lib.zip"] {
            assert_eq!(verdict(&dir, path, gpu), "unknown", "{file} in {path}");
            dir.run(&format!("list {path}")).succeeds().prints(reason);
        }
    }
    assert_eq!(verdict(&dir, "amd/h_lto.o", "gfx906"), "host-only");
}

#[test]
fn a_git_lfs_pointer_in_a_librarys_place_is_unknown() {
    let dir = Dir::new();
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n";
    dir.write("tree/logo.png", pointer)
        .write("tree/k.co", fixture_bytes("amd/k908.co"));
    assert_eq!(verdict(&dir, "tree", "gfx908"), "native");
    dir.write("tree/libk.so.1", pointer);
    dir.run("check --gpu gfx908 tree")
        .exits(1)
        .prints("libk.so.1: it is a Git LFS pointer");
}

#[test]
fn ptx_is_read_behind_long_comments_and_in_utf_16() {
    let dir = Dir::with(&["nvidia/v13_sm_90a.ptx"]);
    let ptx = dir.text("v13_sm_90a.ptx");
    let long = "// A line of a licence.\n".repeat(5000) + &ptx;
    let wide = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}\n\n{text}").encode_utf16().flat_map(bytes))
    };
    let names = |path: &str| {
        rows(
            &dir.run(&format!("kernels --ptx --json {path}")).json()["kernels"],
            "target name",
        )
    };
    assert!(!names("v13_sm_90a.ptx").is_empty());
    for text in [
        long.clone().into_bytes(),
        wide(&ptx, u16::to_le_bytes),
        wide(&long, u16::to_be_bytes),
    ] {
        dir.write("tree/k", &text)
            .write("k.zip", zip(&[("k", &text)]));
        for path in ["tree", "k.zip"] {
            assert_eq!(verdict(&dir, path, "sm_75"), "no");
            assert_eq!(names(path), names("v13_sm_90a.ptx"));
        }
    }
}

#[test]
fn list_gives_versions() {
    let dir = with_fixtures();
    for version in ["4", "5", "6"] {
        assert_eq!(
            images(&dir, &format!("amd/v{version}.co"), "version"),
            [version]
        );
    }
    let ptx = String::from_utf8(fixture_bytes("nvidia/expected/multi.1.sm_90a.ptx")).unwrap();
    let isa = ptx
        .lines()
        .find_map(|line| line.strip_prefix(".version "))
        .unwrap();
    let listed = images(&dir, "nvidia/multi.so --kind ptx", "version offset");
    assert_eq!(listed[0], format!("{isa} null"));
}

#[test]
fn excluded_files_and_members_are_not_read() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k908.co"));
    dir.write("test/k.co", &code)
        .write("test/tests/cut.co", &code[..100]);
    dir.write(
        "test/p.whl",
        zip(&[("p/k.co", &code), ("p/tests/cut.co", &code[..100])]),
    );
    dir.run("list test").exits(2);
    for glob in [
        "tests",
        "tests/",
        "*/tests/*",
        "**/tests/**",
        "cut.co",
        "c*.co",
        "*test*",
    ] {
        assert_eq!(
            images(&dir, &format!("test --exclude {glob}"), "target"),
            ["gfx908"; 2],
            "{glob}"
        );
    }
    assert_eq!(
        images(
            &dir,
            "test --exclude ./test/tests --exclude *.whl",
            "target"
        ),
        ["gfx908"]
    );
    for command in [
        "kernels",
        "size",
        "verify",
        "check --gpu gfx908",
        "unbundle -o out",
        "diff test",
    ] {
        dir.run(&format!("{command} test --exclude tests"))
            .succeeds();
    }
}

#[test]
fn embedded_code_for_a_kept_gpu_does_not_get_the_registered_bundles_emptied() {
    let dir = Dir::new();
    let embedding = object_with(&[&fixture_bytes("amd/k906.co")]);
    let file = archive(&[("e.o", &embedding), ("a.o", &fixture_bytes("amd/a.o"))]);
    dir.write("lib.a", &file)
        .run("prune lib.a -k gfx906 -o out.a")
        .succeeds()
        .says("2 images for other GPUs had to stay");
    assert!(dir.read("out.a") == file);
}
