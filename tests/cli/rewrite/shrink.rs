use super::*;
use crate::inspect::{images, replaced, rows, with_fixtures};
use crate::util::craft::{Ccob, aligned_bundle};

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
fn a_bundle_gets_the_header_that_rocm_6_reads() {
    let dir = with_fixtures();
    let plain = aligned_bundle(&[(HOST, b""), (GFX906, &dir.read("amd/v4.co"))], 4096);
    let report = dir
        .write("in", &plain)
        .run("shrink in -o out --json")
        .succeeds()
        .json();
    let compressed = Ccob::parse(&dir.read("out"));
    assert!(compressed.version == 2 && compressed.plain() == plain);
    assert_eq!(
        report["needs"],
        serde_json::json!({"rocm": "6.2", "driver": null})
    );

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

#[test]
fn a_library_for_rocm_5_and_the_bundles_beside_it_are_left_alone_unless_asked() {
    let dir = with_fixtures();
    dir.write(
        "pkg/lib.so",
        linking(&dir.read("amd/two.so"), "libamdhip64.so.5"),
    );
    dir.write("pkg/loose.hipfb", dir.read("amd/old.hipfb"));
    dir.run("shrink pkg -o out")
        .succeeds()
        .prints("built for ROCm 5")
        .prints("3 containers");
    assert!(dir.read("out/lib.so") == dir.read("pkg/lib.so"));
    assert!(dir.read("out/loose.hipfb") == dir.read("pkg/loose.hipfb"));
    dir.run("shrink pkg/lib.so --rocm 6.3 -o new.so").succeeds();
    assert_eq!(images(&dir, "new.so", "compression"), ["zstd"; 4]);
    dir.write(
        "six.so",
        linking(&dir.read("amd/two.so"), "libamdhip64.so.6"),
    )
    .run("shrink six.so -o new.so")
    .succeeds();
    assert_eq!(images(&dir, "new.so", "compression"), ["zstd"; 4]);
}

#[test]
fn the_method_for_a_fatbin_follows_its_cuda_release_and_the_driver() {
    let dir = with_fixtures();
    for (cubin, options, method, driver) in [
        ("v11_stack", "", "lz4", 450),
        ("v11_stack", "--driver 550", "zstd", 550),
        ("v12_sm_90a", "", "zstd", 550),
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
        (&[("openmp-amdgcn-amd-amdhsa--gfx908", &a)], "unusual"),
        (&[(GFX906, b""), (GFX908, &a)], "unusual"),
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
        .says("'amd/k908.co'");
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
