use super::*;
use crate::inspect::{rows, with_fixtures};

#[test]
fn one_image_changes_in_each_kind_of_container() {
    let dir = with_fixtures();
    dir.write(
        "other.co",
        crate::inspect::replaced(&dir.read("amd/k908.co"), b"plain", b"other"),
    );
    for (file, selector, with) in [
        ("amd/two.so", "--image 1.1", "amd/k1100.co"),
        ("amd/comp.so", "--image 0.1", "amd/k1100.co"),
        ("amd/lib.a", "--member b.o -t gfx908", "amd/k908.co"),
        ("amd/w.obj", "-t gfx1100", "amd/k1100.co"),
        ("amd/m.hipfb", "", "other.co"),
        (
            "nvidia/size.fatbin",
            "--kind cubin",
            "nvidia/v11_sm_75.cubin",
        ),
        (
            "nvidia/group.fatbin",
            "-t sm_100",
            "nvidia/v12_sm_100.cubin",
        ),
        (
            "nvidia/multi.o",
            "-t sm_90 --kind ptx",
            "nvidia/v13_sm_90a.ptx",
        ),
    ] {
        dir.run(&format!("replace {file} {selector} --with {with} -o out"))
            .succeeds();
        let (before, after) = (contents(&dir, file), contents(&dir, "out"));
        let changed: Vec<_> = before
            .iter()
            .zip(&after)
            .filter(|(old, new)| old != new)
            .collect();
        assert_eq!((changed.len(), after.len()), (1, before.len()), "{file}");
        assert!(
            changed[0].0.0 == changed[0].1.0 && changed[0].1.1 == dir.read(with),
            "{file}"
        );
        dir.run("verify out").succeeds();
    }
}

#[test]
fn anything_but_one_fitting_image_is_refused() {
    let dir = with_fixtures();
    dir.write("cut.co", &dir.read("amd/k908.co")[..5000]);
    let compressed = zstd::encode_all(&*dir.read("amd/two.so"), 3).unwrap();
    dir.write("two.so.zst", compressed);
    for (arguments, reason) in [
        ("amd/two.so -t gfx908 --with amd/k908.co", "2 images match"),
        (
            "amd/two.so --image 7.1 --with amd/k908.co",
            "no image matches",
        ),
        ("amd/two.so --image 0.0 --with amd/k908.co", "host"),
        (
            "amd/two.so --image 0.1 --with amd/k908.co",
            "its replacement is for gfx908",
        ),
        ("amd/two.so --image 0.2 --with cut.co", "damaged"),
        (
            "amd/two.so --image 0.2 --with nvidia/k80.cubin",
            "its replacement is cubin",
        ),
        ("amd/two.so --image 0.2 --with missing", "'missing'"),
        (
            "nvidia/rdc.o -t sm_90 --kind ptx --with nvidia/v11_sm_90.cubin",
            "not relocatable",
        ),
        (
            "nvidia/lto.fatbin --image 0.0 --with nvidia/one.ltoir",
            "only NVIDIA's tools",
        ),
        (
            "two.so.zst --image 0.2 --with amd/k908.co",
            "which obundle does not write",
        ),
        (
            "nvidia/rdc.o -t sm_90 --kind cubin --with nvidia/v11_sm_90.cubin",
            "not relocatable",
        ),
        (
            "nvidia/hidden.o --kind cubin --with nvidia/v11_sm_75.cubin",
            "in data sections",
        ),
    ] {
        dir.run(&format!("replace {arguments} -o out"))
            .exits(2)
            .says(reason);
    }
    assert!(!dir.has("out"));
}

#[test]
fn kernels_that_the_replacement_lacks_are_named() {
    let dir = with_fixtures();
    let notes = |image| {
        let line = format!("replace amd/two.so --image {image} --with amd/k908.co -n --json");
        rows(&dir.run(&line).succeeds().json()["notes"], "message")
    };
    assert!(notes("0.2").is_empty());
    assert!(notes("1.2")[0].contains("lacks 4 kernels"));
}

#[test]
fn the_new_code_is_never_overwritten() {
    let dir = with_fixtures();
    dir.run("replace amd/two.so --image 0.2 --with amd/k908.co -o amd/k908.co")
        .exits(2)
        .says("the output is the new code");
}
