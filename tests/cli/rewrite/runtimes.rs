//! A rewritten file loads wherever its input did, unless an option says otherwise.

use super::*;
use crate::inspect::{images, replaced, rows, with_fixtures};
use crate::util::craft::{Ccob, aligned_bundle, entries, noise};

#[test]
fn a_bundle_gets_the_header_that_rocm_6_reads() {
    let dir = with_fixtures();
    let plain = aligned_bundle(&[(HOST, b""), (GFX906, &dir.read("amd/v4.co"))], 4096);
    let report = dir
        .write("in", &plain)
        .run("shrink in --rocm 6.2 -o out --json")
        .succeeds()
        .json();
    let compressed = Ccob::parse(&dir.read("out"));
    assert!(compressed.version == 2 && compressed.plain() == plain);
    assert_eq!(
        report["needs"],
        serde_json::json!({"rocm": "6.2", "driver": null})
    );
    assert_eq!(report["needed"]["rocm"], Value::Null);

    dir.run("bundle --compress=19 --compress-version 3 amd/v4.co -o v3")
        .succeeds();
    let report = dir
        .run("shrink v3 --level 1 -o out --json")
        .succeeds()
        .json();
    assert_eq!(report["needs"]["rocm"], "7.0");
    dir.run("shrink v3 --level 1 --rocm 6.2 -o out")
        .succeeds_quietly();
    assert_eq!(Ccob::parse(&dir.read("out")).version, 2);
}

/// The fixture's first dynamic symbol lends its name, and its first dynamic tag its place.
fn linking(library: &[u8], name: &str) -> Vec<u8> {
    let elf = goblin::elf::Elf::parse(library).unwrap();
    let symbol = elf
        .dynsyms
        .iter()
        .find(|symbol| elf.dynstrtab[symbol.st_name].len() >= 20)
        .unwrap();
    let old_name = &elf.dynstrtab[symbol.st_name];
    let library = replaced(
        library,
        old_name.as_bytes(),
        format!("{name:\0<0$}", old_name.len()).as_bytes(),
    );
    let dynamic = elf
        .program_headers
        .iter()
        .find(|header| header.p_type == 2)
        .unwrap()
        .p_offset as usize;
    let library = crate::util::craft::with_field(&library, dynamic, 8, 1);
    crate::util::craft::with_field(&library, dynamic + 8, 8, symbol.st_name as u64)
}

/// A library that links `name`, of code object V5 and by nobody's clang.
fn library(dir: &Dir, name: &str) -> Vec<u8> {
    let v5 = replaced(
        &dir.read("amd/two.so"),
        b"\x01\x01\x40\x04",
        b"\x01\x01\x40\x03",
    );
    linking(&replaced(&v5, b"Debian", b"Nobody"), name)
}

/// The files in `path` that `shrink` compresses.
fn compressed(dir: &Dir, arguments: &str) -> Vec<String> {
    let report = dir
        .run(&format!("shrink {arguments} -n --json"))
        .succeeds()
        .json();
    rows(&report["files"], "path")
}

#[test]
fn a_bundle_is_compressed_only_if_its_file_needs_rocm_6_2_already() {
    let dir = with_fixtures();
    let old = aligned_bundle(&[(HOST, b""), (GFX906, &dir.read("amd/v4.co"))], 4096);
    for (name, is_new) in [
        ("libamdhip64.so.5", false),
        ("libamdhip64.so.6", false),
        ("libamdhip64.so", false),
        ("libamdhip64.so.7", true),
    ] {
        dir.write("pkg/lib/lib.so", library(&dir, name));
        dir.write("pkg/lib/data/own.hipfb", &old)
            .write("pkg/other.hipfb", &old);
        let expected = ["pkg/lib/data/own.hipfb", "pkg/lib/lib.so"];
        assert_eq!(
            compressed(&dir, "pkg"),
            expected[..if is_new { 2 } else { 0 }]
        );
        assert_eq!(compressed(&dir, "pkg --rocm 6.2").len(), 3);
    }
    let report = dir
        .run("shrink pkg/other.hipfb -n --json")
        .succeeds()
        .json();
    assert_eq!(rows(&report["could_save"], "option"), ["--rocm 6.2"]);
    let saved = dir
        .run("shrink pkg/other.hipfb --rocm 6.2 -n --json")
        .json()["length"]
        .take();
    let saved = saved[0].as_f64().unwrap() - saved[1].as_f64().unwrap();
    let foretold = report["could_save"][0]["bytes"].as_f64().unwrap();
    assert!(
        (foretold / saved - 1.0).abs() < 0.2,
        "{foretold} and {saved}"
    );
}

