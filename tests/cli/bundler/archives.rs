//! `-unbundle -type=a`.

use goblin::archive::Archive;

use super::*;
use crate::util::fixture_bytes;

/// Names and contents in stored order.
pub fn members(file: &[u8]) -> Vec<(String, &[u8])> {
    let archive = Archive::parse(file).unwrap();
    (0..archive.len())
        .map(|index| archive.get_at(index).unwrap())
        .map(|member| {
            (
                member.extended_name().to_owned(),
                &file[member.offset as usize..][..member.size()],
            )
        })
        .collect()
}

#[test]
fn gnu_thin_and_bsd_archives_give_llvms_members() {
    let dir = Dir::new();
    // A thin archive's members lie beside it, not in the working directory.
    for name in ["f.a", "thin.a", "bsd.a", "rdc_old.o", "h.o"] {
        dir.write(format!("lib/{name}"), fixture_bytes(&format!("amd/{name}")));
    }
    let expected = fixture_bytes("amd/expected/f.gfx908.a");
    for name in ["lib/f.a", "lib/thin.a", "lib/bsd.a"] {
        assert_eq!(
            members(&unbundled(&dir, "a", name, GFX908)),
            members(&expected)
        );
    }
}

#[test]
fn a_thin_archive_names_its_missing_member() {
    let line = format!(
        "-unbundle -allow-missing-bundles -type=a -input=thin.a -targets={GFX908} -output=out"
    );
    Dir::with(&["amd/thin.a"])
        .run(&line)
        .fails_with("'thin.a(rdc_old.o)'");
}

#[test]
fn host_members_lose_their_entries_and_are_indexed() {
    let dir = Dir::with(&["amd/f.a", "amd/rdc_old.o"]);
    let output = unbundled(&dir, "a", "f.a", HOST);
    let name = format!("rdc_old-{HOST}rdc_old.o");
    assert_eq!(
        members(&output),
        [(name.clone(), &unbundled(&dir, "o", "rdc_old.o", HOST)[..])]
    );
    assert_eq!(
        Archive::parse(&output).unwrap().member_of_symbol("plain"),
        Some(&name[..])
    );
}

#[test]
fn every_matching_entry_goes_in_under_a_portable_name() {
    let dir = Dir::new();
    let specific = format!("{GFX906}:xnack+");
    let second = craft::bundle(&[(&specific, b"odd"), (GFX908, b"other")]);
    dir.write(
        "in.a",
        craft::archive(&[
            ("a.o", &craft::bundle(&PAIR)),
            ("notes", b"text"),
            ("k.x.o", &craft::Ccob::new(2, craft::ZLIB, &second).bytes()),
        ]),
    );
    let expected: [(String, &[u8]); 2] = [
        (format!("a-{GFX906}a.bc"), b"device"),
        (format!("k.x-{GFX906}_xnack+k.x.bc"), b"odd"),
    ];
    assert_eq!(members(&unbundled(&dir, "a", "in.a", &specific)), expected);
}

#[test]
fn an_id_cannot_make_a_member_name_into_a_path() {
    let dir = Dir::new();
    let id = "openmp-nvptx64-nvidia-cuda-/../..-sm_70";
    dir.write(
        "in.a",
        craft::archive(&[("a.o", &craft::bundle(&[(id, b"code")]))]),
    );
    let output = unbundled(&dir, "a", "in.a", "openmp-nvptx64-nvidia-cuda--sm_70");
    assert_eq!(
        members(&output)[0].0,
        "a-openmp-nvptx64-nvidia-cuda-_.._..-sm_70a.cubin"
    );
}

#[test]
fn a_duplicate_within_a_member_goes_in_once() {
    let dir = Dir::new();
    dir.write(
        "in.a",
        craft::archive(&[("a.o", &craft::bundle(&[(GFX906, b"one"), (GFX906, b"two")]))]),
    );
    let outcome = dir.run(&format!(
        "-unbundle -type=a -input=in.a -targets={GFX906} -output=-"
    ));
    outcome
        .succeeds()
        .says("'in.a(a.o)' holds duplicate entries");
    assert_eq!(
        members(&outcome.stdout),
        [(format!("a-{GFX906}a.bc"), &b"one"[..])]
    );
}

/// clang asks this of every static library on a link line.
#[test]
fn an_ordinary_library_gives_an_empty_archive() {
    let dir = Dir::with(&["amd/lib.a"]);
    let line = format!(
        "-unbundle -type=a -input=lib.a -targets={GFX908} -output=out -allow-missing-bundles -hip-openmp-compatible"
    );
    dir.run(&line).succeeds_quietly();
    assert_eq!(dir.text("out"), "!<arch>\n");
    assert!(listed(&dir, "a", "lib.a").is_empty());
}
