//! What a rewrite leaves as it is, and says so.

use crate::inspect::{replaced, rows, with_fixtures, zip};

#[test]
fn version_control_keeps_its_files() {
    let dir = with_fixtures();
    let stores = [
        "p/.git/lfs/objects/ab",
        "p/sub/.hg/store",
        "p/bare.git/lfs/objects",
    ];
    for folder in stores.iter().chain(&["p"]) {
        dir.write(format!("{folder}/lib"), dir.read("amd/two.so"))
            .write(format!("{folder}/code"), dir.read("amd/k906.co"));
    }
    dir.run("prune p -k gfx908 --compress -o out").succeeds();
    dir.run("prune p -k gfx908 --compress --in-place")
        .succeeds();
    assert!(!dir.has("p/code") && !dir.has("out/code"));
    for store in stores {
        dir.run(&format!("shrink --in-place {store}/lib"))
            .exits(2)
            .says("version control");
        for folder in [store.to_owned(), store.replacen('p', "out", 1)] {
            assert!(dir.read(format!("{folder}/lib")) == dir.read("amd/two.so"));
            assert!(dir.read(format!("{folder}/code")) == dir.read("amd/k906.co"));
        }
    }
}

#[test]
fn only_files_that_are_all_machine_code_for_other_gpus_are_removed() {
    let dir = with_fixtures();
    let joined = |names: [&str; 2]| names.map(|name| dir.read(name)).concat();
    dir.write("p/lib.so", dir.read("amd/two.so"))
        .write("p/amd.bin", joined(["amd/k906.co", "amd/k908.co"]))
        .write(
            "p/nvidia.bin",
            joined(["nvidia/v13_sm_75.cubin", "nvidia/k80.cubin"]),
        )
        .write("p/gemm.ptx", dir.read("nvidia/v13_sm_120.ptx"))
        .write("p/other.co", dir.read("amd/k906.co"));
    dir.run("prune p -k gfx908 --in-place --strict")
        .exits(1)
        .prints("other data too")
        .prints("may be source code");
    assert_eq!(
        dir.names("p"),
        ["amd.bin", "gemm.ptx", "lib.so", "nvidia.bin"]
    );
    dir.run("replace p/amd.bin --with amd/k906.co --in-place")
        .exits(2)
        .says("other data too");
}

#[test]
fn signed_archives_and_those_with_other_data_are_not_changed() {
    let dir = with_fixtures();
    let library = dir.read("amd/two.so");
    let with = |name| zip(&[("libk.so", &library), (name, b"signature")]);
    for (archive, reason) in [
        (with("META-INF/A.SF"), "signature"),
        (with(".signature.p7s"), "signature"),
        (with("k-1.dist-info/RECORD.jws"), "signature"),
        ([with("notes"), b"appended".to_vec()].concat(), "other data"),
    ] {
        dir.write("d/k.zip", &archive).write("d/libk.so", &library);
        dir.run("prune d -k gfx908 --in-place --strict")
            .exits(1)
            .prints(reason);
        assert!(dir.read("d/k.zip") == archive);
    }
    dir.write("k.jar", with("META-INF/A.SF"));
    dir.run("prune k.jar -k gfx908 -o out")
        .exits(2)
        .says("before signing");
}

#[test]
fn the_json_has_the_warnings() {
    let dir = with_fixtures();
    let outcome = dir.run("prune amd/partial.so -k gfx908 -n --json");
    let warning = "1 container had nothing for the kept GPUs, and now no device code at all";
    assert_eq!(
        outcome.says(warning).json()["warnings"],
        serde_json::json!([warning])
    );
    let report = dir.run("shrink amd/two.so -n --json").succeeds().json();
    assert_eq!(report["warnings"], serde_json::json!([]));
}

#[test]
fn a_damaged_file_fails_a_strict_prune() {
    let dir = with_fixtures();
    dir.write("d/two.so", dir.read("amd/two.so"))
        .write("d/cut.so", &dir.read("amd/lld.so")[..60_000]);
    let outcome = dir.run("prune d -k gfx908 --strict -o out --json");
    let report = outcome.exits(1).says("1 file could not be read").json();
    assert_eq!(rows(&report["untouched"][0]["files"], "path"), ["d/cut.so"]);
}

#[test]
fn a_kernel_with_other_arguments_takes_force() {
    let dir = with_fixtures();
    // In the metadata's MessagePack, each pointer becomes an argument of four bytes.
    let other = replaced(&dir.read("amd/k908.co"), b"\xa5.size\x08", b"\xa5.size\x04");
    let line = "replace amd/k908.co --with other.co -o out.co";
    dir.write("other.co", &other)
        .run(line)
        .exits(2)
        .says("plain")
        .says("--force");
    assert!(!dir.has("out.co"));
    dir.run(&format!("{line} --force")).succeeds();
    assert!(dir.read("out.co") == other);
}

#[test]
fn a_cubin_and_its_ptx_take_the_same_arguments() {
    let dir = with_fixtures();
    for name in [
        "v11_sm_50",
        "v11_sm_75",
        "v12_sm_100",
        "v13_sm_90a",
        "v13_sm_120",
    ] {
        dir.run(&format!(
            "replace nvidia/{name}.cubin --with nvidia/{name}.ptx -n"
        ))
        .succeeds();
    }
}