#[test]
fn the_runtime_that_ships_with_a_library_tells_its_release() {
    for (shipped, count) in [
        ("libamdhip64.so.6.1.60102", 0),
        ("libamdhip64.so.6.3.60303", 1),
    ] {
        let dir = with_fixtures();
        dir.write("pkg/lib.so", library(&dir, "libamdhip64.so.6"));
        dir.write(format!("pkg/{shipped}"), "");
        assert_eq!(compressed(&dir, "pkg").len(), count);
    }
}

#[test]
fn what_debians_clang_built_for_rocm_6_stays_plain_with_its_data() {
    let dir = with_fixtures();
    dir.write(
        "pkg/lib.so",
        linking(&dir.read("amd/two.so"), "libamdhip64.so.6"),
    );
    dir.write("pkg/data/own.hipfb", dir.read("amd/old.hipfb"));
    assert_eq!(compressed(&dir, "pkg"), [""; 0]);
    let report = dir.run("shrink pkg --rocm 6.4 -n --json").succeeds().json();
    assert_eq!(rows(&report["files"], "path").len(), 2);
    assert!(report["warnings"].to_string().contains("AMD_COMGR_CACHE=0"));
}

#[test]
fn a_short_host_id_is_lengthened_as_its_bundle_is_compressed() {
    let dir = with_fixtures();
    let code = dir.read("amd/k906.co");
    dir.write(
        "in",
        aligned_bundle(&[("host-x86_64-unknown-linux", b""), (GFX906, &code)], 4096),
    );
    dir.run("shrink in -o out").succeeds();
    let plain = Ccob::parse(&dir.read("out")).plain();
    assert_eq!(entries(&plain)[0].0, "host-x86_64-unknown-linux-");
}

#[test]
fn a_stream_never_holds_the_magic_at_which_some_readers_cut_it() {
    let dir = with_fixtures();
    let code = [
        dir.read("amd/k906.co"),
        noise(1, 150_000),
        b"CCOB".to_vec(),
        noise(2, 50_000),
        vec![0; 300_000],
    ];
    dir.write(
        "in",
        aligned_bundle(&[(HOST, b""), (GFX906, &code.concat())], 4096),
    );
    dir.run("shrink in -o out").succeeds();
    assert!(dir.read("out") == dir.read("in"));
}

#[test]
fn prune_keeps_each_image_that_some_release_takes() {
    let dir = with_fixtures();
    let code = dir.read("amd/k1100.co");
    let generic = dir
        .run("unbundle amd/gen.hipfb -t gfx11-generic -o -")
        .stdout
        .clone();
    let ids =
        ["gfx11-generic", "gfx1100", "gfx1101"].map(|it| format!("hipv4-amdgcn-amd-amdhsa--{it}"));
    dir.write(
        "in",
        aligned_bundle(
            &[(&ids[0], &generic), (&ids[1], &code), (&ids[2], &code)],
            4096,
        ),
    );
    dir.run("prune in -k gfx1100 -o out").succeeds();
    assert_eq!(images(&dir, "out", "target"), ["gfx11-generic", "gfx1100"]);
    dir.run("prune in -k gfx1100 --rocm 7.2 -o out").succeeds();
    assert_eq!(images(&dir, "out", "target"), ["gfx1100"]);
}

