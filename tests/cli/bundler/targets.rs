//! How IDs are spelled and matched, and what becomes of duplicates.

use super::*;

/// The IDs that bundling stores for a list of targets.
fn stored(targets: &str) -> Vec<String> {
    let files = "-input=device ".repeat(targets.split(',').count());
    let outcome = inputs().run(&format!("-type=bc -targets={targets} {files} -output=-"));
    let entries = craft::entries(&outcome.succeeds_quietly().stdout);
    entries.into_iter().map(|(id, _)| id.to_owned()).collect()
}

#[test]
#[rustfmt::skip]
fn current_ids_are_stored_as_llvm_22_stores_them() {
    for (given, expected) in [
        ("host-x86_64-pc-linux-gnu", "host-x86_64-pc-linux-gnu-"),
        ("host-x86_64-unknown-linux--", "host-x86_64-unknown-linux-unknown-"),
        ("host-x86_64-linux-gnu-", "host-x86_64-unknown-linux-gnu-"),
        ("host-x86_64-pc-win32-", "host-x86_64-pc-windows-msvc-"),
        ("host-x86_64-w64-mingw32-", "host-x86_64-w64-windows-gnu-"),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx90a:xnack+", "hip-amdgcn-amd-amdhsa--gfx90a:xnack+"),
        ("hip-spirv64----generic", "hip-spirv64-unknown-unknown-unknown-generic"),
    ] {
        assert_eq!(stored(given), [expected]);
    }
}

#[test]
fn legacy_ids_are_stored_as_llvm_19_stores_them() {
    let ids = stored("host-x86_64-unknown-linux,hip-amdgcn-amd-amdhsa-gfx906");
    assert_eq!(ids, ["host-x86_64-unknown-linux--", GFX906]);
}

/// LLVM 22 stores each of these without its processor.
#[test]
fn a_processor_is_never_dropped() {
    assert_eq!(stored("hip-amdgcn-amd-amdhsa-gfx908"), [GFX908]);
    assert_eq!(stored("hip-amdgcn-amd-amdhsa-unknown--gfx908"), [GFX908]);
    let unknown = "hip-amdgcn-amd-amdhsa--gfx9999";
    assert_eq!(stored(unknown), [unknown]);
}

#[test]
fn tensorflows_command_line_gives_one_entry_for_two_equal_gpus() {
    let dir = Dir::with(&["amd/k906.co"]);
    dir.write("copy.co", dir.read("k906.co"));
    let mut run = dir.command(
        "--inputs=/dev/null,k906.co,copy.co \
         --targets=host-x86_64-unknown-linux,hip-amdgcn-amd-amdhsa-gfx906,hip-amdgcn-amd-amdhsa-gfx906 \
         --type=o --outputs=out",
    );
    // Bazel runs it so.
    run.command.env_clear();
    assert!(!run.run().succeeds().stderr.contains("duplicate"));
    let expected = craft::bundle(&[
        ("host-x86_64-unknown-linux--", b""),
        (GFX906, &dir.read("k906.co")),
    ]);
    assert_eq!(dir.read("out"), expected);
}

#[test]
fn duplicates_that_differ_keep_the_first_with_a_warning() {
    let dir = inputs();
    for repeat in [GFX906, "hip-amdgcn-amd-amdhsa-unknown-gfx906"] {
        let outcome = dir.run(&format!(
            "{} -targets={repeat} -input=other -output=-",
            bundle_pair("bc")
        ));
        outcome
            .succeeds()
            .says("warning: duplicate target")
            .says("'device' and 'other' differ");
        assert_eq!(outcome.stdout, craft::bundle(&PAIR));
    }
}

#[test]
fn the_order_of_features_makes_no_new_target_but_the_kind_does() {
    let first = format!("{GFX906}:sramecc+:xnack-");
    assert_eq!(
        stored(&format!("{first},{GFX906}:xnack-:sramecc+")),
        [first]
    );
    let both = [GFX906, "hipv4-amdgcn-amd-amdhsa--gfx906"];
    assert_eq!(stored(&both.join(",")), both);
}

