//! Whether a container is compressed, nested, piped or in a wheel changes no answer.

use super::*;
use crate::inspect::{rows, with_fixtures, zip};
use crate::util::craft::{Ccob, ZLIB, ZSTD, aligned_bundle, archive, bundle, noise};

const WRAPPING: &str = "hip-amdgcn-amd-amdhsa--";
const SEEDS: u64 = 40;

/// Puts `file` into a format that `choice` picks.
fn wrap(dir: &Dir, file: &[u8], choice: u8) -> Vec<u8> {
    let compressed = |plain: &[u8], version, method| {
        let mut stream = Ccob::new(version, method, plain);
        stream.hash = u64::from_le_bytes(fast_md5::digest(plain)[..8].try_into().unwrap());
        stream.bytes()
    };
    // An ELF file among a container's images is not entered.
    let file = if file.starts_with(b"\x7fELF") && choice % 7 > 1 {
        &archive(&[("m.o", file)])
    } else {
        file
    };
    let around = || aligned_bundle(&[(HOST, b""), ("hip-spirv64-unknown-unknown-", file)], 8);
    match choice % 7 {
        0 => zip(&[("README", b"text"), ("dir/member", file)]),
        1 => archive(&[("same.o", &dir.read("amd/h.o")), ("same.o", file)]),
        2 => around(),
        3 => compressed(&around(), 2, ZSTD),
        4 => compressed(&around(), 3, ZLIB),
        5 => compressed(file, 3, ZSTD),
        _ => {
            dir.write("payload", file);
            dir.run("bundle --format offload-binary hip-spirv64-unknown-unknown-=payload -o -")
                .succeeds()
                .stdout
                .clone()
        }
    }
}

fn answers(dir: &Dir, file: &str) -> [Vec<String>; 3] {
    let json = |command: &str| dir.run(&format!("{command} --json {file}")).json();
    let mut images = rows(&json("list")["images"], "target kind");
    images.retain(|image| !image.ends_with("other") && !image.ends_with("host"));
    let kernels = rows(
        &json("kernels")["kernels"],
        "target name registers code_size",
    );
    [
        images,
        kernels,
        rows(
            &json("check -g gfx906,gfx1100,sm_80,sm_121")["results"],
            "gpu verdict missing_kernels",
        ),
    ]
}

#[test]
fn random_nestings_give_the_same_answers_and_an_edit_changes_only_what_it_names() {
    let dir = with_fixtures();
    let cases = [
        ("amd/old.hipfb", "-t gfx906", "amd/k906.co"),
        ("amd/a.o", "-t gfx1100", "amd/k1100.co"),
        (
            "nvidia/group.fatbin",
            "-t sm_100",
            "nvidia/v12_sm_100.cubin",
        ),
        (
            "nvidia/size.fatbin",
            "--kind cubin",
            "nvidia/v11_sm_75.cubin",
        ),
    ];
    for seed in 0..SEEDS {
        let (choices, (name, selector, with)) =
            (noise(seed + 1, 5), cases[seed as usize % cases.len()]);
        let depth = 1 + usize::from(choices[0]) % 3;
        let nested = choices[1..=depth]
            .iter()
            .fold(dir.read(name), |file, choice| wrap(&dir, &file, *choice));
        assert_eq!(
            answers(dir.write("in", &nested), "in"),
            answers(&dir, name),
            "seed {seed}"
        );
        let piped = dir
            .command("kernels --csv -")
            .stdin(nested)
            .run()
            .succeeds()
            .stdout
            .clone();
        assert_eq!(
            piped.split(|byte| *byte == b'\n').count(),
            answers(&dir, name)[1].len() + 2
        );

        dir.run(&format!("replace in {selector} --with {with} -o out"))
            .succeeds();
        dir.run(&format!("replace {name} {selector} --with {with} -o flat"))
            .succeeds();
        let (before, after) = (contents(&dir, "in"), contents(&dir, "out"));
        assert_eq!(
            before
                .iter()
                .zip(&after)
                .filter(|(old, new)| old != new)
                .count(),
            1,
            "seed {seed}"
        );
        assert!(after == contents(&dir, "flat"), "seed {seed}");
        dir.run("verify out").succeeds();
    }
}

#[test]
fn a_bundle_inside_a_compressed_one_is_seen_by_every_command() {
    let dir = with_fixtures();
    let outer = bundle(&[
        (GFX906, &dir.read("amd/k906.co")),
        (WRAPPING, &dir.read("amd/gen.hipfb")),
    ]);
    dir.write("in", Ccob::new(2, ZSTD, &outer).bytes());
    for command in ["list", "kernels", "unbundle --no-verify -o out --json"] {
        dir.run(&format!("{command} -t gfx11-generic in"))
            .succeeds()
            .prints("gfx11-generic");
    }
}

#[test]
fn bitcode_is_prelink_code_compressed_or_not() {
    let dir = with_fixtures();
    let bitcode = dir
        .run("unbundle amd/rdc_old.o -t gfx908 -o -")
        .succeeds()
        .stdout
        .clone();
    dir.write("k.bc", bitcode);
    for compress in ["", "--compress"] {
        dir.run(&format!(
            "bundle {compress} gfx906=k.bc gfx9-generic=k.bc gfx1100=k.bc -o in"
        ))
        .succeeds();
        dir.run("check in -g gfx900").succeeds().prints("pre-link");
        dir.run("prune in -k gfx906 -o out").succeeds();
        assert_eq!(
            crate::inspect::images(&dir, "out", "target"),
            ["gfx906", "gfx9-generic"]
        );
    }
}

/// Inside another container, a bundle this large is streamed and not expanded.
#[test]
fn a_streamed_bundle_gives_the_answers_of_one_in_memory() {
    let dir = with_fixtures();
    let padded = [dir.read("amd/k906.co"), vec![0; 17 << 20]].concat();
    dir.write("big.co", padded)
        .run("bundle --compress big.co amd/k1100.co -o flat")
        .succeeds();
    dir.write("in", wrap(&dir, &dir.read("flat"), 2));
    assert_eq!(answers(&dir, "in"), answers(&dir, "flat"));
    dir.run("prune in -k gfx1100 -o out").succeeds();
    assert!(contents(&dir, "out") == contents(&dir, "amd/k1100.co"));
}
