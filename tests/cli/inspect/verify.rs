use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle};
use crate::util::fixture_bytes;

#[test]
fn nothing_that_the_compilers_wrote_is_damaged() {
    let report = with_fixtures()
        .run("verify --json amd nvidia")
        .succeeds()
        .json();
    let expected = [
        "amd/c3.o",
        "amd/comp.so",
        "amd/m.hipfb",
        "amd/sycl_mixed.so",
    ]
    .map(|path| format!("{path} warning header-too-new"));
    let mut expected = expected.to_vec();
    expected.insert(2, "amd/kpack.so warning code-is-missing".into());
    let old = ["amd/v2.co", "amd/v3.co"].map(|path| format!("{path} warning code-object-too-old"));
    assert_eq!(
        rows(&report["findings"], "path severity code"),
        [&expected[..], &old].concat()
    );
}

#[test]
fn damage_fails_and_a_trap_fails_only_if_strict() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k908.co"));
    let sound = bundle(&[(HOST, b""), (GFX908, &code)]);
    let ids: Vec<String> = (0..80)
        .map(|number| format!("openmp-x86_64-pc{number}-linux-gnu-"))
        .collect();
    let mut long: Vec<(&str, &[u8])> = ids.iter().map(|id| (id.as_str(), &b"x"[..])).collect();
    long.insert(0, (GFX908, &code));
    let other = replaced(&code, b"plain", b"other");
    for (file, expected) in [
        (sound[..sound.len() - 1].to_vec(), "error truncated"),
        (Ccob::new(2, ZSTD, &sound).bytes(), "error hash-mismatch"),
        (
            bundle(&[(GFX908, &code[..code.len() - 100])]),
            "error bad-code-object",
        ),
        (bundle(&[(GFX906, &code)]), "error target-mismatch"),
        (
            bundle(&[("hip-amdgcn-amd-amdhsa--", &code)]),
            "error lost-processor",
        ),
        (
            bundle(&[(GFX908, &code), (GFX908, &other)]),
            "warning duplicates-differ",
        ),
        (
            bundle(&[(GFX908, &code), (&format!("{GFX908}:xnack+"), &code)]),
            "warning conflicting-targets",
        ),
        (
            bundle(&[("hip-amdgcn-amd-amdhsa-gfx908", &code)]),
            "warning unusual-id",
        ),
        (bundle(&[(GFX908, b"")]), "warning empty-entry"),
        (bundle(&[(GFX908, b"junk")]), "warning unknown-payload"),
        (bundle(&long), "warning table-too-long"),
        (fixture_bytes("amd/m.hipfb"), "warning header-too-new"),
    ] {
        let verified = dir.write("file", file).run("verify --json file");
        assert_eq!(
            rows(&verified.json()["findings"], "severity code"),
            [expected]
        );
        verified.exits(expected.starts_with("error").into());
        dir.run("verify --strict file").exits(1);
    }
    dir.write("file", bundle(&[(GFX908, &code), (GFX908, &code)]))
        .run("verify --strict file")
        .succeeds();
}

#[test]
fn a_file_that_cannot_be_opened_is_not_damage() {
    let verified = Dir::new().run("verify --json absent");
    assert_eq!(
        rows(&verified.exits(2).json()["errors"], "path"),
        ["absent"]
    );
}
