//! `check` and `verify` for the runtime and the GPU that a user has.

use super::check::verdict;
use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle};
use crate::util::fixture_bytes;

fn result(dir: &Dir, line: &str, keys: &str) -> Vec<String> {
    rows(
        &dir.run(&format!("check --json {line}")).json()["results"],
        keys,
    )
}

#[test]
fn a_kernel_that_only_another_image_has_is_missing() {
    let dir = with_fixtures();
    let checked = |gpu: &str| {
        result(
            &dir,
            &format!("nvidia/uneven.fatbin -g {gpu}"),
            "verdict missing_kernels",
        )
    };
    assert_eq!(checked("sm_75"), [r#"partial ["newer"]"#]);
    assert_eq!(checked("sm_90"), ["native []"]);
    dir.run("prune nvidia/uneven.fatbin --keep sm_75 -o pruned")
        .succeeds();
    assert_eq!(images(&dir, "pruned", "target"), ["sm_75"]);

    let [few, many] = ["amd/v5.co", "amd/k908.co"].map(fixture_bytes);
    dir.write("uneven", bundle(&[(GFX906, &few), (GFX908, &many)]));
    assert_eq!(verdict(&dir, "uneven", "gfx906"), "partial");
}

#[test]
fn name_judges_those_kernels_only() {
    let dir = with_fixtures();
    dir.run("check nvidia/uneven.fatbin -g sm_75 --name ^both$")
        .succeeds();
    dir.run("check nvidia/uneven.fatbin -g sm_75 --name newer")
        .exits(1);
    dir.run("check nvidia/uneven.fatbin -g sm_75 --name newer --by package")
        .exits(1);
    assert_eq!(
        result(
            &dir,
            "amd/partial.so amd/v5.co -g gfx908 --name ^plain3$",
            "path verdict"
        ),
        ["amd/partial.so no"]
    );
    dir.run("check amd/k908.co --no-spills --name plain")
        .succeeds()
        .prints("1 kernel checked");
    for line in ["-g gfx908", "-g gfx908 --by package", "--no-spills"] {
        dir.run(&format!("check amd/k908.co --name absent {line}"))
            .exits(1)
            .says("no kernel's name matches");
    }
    dir.run("check amd/k908.co -g gfx908 --exclude *.co")
        .exits(1)
        .says("every file is excluded");
}

#[test]
fn hip_looks_an_image_up_as_rocm_7_does() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k906.co"));
    let ids = Vec::from_iter((2000..2080).map(|n| format!("hipv4-amdgcn-amd-amdhsa--gfx{n}")));
    let mut long = vec![(GFX906, &code[..])];
    long.extend(ids.iter().map(|id| (id.as_str(), &b"x"[..])));
    let packed = |version, id| Ccob::new(version, ZSTD, &bundle(&[(id, &code)])).bytes();
    for (file, expected) in [
        (bundle(&[(GFX906, b""), (GFX906, &code)]), "native"),
        (bundle(&long), "no"),
        (packed(1, GFX906), "no"),
        (packed(2, "openmp-amdgcn-amd-amdhsa--gfx906"), "native"),
        (packed(2, "hcc-amdgcn-amd-amdhsa--gfx906"), "no"),
        (packed(2, "hipv4-amdgcn-amd-amdhsa-gfx906"), "no"),
    ] {
        dir.write("file", file);
        assert_eq!(
            result(&dir, "file -g gfx906 --rocm 7.2", "verdict"),
            [expected]
        );
    }
}

#[test]
fn code_that_the_runtime_is_too_old_for_does_not_count() {
    let dir = with_fixtures();
    for (file, gpu, old, new, needs) in [
        (
            "amd/v6.co",
            "gfx906",
            "--rocm 6.2",
            "--rocm 6.3",
            "ROCm 6.3",
        ),
        ("amd/c3.o", "gfx908", "--rocm 6.2", "--rocm 7.0", "ROCm 7.0"),
        (
            "nvidia/v11_zstd.fatbin",
            "sm_75",
            "--driver 535",
            "--driver 550.54.14",
            "driver 550",
        ),
        (
            "nvidia/v13_sm_75.ptx",
            "H100",
            "--driver 575",
            "--driver 580",
            "driver 580",
        ),
    ] {
        let needs = format!("needs {needs}");
        dir.run(&format!("check {file} -g {gpu}"))
            .succeeds()
            .prints(&needs);
        dir.run(&format!("check {file} -g {gpu} {new}")).succeeds();
        dir.run(&format!("check {file} -g {gpu} {old}"))
            .exits(1)
            .prints(&needs)
            .prints("upgrade");
        dir.run(&format!("verify {file} {new} --strict")).succeeds();
        dir.run(&format!("verify {file} {old}"))
            .exits(1)
            .prints(&needs);
    }
    let checked = dir
        .run("check --json nvidia/v11_zstd.fatbin -g sm_75")
        .json();
    assert_eq!(
        checked["results"][0]["needs"],
        serde_json::json!({"rocm": null, "driver": 550})
    );
}

#[test]
fn advice_is_possible_with_the_files_toolkit() {
    let dir = with_fixtures();
    dir.run("check nvidia/v11_sm_75.cubin -g sm_120")
        .exits(1)
        .prints("CUDA 12.8 or later");
    dir.run("check nvidia/v11_sm_75.ptx -g sm_120")
        .succeeds()
        .prints("CUDA 12.8 or later");
    dir.run("check nvidia/v13_sm_75.cubin -g sm_120")
        .exits(1)
        .prints("arch=compute_120");
}

#[test]
fn gpus_are_taken_as_people_paste_them() {
    let dir = with_fixtures();
    for (list, expected) in [
        ("8.0;8.6+PTX", "sm_80 sm_86"),
        ("8.0 8.6", "sm_80 sm_86"),
        ("80-real;90-virtual", "sm_80 sm_90"),
        ("8.0\n8.0", "sm_80"),
        ("gfx1030;gfx1100 gfx1201", "gfx1030 gfx1100 gfx1201"),
        (
            "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-",
            "gfx90a:sramecc+:xnack-",
        ),
        ("AMD Instinct MI300X VF", "gfx942:sramecc+:xnack-"),
        ("NVIDIA GH200 144G HBM3e", "sm_90"),
        ("NVIDIA B300 SXM6 AC", "sm_103"),
        ("NVIDIA GeForce RTX 4090 D", "sm_89"),
        ("Orin (nvgpu)", "sm_87"),
        ("AMD Radeon RX 6800S", "gfx1032"),
        ("GeForce 840M", "sm_50"),
        ("GeForce GTX 745", "sm_50"),
        ("NVIDIA RTX PRO 4500 Blackwell", "sm_120"),
        ("NVIDIA RTX A400", "sm_86"),
    ] {
        let checked = dir.command("check --json amd/h.o --gpu").arg(list).run();
        assert_eq!(
            rows(&checked.succeeds().json()["results"], "gpu").join(" "),
            expected
        );
    }
    let unknown = dir
        .command("check amd/h.o --gpu")
        .arg("RTX 6000 Blackwell")
        .run();
    assert!(!unknown.text().contains("sm_75"));
    assert_eq!(images(&dir, "amd/a.o -t gfx908;gfx1100", "kind").len(), 2);
}

#[test]
fn a_short_host_id_fails_a_compressed_bundle_on_rocm_7() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k906.co"));
    let plain = bundle(&[("host-x86_64-unknown-linux", b""), (GFX906, &code)]);
    dir.write("packed", Ccob::new(2, ZSTD, &plain).bytes());
    dir.run("check packed -g gfx906 --rocm 6.3").succeeds();
    dir.run("check packed -g gfx906")
        .exits(1)
        .prints("too few fields");
    dir.run("verify packed").prints("[short-id]");
}

#[test]
fn what_the_loader_refuses_does_not_pass() {
    let dir = with_fixtures();
    let code = dir.read("amd/k906.co");
    let zeros = [&code[..64], &vec![0; code.len() - 64]].concat();
    dir.write("zeros", bundle(&[(GFX906, &zeros)]));
    dir.run("check zeros -g gfx906").exits(1);
    dir.write("undefined.co", fixture_bytes("runtimes/undefined.co"));
    dir.write("stripped", replaced(&code, b"\0.strtab\0", b"\0.strtax\0"));
    for (file, why) in [
        ("stripped", ".strtab"),
        ("undefined.co", "refers to missing"),
    ] {
        dir.run(&format!("check {file} -g gfx906"))
            .exits(1)
            .prints(why);
        dir.run(&format!("verify {file}")).exits(1).prints(why);
    }
}

#[test]
fn a_cubin_before_sm_90_has_no_suffix() {
    let dir = with_fixtures();
    let mut cubin = dir.read("nvidia/v11_sm_50.cubin");
    cubin[49] |= 0x08;
    assert_eq!(
        images(dir.write("k.cubin", cubin), "k.cubin", "target"),
        ["sm_50"]
    );
}
