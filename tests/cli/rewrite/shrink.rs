use super::*;
use crate::inspect::{images, rows, with_fixtures};

#[test]
fn each_kind_of_file_gets_shorter_with_the_same_images_and_only_once() {
    let dir = with_fixtures();
    for file in [
        "amd/two.so",
        "amd/lld.so",
        "amd/a.o",
        "amd/lib.a",
        "amd/w.obj",
        "amd/w.dll",
        "amd/old.hipfb",
        "nvidia/multi.so",
        "nvidia/multi.o",
        "nvidia/multi.a",
        "nvidia/none.fatbin",
        "nvidia/rdc.so",
    ] {
        let report = dir
            .run(&format!("shrink {file} -o out --json"))
            .succeeds_quietly()
            .json();
        let lengths = [dir.read(file).len(), dir.read("out").len()];
        assert!(lengths[1] < lengths[0], "{file}");
        assert_eq!(report["length"], serde_json::json!(lengths));
        assert_eq!(report["files"][0]["length"], report["length"]);
        assert!(contents(&dir, "out") == contents(&dir, file), "{file}");
        dir.run("verify out").succeeds();
        dir.run(&format!("shrink -j1 {file} -o same")).succeeds();
        dir.run("shrink out -o again").succeeds();
        assert!(
            dir.read("again") == dir.read("out") && dir.read("same") == dir.read("out"),
            "{file}"
        );
    }
}

#[test]
fn what_cannot_be_rewritten_is_copied_and_reported() {
    let dir = with_fixtures();
    dir.write(
        "signed.ko",
        [&dir.read("amd/a.o")[..], b"~Module signature appended~\n"].concat(),
    );
    dir.write(
        "thin.a",
        format!(
            "!<thin>\n{:16}{:32}{:<10}`\n",
            "a.o/",
            "",
            dir.read("amd/a.o").len()
        ),
    );
    dir.write("a.o", dir.read("amd/a.o"));
    for (file, reason) in [
        ("signed.ko", "signed"),
        ("nvidia/hidden.o", "in data sections"),
        ("amd/rdc_old.o", "yet to be linked"),
        ("thin.a", "thin"),
    ] {
        let report = dir
            .run(&format!("shrink {file} -o out --json"))
            .succeeds()
            .json();
        assert!(
            rows(&report["untouched"], "reason")[0].contains(reason),
            "{report}"
        );
        assert!(dir.read("out") == dir.read(file));
    }
    dir.run("shrink thin.a -o amd/out").prints("only beside it");
    dir.run("shrink amd/h.o -o out")
        .succeeds()
        .prints("no device code");
}

#[test]
fn a_generic_target_can_be_kept_by_its_name() {
    with_fixtures()
        .run("prune amd/gen.hipfb -k gfx11-generic -n")
        .succeeds()
        .prints("Kept 1 image (gfx11-generic)");
}

#[test]
fn a_damaged_input_writes_nothing() {
    let dir = with_fixtures();
    dir.write("cut.so", &dir.read("amd/two.so")[..30_000]);
    dir.run("shrink cut.so -o out").exits(2).says("cut.so");
    dir.run("shrink amd/two.so -o amd/two.so")
        .exits(2)
        .says("--in-place");
    dir.run("shrink amd/two.so -o -").exits(2);
    assert!(!dir.has("out"));
}

#[test]
fn a_dry_run_and_a_kept_layout_say_what_they_do() {
    let dir = with_fixtures();
    let dry = dir
        .run("shrink amd/two.so --dry-run -o out --json")
        .succeeds()
        .json();
    assert!(dry["output"].is_null() && !dir.has("out"));
    dir.run("shrink amd/two.so -o out").succeeds();
    assert_eq!(dry["length"][1], dir.read("out").len());
    dir.run("shrink amd/two.so --keep-layout -o kept")
        .succeeds()
        .prints("length is unchanged");
    assert_eq!(dir.read("kept").len(), dir.read("amd/two.so").len());
    assert!(contents(&dir, "kept") == contents(&dir, "amd/two.so"));
}

#[test]
fn prune_shortens_and_says_what_is_really_gone() {
    let dir = with_fixtures();
    let object = dir.read("amd/a.o");
    let header = format!("!<arch>\n{:48}{:<10}`\na.o\0", "#1/4", 4 + object.len());
    dir.write("bsd.a", [header.as_bytes(), &object].concat());
    for (file, gpus) in [
        ("amd/two.so", "gfx908"),
        ("bsd.a", "gfx908"),
        ("amd/rdc_new.o", "gfx908"),
        ("nvidia/multi.a", "sm_86"),
        ("nvidia/group.fatbin", "sm_100,sm_120"),
        ("nvidia/group.fatbin", "sm_120"),
    ] {
        let report = dir
            .run(&format!("prune {file} -k {gpus} -o out --json --strict"))
            .succeeds()
            .json();
        let [before, after] = [file, "out"].map(|name| images(&dir, name, "target").len());
        assert!(
            after < before && dir.read("out").len() < dir.read(file).len(),
            "{file}"
        );
        assert_eq!(
            (&report["kept"], &report["dropped"]),
            (&after.into(), &(before - after).into())
        );
        // An archive's flavour shows in its first name.
        assert_eq!(dir.read("out")[..8], dir.read(file)[..8]);
    }
    dir.run("prune bsd.a -k gfx908 -o out").succeeds();
    assert_eq!(dir.read("out")[8..11], *b"#1/");
    dir.run("prune amd/two.so -k gfx11* --compress -o out")
        .succeeds();
    assert_eq!(
        images(&dir, "out", "target compression"),
        ["gfx1100 zstd"; 2]
    );
    dir.run("prune amd/two.so -k gfx12* -o out")
        .fails_with("no code for gfx12*");
    dir.run("prune nvidia/hidden.o -k sm_75 -o out --strict")
        .exits(1)
        .says("had to stay");
}

