//! Damaged and oversized inputs to the reading commands.

use std::collections::HashMap;

use super::*;
use crate::util::craft::{Ccob, ZSTD, archive, bundle, with_field};
use crate::util::fixture_bytes;

/// One fixture for each reader.
const SAMPLES: [&str; 20] = [
    "amd/k908.co",
    "amd/v2.co",
    "amd/gen.hipfb",
    "amd/m.hipfb",
    "amd/text.hipi",
    "amd/mixed.so",
    "amd/w.obj",
    "amd/w.dll",
    "amd/rdc_old.o",
    "amd/rdc_new.o",
    "amd/f.a",
    "amd/bsd.a",
    "amd/kpack.so",
    "nvidia/v11_sm_75.cubin",
    "nvidia/v13_sm_100f.cubin",
    "nvidia/v13_sm_75.ptx",
    "nvidia/speed.fatbin",
    "nvidia/group.fatbin",
    "nvidia/hidden.o",
    "nvidia/clang.o",
];

/// Offsets through the whole file, and more densely where headers are: at its ends and after magics.
fn offsets(data: &[u8]) -> Vec<usize> {
    let magics: [&[u8]; 5] = [
        b"__CLANG_OFFLOAD",
        b"CCOB",
        b"\x50\xed\x55\xba",
        b"\x10\xff\x10\xad",
        b"`\n",
    ];
    let headers = magics
        .into_iter()
        .filter_map(|magic| memchr::memmem::find(data, magic))
        .chain([0, data.len().saturating_sub(128)]);
    let dense = headers.flat_map(|start| (start..start + 128).step_by(3));
    dense
        .chain((0..data.len()).step_by(data.len() / 40 + 1))
        .filter(|at| *at < data.len())
        .collect()
}

/// Writes truncations, bit flips and overwritten fields of `data` into `bad/`, and returns their paths.
fn write_variants(dir: &Dir, data: &[u8]) -> Vec<String> {
    let mut variants = HashMap::new();
    for at in offsets(data) {
        let mut flipped = data.to_vec();
        flipped[at] ^= 1 << (at % 8);
        variants.insert(format!("bad/flip{at}"), flipped);
        // A cut within the first bytes leaves nothing to recognise.
        variants.insert(
            format!("bad/cut{}", at.max(20)),
            data[..at.max(20)].to_vec(),
        );
        let field = (at & !3).min(data.len() - 8);
        variants.insert(
            format!("bad/field{field}"),
            with_field(data, field, 8, [u64::MAX, 1 << 60, 0x7fff_ffff][at % 3]),
        );
    }
    variants
        .iter()
        .for_each(|(path, contents)| _ = dir.write(path, contents));
    variants.into_keys().collect()
}

/// One run reads all the variants, so a crash or a hang in any of them fails it.
#[test]
fn no_damage_crashes_a_command() {
    for sample in SAMPLES {
        let dir = Dir::new();
        write_variants(&dir, &fixture_bytes(sample));
        dir.write("good", fixture_bytes(sample));
        for command in [
            "list",
            "kernels --ptx --args --demangle",
            "check -g gfx908,sm_75 --no-spills",
            "size --by template",
            "diff good",
            "verify",
        ] {
            let run = dir.run(&format!("{command} bad --json"));
            assert!(
                matches!(run.status.code(), Some(0..=2)),
                "{sample}: {command}: {}",
                run.stderr
            );
            for error in rows(&run.json()["errors"], "path message") {
                assert!(
                    error.starts_with("bad") && error.len() > 24,
                    "{sample}: {error}"
                );
            }
        }
    }
}

/// A text bundle may end after any entry and PTX after any kernel, and a PE file's padding is not read.
#[test]
fn every_truncation_is_reported() {
    for sample in SAMPLES.into_iter().filter(|name| {
        !name.ends_with(".hipi") && !name.ends_with(".ptx") && !name.ends_with(".dll")
    }) {
        let dir = Dir::new();
        let variants = write_variants(&dir, &fixture_bytes(sample));
        let reported = rows(
            &dir.run("kernels bad --json").exits(2).json()["errors"],
            "path",
        );
        for path in variants.iter().filter(|path| path.contains("cut")) {
            assert!(
                reported
                    .iter()
                    .any(|known| known.replace('\\', "/") == *path),
                "{sample}: {path} passed"
            );
        }
    }
}

