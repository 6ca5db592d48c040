use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle};
use crate::util::fixture_bytes;

#[test]
fn what_comes_out_of_a_compressed_bundle_is_what_went_in() {
    let dir = Dir::with(&["amd/m.hipfb"]);
    dir.run("unbundle m.hipfb -o out/deep").succeeds_quietly();
    assert_eq!(dir.names("out/deep"), ["m.hipfb.0.gfx908.co"]);
    assert_eq!(
        dir.read("out/deep/m.hipfb.0.gfx908.co"),
        fixture_bytes("amd/k908.co")
    );
    assert_eq!(
        dir.run("extract m.hipfb -o -").succeeds_quietly().stdout,
        fixture_bytes("amd/k908.co")
    );
}

#[test]
fn only_the_selected_target_is_written_under_portable_names() {
    let dir = Dir::with(&["amd/comp.so"]);
    dir.run("unbundle comp.so -t gfx908 -o out").succeeds();
    assert_eq!(
        dir.names("out"),
        ["comp.so.0.gfx908_xnack-.co", "comp.so.1.gfx908_xnack-.co"]
    );
    assert!(
        dir.read("out/comp.so.1.gfx908_xnack-.co")
            .starts_with(b"\x7fELF")
    );
    dir.run("unbundle comp.so -t gfx906 -o none")
        .fails_with("the targets present are");
}

#[test]
fn nvidia_images_equal_those_of_cuobjdump() {
    let dir = Dir::with(&["nvidia/multi.so"]);
    dir.run("unbundle multi.so -o out").succeeds();
    let mut ours: Vec<_> = dir
        .names("out")
        .iter()
        .map(|name| dir.read(format!("out/{name}")))
        .collect();
    let files = std::fs::read_dir(fixture("nvidia/expected"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let is_image = |path: &std::path::PathBuf| {
        path.extension()
            .is_some_and(|end| end == "cubin" || end == "ptx")
    };
    let mut theirs: Vec<_> = files
        .filter(is_image)
        .map(|path| std::fs::read(path).unwrap())
        .collect();
    ours.sort();
    theirs.sort();
    assert!(ours.len() == 5 && ours == theirs);
}

#[test]
fn each_compression_gives_back_the_cubin() {
    let dir = with_fixtures();
    for (fatbin, target) in [
        ("none", "sm_75"),
        ("speed", "sm_75"),
        ("size", "sm_75"),
        ("group", "sm_120"),
    ] {
        dir.run(&format!("unbundle nvidia/{fatbin}.fatbin -o out"))
            .succeeds();
        let extracted = dir.read(format!("out/{fatbin}.fatbin.0.{target}.cubin"));
        assert!(
            extracted == dir.read(format!("nvidia/v13_{target}.cubin")),
            "{fatbin}"
        );
    }
}

#[test]
fn images_that_would_share_a_name_are_all_kept() {
    let dir = Dir::new();
    dir.write("a/k", bundle(&[(GFX906, b"1"), (GFX906, b"2")]))
        .write("b/K", bundle(&[(GFX906, b"3")]));
    let written = dir.run("unbundle a b -o out --json").succeeds().json();
    let files = rows(&written["images"], "file");
    assert_eq!(
        files,
        ["k.0.gfx906.bin", "k.0.gfx906.2.bin", "K.0.gfx906.3.bin"]
    );
    assert_eq!(
        files
            .iter()
            .map(|file| dir.text(format!("out/{file}")))
            .collect::<String>(),
        "123"
    );
}

#[test]
fn standard_output_takes_exactly_one_image() {
    let refused = Dir::with(&["amd/two.so"]).run("unbundle two.so -t gfx1100 -o -");
    assert!(
        refused
            .exits(2)
            .says("2 images are selected")
            .stdout
            .is_empty()
    );
}

#[test]
fn a_stale_hash_stops_the_extraction_unless_waived() {
    let dir = Dir::new();
    dir.write(
        "stale",
        Ccob::new(2, ZSTD, &bundle(&[(GFX906, b"code")])).bytes(),
    );
    dir.run("unbundle stale -o out").exits(2).says("hash");
    assert!(dir.names("out").is_empty());
    assert_eq!(
        dir.run("unbundle stale --no-verify -o -").succeeds().stdout,
        b"code"
    );
}

#[test]
fn the_output_directory_is_not_read_back() {
    let dir = Dir::with(&["amd/k908.co"]);
    for _ in 0..2 {
        dir.run("unbundle . -o zzz")
            .succeeds()
            .prints("Wrote 1 image");
    }
}

#[cfg(unix)]
#[test]
fn many_images_need_few_descriptors() {
    let dir = Dir::new();
    let ids: Vec<String> = (0..2000)
        .map(|number| format!("hipv4-amdgcn-amd-amdhsa--gfx{number}"))
        .collect();
    dir.write(
        "many",
        bundle(
            &ids.iter()
                .map(|id| (id.as_str(), &b"code"[..]))
                .collect::<Vec<_>>(),
        ),
    );
    dir.command_after("ulimit -n 1024", "unbundle many -o out")
        .run()
        .succeeds();
    assert_eq!(dir.names("out").len(), 2000);
}