#[test]
fn stored_duplicates_are_listed_and_the_first_serves() {
    let dir = Dir::new();
    for (last, warnings) in [(&b"one"[..], 0), (b"two", 1), (b"three", 1)] {
        let plain = craft::bundle(&[(GFX906, b"one"), (GFX906, b"one"), (GFX906, last)]);
        for file in [craft::Ccob::new(3, craft::ZSTD, &plain).bytes(), plain] {
            dir.write("in", file);
            assert_eq!(listed(&dir, "o", "in"), [GFX906; 3]);
            let outcome = dir.run(&format!(
                "-unbundle -type=o -input=in -targets={GFX906},{GFX906} -output=a -output=b"
            ));
            assert_eq!(
                outcome
                    .succeeds()
                    .stderr
                    .matches("duplicate entries")
                    .count(),
                warnings
            );
            assert_eq!([dir.text("a"), dir.text("b")], ["one", "one"]);
        }
    }
}

#[test]
#[rustfmt::skip]
fn requests_match_by_meaning() {
    let dir = Dir::new();
    for (stored, request, flag, matches) in [
        (GFX906, "hipv4-amdgcn-amd-amdhsa--gfx906", "", true),
        (GFX906, "hip-amdgcn-amd-amdhsa-gfx906:xnack+", "", true),
        (GFX906, "hip-amdgcn-amd-amdhsa--gfx90", "", false),
        (GFX906, "openmp-amdgcn-amd-amdhsa--gfx906", "", false),
        (GFX906, "openmp-amdgcn-amd-amdhsa--gfx906", "-hip-openmp-compatible", true),
        ("hip-amdgcn-amd-amdhsa-gfx906", GFX906, "", true),
        ("hip-amdgcn-amd-amdhsa--gfx906:xnack+", GFX906, "", false),
        ("host-x86_64-unknown-linux", "host-x86_64-unknown-linux-unknown", "", true),
        (HOST, "host-amd64-pc-linux-gnu", "", true),
        (HOST, "host-x86_64-unknown-linux-gnu", "", false),
    ] {
        dir.write("in", craft::bundle(&[(stored, b"code")]));
        let outcome = dir.run(&format!("-unbundle -type=o -input=in -targets={request} -output=- {flag}"));
        if matches {
            outcome.succeeds_quietly().prints("code");
        } else {
            outcome.fails_with("Can't find bundles");
        }
    }
}

/// LLVM goes by the order of a hash table, and gives each entry to one request only.
#[test]
fn each_request_gets_the_most_specific_entry() {
    let dir = Dir::new();
    let (on, off) = (format!("{GFX906}:xnack+"), format!("{GFX906}:xnack-"));
    dir.write("in", craft::bundle(&[(GFX906, b"any"), (&on, b"on")]));
    assert_eq!(unbundled(&dir, "o", "in", &on), b"on");
    assert_eq!(unbundled(&dir, "o", "in", &off), b"any");
}

/// LLVM after 22 takes these spellings.
#[test]
fn amdgpu_is_another_name_for_amdgcn() {
    let dir = inputs();
    for architecture in ["amdgpu", "amdgpu9", "amdgpu9.06"] {
        let id = format!("hip-{architecture}-amd-amdhsa--gfx906");
        assert_eq!(unbundled(&dir, "bc", "pair", &id), b"device");
        dir.write("new", craft::bundle(&[(&id, b"new")]));
        assert_eq!(unbundled(&dir, "bc", "new", GFX906), b"new");
    }
    dir.write(
        "bare",
        craft::bundle(&[("hip-amdgpu9.00-amd-amdhsa--", b"new")]),
    );
    dir.run("-unbundle -type=bc -input=bare -output=- -targets=hip-amdgpu9.06-amd-amdhsa--")
        .fails_with("Can't find bundles");
}