/// Where a hash or a CRC covers the payloads, no damage at all may change what is extracted.
#[test]
fn checksummed_payloads_come_out_right_or_not_at_all() {
    let code = fixture_bytes("amd/k908.co");
    let source = Dir::with(&["amd/k908.co"]);
    let ours = source
        .run("bundle --compress k908.co -o -")
        .succeeds()
        .stdout
        .clone();
    for data in [
        fixture_bytes("amd/m.hipfb"),
        ours,
        zip(&[("k908.co", &code)]),
    ] {
        let dir = Dir::new();
        let variants = write_variants(&dir, &data);
        let report = dir.run("unbundle bad -o out --json").exits(2).json();
        assert!(
            dir.names("out")
                .iter()
                .all(|name| dir.read(format!("out/{name}")) == code)
        );
        let answered = [
            rows(&report["images"], "path"),
            rows(&report["errors"], "path"),
        ]
        .concat();
        for path in variants
            .iter()
            .filter(|path| dir.read(path)[..4] == data[..4])
        {
            assert!(
                answered
                    .iter()
                    .any(|known| known.replace('\\', "/") == *path),
                "{path} was passed over"
            );
        }
    }
}

#[test]
fn one_damaged_member_is_located_and_the_rest_is_listed() {
    let (dir, object) = (Dir::new(), fixture_bytes("amd/only.o"));
    let count_at = memchr::memmem::find(&object, b"__CLANG_OFFLOAD_BUNDLE__").unwrap() + 24;
    let broken = with_field(&object, count_at, 8, 1 << 60);
    dir.write(
        "lib.a",
        archive(&[("a.o", &object), ("bad.o", &broken), ("c.o", &object)]),
    );
    let listed = dir.run("list --json lib.a absent -t gfx1100");
    listed
        .exits(2)
        .says("lib.a(bad.o) [.hip_fatbin, container 0]: ")
        .says("absent: ");
    assert_eq!(
        rows(&listed.json()["images"], "members"),
        [r#"["a.o"]"#, r#"["c.o"]"#]
    );
    assert_eq!(rows(&listed.json()["errors"], "path"), ["lib.a", "absent"]);
    let checked = dir.run("check --json lib.a --gpu gfx1100").exits(2).json();
    assert_eq!(
        rows(&checked["results"], "verdict"),
        ["native", "unknown", "native"]
    );
}

#[test]
fn the_bundles_after_a_damaged_one_keep_their_numbers() {
    let (dir, library) = (Dir::new(), fixture_bytes("amd/two.so"));
    let count_at = memchr::memmem::find(&library, b"__CLANG_OFFLOAD_BUNDLE__").unwrap() + 24;
    dir.write("lib.so", with_field(&library, count_at, 8, 1 << 60));
    let listed = dir.run("list --json lib.so -t gfx1100").exits(2).json();
    assert_eq!(rows(&listed["images"], "container"), ["1"]);
}

#[test]
fn nesting_is_limited_and_the_limit_can_be_raised() {
    let dir = Dir::new();
    let inner = bundle(&[(GFX908, b"code")]);
    type Wrap = fn(&[u8]) -> Vec<u8>;
    let wrappers: [Wrap; 3] = [
        |inner| zip(&[("z", inner)]),
        |inner| archive(&[("a", inner)]),
        |inner| bundle(&[(GFX906, inner)]),
    ];
    for wrap in wrappers {
        dir.write("deep", (0..12).fold(inner.clone(), |inner, _| wrap(&inner)));
        dir.run("list deep").exits(2).says("OBUNDLE_MAX_DEPTH");
        dir.command("list deep")
            .env("OBUNDLE_MAX_DEPTH", "12")
            .run()
            .succeeds()
            .prints("gfx908");
    }
}

#[cfg(unix)]
#[test]
fn declared_sizes_are_held_to_the_limit_within_a_gigabyte() {
    let dir = Dir::new();
    let huge = Ccob {
        plain_size: 1 << 60,
        ..Ccob::new(3, ZSTD, b"tiny")
    };
    let fatbin = fixture_bytes("nvidia/size.fatbin");
    let plain_size_at = 16 + 0x38;
    dir.write("bundle", huge.bytes())
        .write("fatbin", with_field(&fatbin, plain_size_at, 8, 1 << 60));
    dir.write("believable", with_field(&fatbin, plain_size_at, 8, 8 << 30));
    for (file, cause) in [
        ("bundle", "OBUNDLE_MAX_SIZE"),
        ("fatbin", "OBUNDLE_MAX_SIZE"),
        ("believable", "does not hold"),
    ] {
        dir.command_after("ulimit -v 1000000", &format!("kernels {file}"))
            .run()
            .exits(2)
            .says(cause);
    }
    dir.write("pkg.whl", zip(&[("k.co", &fixture_bytes("amd/k908.co"))]));
    dir.command("list pkg.whl")
        .env("OBUNDLE_MAX_SIZE", "4K")
        .run()
        .exits(2)
        .says("OBUNDLE_MAX_SIZE");
}

#[test]
fn a_zip_member_may_not_outgrow_its_declared_size() {
    let (dir, wheel) = (Dir::new(), zip(&[("k.co", &fixture_bytes("amd/k908.co"))]));
    let size_at = memchr::memmem::rfind(&wheel, b"PK\x01\x02").unwrap() + 24;
    dir.write("pkg.whl", with_field(&wheel, size_at, 4, 5000))
        .run("list pkg.whl")
        .exits(2)
        .says("outgrows");
}
