//! Damaged inputs to the reading commands.

use std::collections::HashMap;

use super::*;
use crate::util::craft::{Ccob, ZSTD, archive, bundle, with_field, without_sections};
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

/// What `unbundle` extracts from each file under `path`, and the files that it remarks on.
fn extracted(dir: &Dir, path: &str) -> (HashMap<String, Vec<Vec<u8>>>, Vec<String>) {
    let report = dir
        .run(&format!("unbundle {path} -o {path}.out --json"))
        .json();
    let mut images: HashMap<String, Vec<Vec<u8>>> = HashMap::new();
    for row in rows(&report["images"], "path kind file") {
        if let [source, kind, file] = Vec::from_iter(row.split(' '))[..]
            && kind != "host"
        {
            let contents = dir.read(format!("{path}.out/{file}"));
            images
                .entry(source.replace('\\', "/"))
                .or_default()
                .push(contents);
        }
    }
    let remarked = [
        rows(&report["errors"], "path"),
        rows(&report["notes"], "path"),
    ]
    .concat();
    (
        images,
        remarked
            .iter()
            .map(|path| path.replace('\\', "/"))
            .collect(),
    )
}

/// Without a checksum, a changed payload comes out as it is, and a changed signature hides what it
/// began. Any other damage is reported or makes no difference to the device code.
#[test]
fn damage_to_plain_containers_is_reported_or_harmless() {
    const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
    // An ELF file's signature ends with its machine number.
    const FILE_SIGNATURE: usize = 20;
    let samples = [
        "amd/k908.co",
        "amd/gen.hipfb",
        "amd/mixed.so",
        "amd/w.obj",
        "amd/rdc_new.o",
        "amd/f.a",
        "amd/bsd.a",
        "nvidia/v11_sm_75.cubin",
        "nvidia/clang.o",
    ];
    for sample in samples {
        let (dir, data) = (Dir::new(), fixture_bytes(sample));
        let variants = write_variants(&dir, &data);
        let good = extracted(dir.write("good", &data), "good")
            .0
            .remove("good")
            .unwrap();
        let (mut images, remarked) = extracted(&dir, "bad");
        let signatures = memchr::memmem::find_iter(&data, MAGIC).map(|at| at..at + MAGIC.len());
        let signatures: Vec<_> = signatures
            .chain(std::iter::once(0..FILE_SIGNATURE))
            .collect();
        for path in variants.iter().filter(|path| !remarked.contains(path)) {
            let (variant, found) = (dir.read(path), images.remove(path).unwrap_or_default());
            let changes = |a: &[u8], b: &[u8]| {
                (a.len() == b.len()).then(|| a.iter().zip(b).filter(|(a, b)| a != b).count())
            };
            let is_found = |original: &Vec<u8>| {
                found.iter().any(|image| {
                    changes(image, original)
                        .is_some_and(|count| Some(count) <= changes(&variant, &data))
                })
            };
            let hides = signatures.iter().any(|range| {
                variant
                    .get(range.clone())
                    .is_some_and(|bytes| *bytes != data[range.clone()])
            });
            assert!(
                good.iter().all(is_found) || hides && found.is_empty(),
                "{sample}: {path}"
            );
        }
    }
}

#[test]
fn a_damaged_file_is_pruned_to_a_readable_one_or_not_at_all() {
    let samples = [
        ("amd/mixed.so", "gfx908"),
        ("amd/m.hipfb", "gfx908"),
        ("amd/f.a", "gfx908"),
        ("nvidia/group.fatbin", "sm_100"),
    ];
    for (sample, gpu) in samples {
        let (dir, data) = (Dir::new(), fixture_bytes(sample));
        dir.write("out/good", &data)
            .run(&format!("prune out/good -k {gpu} -n"))
            .succeeds();
        for path in write_variants(&dir, &data) {
            let copy = path.replace("bad", "out");
            let run = dir.run(&format!("prune {path} -k {gpu} -o {copy}"));
            match run.status.code() {
                Some(0) => assert!(dir.has(&copy), "{run}"),
                Some(1 | 2) => assert!(!dir.has(&copy) && run.stderr.contains(&path), "{run}"),
                _ => panic!("{sample}: {run}"),
            }
        }
        dir.run("list out").succeeds();
    }
}

/// PTX may end after any kernel, and a PE file's padding is not read.
#[test]
fn every_truncation_is_reported() {
    for sample in SAMPLES
        .into_iter()
        .filter(|name| !name.ends_with(".ptx") && !name.ends_with(".dll"))
    {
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
fn a_file_without_sections_shows_a_cut_by_its_segments() {
    let (dir, library) = (Dir::new(), without_sections(&fixture_bytes("amd/two.so")));
    dir.write("whole", &library)
        .run("verify whole")
        .succeeds()
        .prints("4 images");
    dir.write("cut", &library[..library.len() / 2])
        .run("verify cut")
        .exits(1)
        .prints("[truncated]");
}

#[test]
fn prune_checks_the_hash_of_a_bundle_that_it_only_copies() {
    let dir = Dir::new();
    let plain = bundle(&[(GFX908, &fixture_bytes("amd/k908.co"))]);
    dir.write("stale", Ccob::new(2, ZSTD, &plain).bytes());
    dir.run("prune stale -k gfx908 -o out")
        .exits(2)
        .says("hash");
    assert!(!dir.has("out"));
}
