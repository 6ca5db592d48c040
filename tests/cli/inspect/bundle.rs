use super::*;
use crate::util::craft::{Ccob, aligned_bundle, entries};

#[test]
fn targets_are_read_from_the_code_objects() {
    let dir = Dir::with(&["amd/k906.co", "amd/k908.co"]);
    dir.run("bundle -o out k906.co k908.co").succeeds_quietly();
    let expected = aligned_bundle(
        &[
            (HOST, b""),
            (GFX906, &dir.read("k906.co")),
            (GFX908, &dir.read("k908.co")),
        ],
        4096,
    );
    assert!(dir.read("out") == expected);
}

#[test]
fn targets_are_taken_as_people_type_them() {
    let dir = Dir::new();
    dir.write("a=b", "1").write("c", "2");
    let run = dir
        .command("bundle -o out")
        .args([" GFX906 =a=b", "hipv4-amdgcn-amd-amdhsa-gfx908=c"])
        .run();
    run.succeeds_quietly();
    assert_eq!(
        entries(&dir.read("out")),
        [(HOST, &b""[..]), (GFX906, b"1"), (GFX908, b"2")]
    );
}

#[test]
fn a_label_that_contradicts_the_code_gets_a_warning() {
    let dir = Dir::with(&["amd/k908.co"]);
    dir.run("bundle -o out gfx906=k908.co")
        .succeeds()
        .says("labelled gfx906, but its code is for gfx908");
    dir.run("bundle -o out gfx908:xnack-=k908.co")
        .succeeds_quietly();
}

#[test]
fn duplicates_follow_the_policy() {
    let dir = Dir::new();
    dir.write("a", "1").write("same", "1").write("b", "2");
    dir.run("bundle -o out gfx906=a gfx906=same")
        .succeeds_quietly();
    for (policy, kept) in [("first", b"1"), ("last", b"2")] {
        dir.run(&format!(
            "bundle -o out --duplicates {policy} gfx906=a gfx906=b"
        ))
        .succeeds()
        .says("'a' and 'b' differ");
        assert_eq!(entries(&dir.read("out"))[1..], [(GFX906, &kept[..])]);
    }
    dir.run("bundle -o new --duplicates error gfx906=a gfx906=same")
        .exits(2)
        .says("duplicate target");
    assert!(!dir.has("new"));
}

#[test]
fn compression_defaults_to_the_header_that_rocm_6_reads() {
    let dir = Dir::with(&["amd/k908.co"]);
    dir.run("bundle -o plain k908.co").succeeds();
    for (options, version) in [("--compress", 2), ("--compress=9 --compress-version 3", 3)] {
        dir.run(&format!("bundle -o out {options} k908.co"))
            .succeeds_quietly();
        let written = Ccob::parse(&dir.read("out"));
        assert!(written.version == version && written.plain() == dir.read("plain"));
    }
}

#[test]
fn bad_input_is_explained_and_writes_nothing() {
    let dir = Dir::with(&["amd/k908.co", "amd/m.hipfb"]);
    dir.write("text", "hello");
    for (inputs, cause) in [
        ("text", "TARGET=FILE"),
        ("m.hipfb", "a bundle already"),
        ("absent", "'absent': "),
        ("radeon=k908.co", "'radeon' is not a target"),
        (
            "gfx908=k908.co gfx908:xnack+=k908.co",
            "conflicting targets",
        ),
    ] {
        dir.run(&format!("bundle -o out {inputs}"))
            .exits(2)
            .says(cause);
        assert!(!dir.has("out"));
    }
}