#[test]
fn prune_keeps_the_prelink_ptx_that_the_driver_links() {
    let dir = with_fixtures();
    dir.run("prune nvidia/rdc.so -k sm_100 -o out").succeeds();
    dir.run("check out -g sm_100")
        .succeeds()
        .prints("compiled at load time");
}

#[test]
fn the_method_for_a_fatbin_follows_its_cuda_release_and_the_driver() {
    let dir = with_fixtures();
    for (cubin, options, method, driver) in [
        ("v11_stack", "", "lz4", 450),
        ("v11_stack", "--driver 550", "zstd", 550),
        ("v12_sm_90a", "", "lz4", 525),
        ("v12_sm_90a", "--driver 550", "zstd", 550),
        ("v12_sm_90a", "--driver 535", "lz4", 525),
        ("v13_sm_75", "", "zstd", 580),
    ] {
        dir.run(&format!(
            "bundle --format fatbin nvidia/{cubin}.cubin -o in"
        ))
        .succeeds_quietly();
        let report = dir
            .run(&format!("shrink in {options} -o out --json"))
            .succeeds_quietly()
            .json();
        assert_eq!(images(&dir, "out", "compression"), [method]);
        assert_eq!(
            report["needs"]["driver"].as_u64().unwrap_or(450),
            driver,
            "{cubin} {options}"
        );
    }
    dir.run("shrink out --driver 535 -o older")
        .succeeds()
        .says("needs NVIDIA driver 580");
    assert_eq!(images(&dir, "older", "compression"), ["lz4"]);
}

#[test]
fn a_bundle_stays_plain_if_hip_would_then_pick_another_image() {
    let dir = with_fixtures();
    let (a, b) = (dir.read("amd/k908.co"), dir.read("amd/k906.co"));
    let specific = format!("{GFX908}:xnack-");
    for (entries, reason) in [
        (&[(GFX908, &a[..]), (GFX908, &b)][..], "repeated"),
        (&[(&specific, &a), (GFX908, &a)], "overlapping"),
        (
            &[("openmp-amdgcn-amd-amdhsa--gfx908", &a)],
            "another loader",
        ),
    ] {
        dir.write("in", aligned_bundle(entries, 4096))
            .run("shrink in -o out")
            .succeeds()
            .prints(reason);
        assert!(dir.read("out") == dir.read("in"));
    }
    dir.run("shrink amd/gen.hipfb -o out")
        .succeeds()
        .prints("--rocm 7.0");
    assert!(dir.read("out") == dir.read("amd/gen.hipfb"));
    dir.run("shrink amd/gen.hipfb --rocm 7 -o out")
        .succeeds()
        .prints("needs ROCm 7.0");
    dir.run("shrink amd/spv.hipfb --rocm 7.0 -o out")
        .succeeds()
        .prints("--rocm 7.2");
    assert!(dir.read("out") == dir.read("amd/spv.hipfb"));
}

/// Driver 575 passes over the cubin of CUDA 13 on sm_103, and later ones prefer it.
#[test]
fn a_cubin_stays_for_the_driver_that_cannot_use_its_newer_rival() {
    let dir = with_fixtures();
    let cubins = "sm_100f=nvidia/v13_sm_100f.cubin nvidia/v12_sm_100.cubin nvidia/v13_sm_75.cubin";
    dir.run(&format!("bundle --format fatbin --compress {cubins} -o in"))
        .succeeds();
    dir.run("prune in -k sm_103 -o out").succeeds();
    assert_eq!(images(&dir, "out", "target"), ["sm_100f", "sm_100"]);
    dir.run("prune in -k sm_103 --driver 590 -o out").succeeds();
    assert_eq!(images(&dir, "out", "target"), ["sm_100f"]);
}
