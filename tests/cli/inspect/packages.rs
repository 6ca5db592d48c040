//! `check --by package`, and the order of the report by file.

use super::*;
use crate::util::fixture_bytes;

/// Installs a distribution into `site`, with a fixture as each of its files.
fn install(dir: &Dir, name: &str, fixtures: &[&str]) {
    let module = name.replace('-', "_");
    let info = format!("{module}-1.0.dist-info");
    let mut record = format!("{info}/RECORD,,\r\n");
    for fixture in fixtures {
        let file = format!("shared/{module}/{}", fixture.replace('/', "_"));
        dir.write(format!("site/{file}"), fixture_bytes(fixture));
        record += &format!("{file},sha256=0,1\r\n");
    }
    dir.write(format!("site/{info}/RECORD"), record);
    dir.write(
        format!("site/{info}/METADATA"),
        format!("Name: {name}\nVersion: 1.0\n"),
    );
}

fn packages(dir: &Dir, line: &str, status: i32) -> Vec<String> {
    let checked = dir.run(&format!("check --json --by package {line}"));
    rows(
        &checked.exits(status).json()["packages"],
        "name version verdict",
    )
}

#[test]
fn the_package_at_fault_comes_first() {
    let dir = Dir::new();
    install(&dir, "a-pure", &["amd/h.o"]);
    install(&dir, "b-cuda", &["nvidia/multi.so"]);
    install(&dir, "c-good", &["amd/two.so", "nvidia/multi.so"]);
    install(&dir, "d-tuned", &["amd/k906.co", "amd/k908.co"]);
    install(&dir, "e-torn", &["amd/partial.so", "amd/k908.co"]);
    install(&dir, "f-old", &["amd/only.o"]);
    install(&dir, "g-split", &["amd/kpack.so"]);
    dir.write("site/shared/a_pure/zones.gz", b"\x1f\x8b\x08\0");
    let expected = [
        "f-old 1.0 no",
        "e-torn 1.0 partial",
        "g-split 1.0 unknown",
        "d-tuned 1.0 selective",
        "c-good 1.0 native",
        "a-pure 1.0 host-only",
        "b-cuda 1.0 other-vendor",
    ];
    assert_eq!(packages(&dir, "site -g gfx908", 1), expected);
    let json = dir
        .run("check --json --by package ./site/ -g gfx908")
        .json();
    assert_eq!(rows(&json["packages"][1]["files"], "path").len(), 1);
    let text = dir.run("check --by package site -g gfx908");
    assert!(text.lines()[1].contains("f-old 1.0: amd_only.o: built only for gfx1100"));
    text.prints("3 other packages: 1 native, 1 host-only, 1 other-vendor");
}

#[test]
fn selective_and_other_vendor_pass_unless_strict() {
    let dir = Dir::new();
    install(&dir, "hip", &["amd/two.so"]);
    assert_eq!(packages(&dir, "site -g sm_75", 1), ["hip 1.0 other-vendor"]);
    install(&dir, "cuda", &["nvidia/partial.so"]);
    assert_eq!(
        packages(&dir, "site -g sm_75", 0),
        ["cuda 1.0 selective", "hip 1.0 other-vendor"]
    );
    packages(&dir, "site -g sm_90", 0);
    packages(&dir, "site -g sm_90 --strict", 1);
    packages(&dir, "site -g sm_75 --strict --exclude hip", 1);
    packages(&dir, "site -g sm_90 --strict --exclude hip", 0);
}

#[test]
fn intermediate_code_counts_only_where_there_is_no_other() {
    let dir = Dir::new();
    install(&dir, "both", &["nvidia/k80.cubin", "nvidia/one.ltoir"]);
    install(&dir, "only", &["nvidia/one.ltoir"]);
    assert_eq!(
        packages(&dir, "site -g sm_80", 1),
        ["only 1.0 unknown", "both 1.0 native"]
    );
    assert_eq!(
        packages(&dir, "site -g gfx908", 1),
        ["both 1.0 other-vendor", "only 1.0 other-vendor"]
    );
}

#[test]
fn a_file_that_needs_a_newer_driver_is_a_fault_beside_one_that_loads() {
    let dir = Dir::new();
    install(
        &dir,
        "mixed",
        &["nvidia/v11_sm_75.cubin", "nvidia/v13_sm_75.cubin"],
    );
    assert_eq!(
        packages(&dir, "site -g sm_75 --driver 535", 1),
        ["mixed 1.0 no"]
    );
}

#[test]
fn a_wheel_is_a_package_and_so_is_any_other_path() {
    let dir = Dir::new();
    let [k906, k908] = ["amd/k906.co", "amd/k908.co"].map(fixture_bytes);
    let members = [
        ("p/_vendor/six-1.dist-info/RECORD", &b""[..]),
        ("p/k.co", &k906),
        (
            "my_pkg-2.1.dist-info/METADATA",
            b"Name: my-pkg\nVersion: 2.1\n",
        ),
        ("my_pkg-2.1.dist-info/RECORD", b""),
    ];
    dir.write("dist/any.whl", zip(&members))
        .write("dist/sdk.zip", zip(&[("k.co", &k908)]));
    dir.write("library/a.hsaco", &k906)
        .write("library/b.hsaco", &k908);
    assert_eq!(
        packages(&dir, "dist library -g gfx906", 1)[..3],
        [
            "sdk.zip null no",
            "library null selective",
            "my-pkg 2.1 native"
        ]
    );
    assert_eq!(
        packages(&dir, "library -g gfx908", 0),
        ["library null selective"]
    );
    assert_eq!(packages(&dir, "library -g gfx1103", 1), ["library null no"]);
    assert_eq!(
        packages(&dir, "absent -g gfx908", 2),
        ["absent null unknown"]
    );
}

#[test]
fn what_went_unread_is_not_host_only() {
    let dir = Dir::new();
    dir.write("drop/libs.tar.gz", b"\x1f\x8b\x08\0");
    assert_eq!(packages(&dir, "drop -g gfx908", 1), ["drop null unknown"]);
    assert_eq!(check::verdict(&dir, "drop", "gfx908"), "unknown");
}

#[test]
fn by_file_the_gpus_own_vendor_comes_first() {
    let dir = Dir::new();
    for number in 0..20 {
        dir.write(format!("tree/a{number}.co"), fixture_bytes("amd/k908.co"));
    }
    dir.write("tree/z.so", fixture_bytes("nvidia/partial.so"));
    let checked = dir.run("check tree -g sm_75");
    checked
        .exits(1)
        .prints("1 partial, 20 no (the other vendor's)");
    assert!(checked.lines()[1].contains("z.so"));
}

#[test]
fn an_object_with_code_for_both_vendors_is_judged_by_the_gpus_own() {
    let dir = Dir::with(&["amd/k908.co", "nvidia/k80.cubin"]);
    dir.run("bundle --format offload-binary k908.co k80.cubin -o both")
        .succeeds();
    assert_eq!(packages(&dir, "both -g H100", 1), ["both null no"]);
}

#[cfg(unix)]
#[test]
fn directories_that_share_a_file_are_each_judged() {
    let dir = Dir::new();
    dir.write("a/lib.so", fixture_bytes("amd/two.so"))
        .write("b/README", "");
    std::fs::hard_link(dir.path("a/lib.so"), dir.path("b/lib.so")).unwrap();
    assert_eq!(
        packages(&dir, "a b -g gfx90a", 1),
        ["a null no", "b null no"]
    );
    dir.run("list a b")
        .prints("b: no device code but what it shares");
    dir.run("list a b --exclude a/lib.so").prints("gfx908");
}