#[test]
fn ptx_stays_when_asked_for_and_its_loss_is_named() {
    let dir = with_fixtures();
    dir.run("prune nvidia/none.fatbin -k sm_75 -o out")
        .succeeds()
        .prints("--keep compute_75");
    assert_eq!(images(&dir, "out", "kind"), ["cubin"]);
    for keep in ["sm_75,compute_75", "7.5+PTX"] {
        let report = dir
            .run(&format!("prune nvidia/none.fatbin -k {keep} -o out --json"))
            .succeeds()
            .json();
        assert_eq!(images(&dir, "out", "kind"), ["cubin", "ptx"]);
        assert_eq!(report["ptx_dropped"], serde_json::json!([]));
    }
    let cubin = dir
        .run("unbundle out -t sm_75 --kind cubin -o -")
        .succeeds()
        .stdout
        .clone();
    assert!(cubin.starts_with(b"\x7fELF"));
}

/// The driver takes the last of two equal PTX entries.
#[test]
fn prune_keeps_the_ptx_that_the_driver_would_compile() {
    let dir = with_fixtures();
    let fatbin = |name: &str| {
        dir.write(
            "k.ptx",
            format!(".version 8.0\n.target sm_75\n.address_size 64\n.entry {name}() {{ ret; }}\n"),
        );
        dir.run("bundle --format fatbin k.ptx -o -")
            .succeeds()
            .stdout
            .clone()
    };
    let both = [fatbin("a"), fatbin("b")[16..].to_vec()].concat();
    dir.write(
        "in",
        crate::util::craft::with_field(&both, 8, 8, both.len() as u64 - 16),
    );
    dir.run("prune in -k sm_90 -o out").succeeds();
    assert!(dir.read("out") == fatbin("a"));
    dir.run("prune in -k sm_75 -o out").succeeds();
    assert!(dir.read("out") == fatbin("b"));
}

#[test]
fn relocatable_cubins_are_prelink_code_however_they_are_stored() {
    let dir = with_fixtures();
    // A cubin's type is its seventeenth byte.
    for name in ["v11_sm_75", "k80"] {
        dir.write(
            name,
            crate::util::craft::with_field(&dir.read(format!("nvidia/{name}.cubin")), 16, 2, 1),
        );
    }
    for compress in ["", "--compress"] {
        dir.run(&format!(
            "bundle --format fatbin {compress} sm_86=k80 k80 v11_sm_75 -o in"
        ))
        .succeeds();
        dir.run("check in -g sm_80 --allow-partial")
            .succeeds()
            .prints("pre-link");
        dir.run("prune in -k sm_86 -o out").succeeds();
        assert_eq!(images(&dir, "out", "target"), ["sm_86", "sm_80"]);
    }
}

#[test]
fn bundle_writes_the_fatbin_that_nvcc_wrote_and_an_offload_binary() {
    let dir = with_fixtures();
    let inputs = "nvidia/v13_sm_75.cubin nvidia/v13_sm_75.ptx";
    dir.run(&format!("bundle --format fatbin {inputs} -o out"))
        .succeeds_quietly();
    // nvcc also strips the blank lines of PTX, so only the cubin's entry can be equal.
    let entry = 16..16 + 64 + dir.read("nvidia/v13_sm_75.cubin").len();
    assert!(dir.read("out")[entry.clone()] == dir.read("nvidia/none.fatbin")[entry]);
    assert_eq!(
        images(&dir, "out", "target kind"),
        ["sm_75 cubin", "sm_75 ptx"]
    );
    dir.run(&format!("bundle {inputs} -o out"))
        .succeeds()
        .says("--format fatbin");
    dir.run("bundle --format fatbin amd/k908.co -o out")
        .exits(2)
        .says("amd/k908.co: a fatbin holds only code for NVIDIA's GPUs");
    dir.run("bundle --format offload-binary amd/k906.co amd/k908.co -o out")
        .succeeds_quietly();
    assert!(dir.read("out").starts_with(b"\x10\xff\x10\xad\x01"));
    assert!(contents(&dir, "out") == contents(&dir, "amd/k906.co amd/k908.co"));
}

#[test]
fn host_bitcode_cannot_be_pruned() {
    let dir = with_fixtures();
    dir.run("prune amd/host_lto.o -k gfx908 -o out")
        .exits(2)
        .says("LLVM bitcode");
}

#[test]
fn prune_says_that_a_level_alone_compresses_nothing() {
    let dir = with_fixtures();
    dir.run("prune amd/two.so -k gfx908 --level 19 -o out")
        .succeeds()
        .says("without --compress");
    dir.run("prune amd/two.so -k gfx908 --level 19 --compress -o out")
        .succeeds_quietly();
}
