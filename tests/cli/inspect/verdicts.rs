//! What a whole environment must not get past `check`, before or after `prune`.

use super::*;
use crate::util::craft::{noise, with_field};

const TENSILE: &str = "lib/rocblas/library";

fn verdict(dir: &Dir, line: &str) -> String {
    let checked = dir.run(&format!("check --json --by package {line}")).json();
    rows(&checked["packages"], "verdict").join(" ")
}

/// A directory with copies of fixtures, as `NAME=FIXTURE`.
fn tree(files: &[&str]) -> Dir {
    let dir = with_fixtures();
    for file in files {
        let (name, fixture) = file.split_once('=').unwrap();
        dir.write(format!("pkg/{name}"), dir.read(fixture));
    }
    dir
}

#[test]
fn a_library_that_registers_kernels_needs_code_unless_a_variant_of_it_has() {
    let dir = tree(&["liba.so=amd/two.so", "other.co=amd/k906.co"]);
    assert_eq!(verdict(&dir, "pkg -g gfx908"), "selective");
    dir.run("check --by package pkg -g gfx906")
        .exits(1)
        .prints("liba.so");

    let old = replaced(&dir.read("amd/two.so"), b"--gfx1100", b"--gfx1101");
    for (name, expected) in [("libb.so", "no"), ("liba_old.so", "selective")] {
        let dir = tree(&["liba.so=amd/two.so"]);
        dir.write(format!("pkg/{name}"), &old);
        assert_eq!(verdict(&dir, "pkg -g gfx1100"), expected, "{name}");
    }
}

#[test]
fn a_library_and_its_folder_are_one_thing() {
    let dir = tree(&["lib/librocblas.so.4=amd/two.so"]);
    for (name, code) in [("gfx906", "amd/k906.co"), ("gfx1100", "amd/k1100.co")] {
        dir.write(
            format!("pkg/{TENSILE}/Kernels.so-000-{name}.hsaco"),
            dir.read(code),
        );
    }
    assert_eq!(verdict(&dir, "pkg -g gfx1100"), "native");
    dir.run("check --by package pkg -g gfx908")
        .exits(1)
        .prints("rocBLAS has nothing for gfx908");

    let pruned = dir.run("prune pkg -k gfx908 --strict -o out");
    pruned.exits(1).says("nothing for gfx908").says("rocblas");
    assert_eq!(dir.names(format!("out/{TENSILE}")).len(), 2);
    assert_eq!(verdict(&dir, "out -g gfx908"), "no");

    // Callers of hipBLASLt turn to rocBLAS.
    dir.write(
        "pkg/lib/hipblaslt/library/a_gfx906.co",
        dir.read("amd/k906.co"),
    );
    assert_eq!(verdict(&dir, "pkg -g gfx1100"), "selective");
    assert_eq!(verdict(&dir, "pkg/lib/hipblaslt -g gfx1100"), "no");
}

#[test]
fn aotritons_folders_are_judged_by_their_names() {
    let dir = tree(&["libtorch_hip.so=amd/two.so"]);
    dir.write("pkg/aotriton.images/amd-gfx110x/flash/a.aks2", b"AKS2");
    assert_eq!(verdict(&dir, "pkg -g gfx1100"), "native");
    assert_eq!(verdict(&dir, "pkg -g gfx908"), "selective");
}

#[test]
fn a_third_vendors_library_is_no_fault() {
    let dir = tree(&["libk_cuda.so=nvidia/multi.so", "libk_xpu.so=amd/sycl.so"]);
    assert_eq!(verdict(&dir, "pkg -g H100"), "native");
    assert_eq!(verdict(&dir, "pkg -g T4"), "no");
}

#[test]
fn the_driver_is_blamed_only_for_ptx_that_has_to_be_compiled() {
    let dir = tree(&[
        "k.ptx=nvidia/v11_sm_75.ptx",
        "old.cubin=nvidia/v11_sm_50.cubin",
    ]);
    dir.run("check --by package pkg -g T4 --driver 470")
        .exits(1)
        .prints("needs driver 520");
    dir.write("pkg/k.cubin", dir.read("nvidia/v11_sm_75.cubin"));
    dir.run("check --by package pkg -g T4 --driver 470")
        .succeeds();
}

#[test]
fn what_is_not_the_code_that_its_name_promises_is_unknown() {
    let dir = Dir::new();
    let engine = [&b"ftrt\0\0\0\0"[..], &noise(1, 64)].concat();
    for (name, contents, expected) in [
        ("libk.so.1.2", &b""[..], "unknown"),
        ("k.cubin", b"", "unknown"),
        (
            "p-1-py3-none-any.whl",
            b"<html>404 Not Found</html>",
            "unknown",
        ),
        ("model.engine", &engine, "unknown"),
        (
            "libc.so",
            b"/* GNU ld script */ GROUP ( libc.so.6 )",
            "host-only",
        ),
        ("libk.so", b"libk.so.1", "host-only"),
        ("__init__.py", b"", "host-only"),
        ("libk.so.conf", b"", "host-only"),
        ("model.safetensors", &noise(2, 10_000), "host-only"),
    ] {
        dir.write(format!("in_{name}_/{name}"), contents);
        assert_eq!(
            verdict(&dir, &format!("in_{name}_ -g T4")),
            expected,
            "{name}"
        );
    }
    dir.run("verify --strict in_k.cubin_")
        .exits(1)
        .prints("k.cubin");
}

#[test]
fn code_behind_a_short_header_or_in_a_bare_frame_is_read() {
    let dir = with_fixtures();
    let cubin = dir.read("nvidia/k80.cubin");
    dir.write("cache/entry", [&[b'a'; 40][..], &cubin].concat());
    let module = [&b"HIP1"[..], &[0; 5000], &dir.read("amd/k1100.co")].concat();
    dir.write("m.vmfb", zip(&[("dispatch.fb", &module)]));
    let frame = zstd::bulk::compress(&cubin, 3).unwrap();
    dir.write("data", [noise(1, 100), frame, noise(2, 100)].concat());
    for (path, target) in [("cache", "sm_80"), ("m.vmfb", "gfx1100"), ("data", "sm_80")] {
        assert_eq!(images(&dir, path, "target"), [target]);
    }
}

#[test]
fn gpu_bitcode_is_named_unless_it_is_a_compilers_own_library() {
    let dir = with_fixtures();
    let bitcode = dir
        .run("unbundle amd/rdc_old.o -t gfx908 -o -")
        .stdout
        .clone();
    dir.write("pkg/kernels.bc", &bitcode)
        .write("toolkit/ocml.bc", &bitcode);
    dir.run("list pkg").prints("kernels.bc");
    dir.write("toolkit/t-1.dist-info/RECORD", "ocml.bc,,\n");
    assert_eq!(verdict(&dir, "pkg toolkit -g gfx908"), "unknown host-only");
}

#[test]
fn a_library_that_is_gone_or_lies_in_a_source_tree_is_not_host_only() {
    let dir = with_fixtures();
    dir.write("gone/p-1.dist-info/RECORD", "p/libk.so,sha256=x,74336\n");
    dir.run("check --by package gone -g gfx908")
        .exits(1)
        .prints("libk.so");
    dir.run("check --by package gone -g gfx908 --exclude libk.so")
        .succeeds();

    dir.write("my src/p/_kernels.so", dir.read("amd/two.so"));
    let source = dir.path("my src").display().to_string().replace('\\', "/");
    let url = format!(
        "file:///{}",
        source.trim_start_matches('/').replace(' ', "%20")
    );
    let origin = serde_json::json!({"dir_info": {"editable": true}, "url": url});
    dir.write("site/p-1.dist-info/direct_url.json", origin.to_string());
    dir.write("site/p-1.dist-info/RECORD", "")
        .write("old/p.egg-link", format!("{source}\n."));
    for site in ["site", "old"] {
        assert!(verdict(&dir, &format!("{site} -g gfx906")).starts_with("no"));
        assert!(verdict(&dir, &format!("{site} -g gfx908")).starts_with("native"));
    }
}

#[cfg(unix)]
#[test]
fn links_hide_nothing() {
    let dir = with_fixtures();
    dir.write("pkg/README", "");
    std::os::unix::fs::symlink("../cache/libk.so", dir.path("pkg/libk.so")).unwrap();
    assert_eq!(verdict(&dir, "pkg -g gfx908"), "unknown");

    for name in ["a", "b"] {
        dir.write(
            format!("site/{name}-1.dist-info/RECORD"),
            format!("{name}.so,,\n"),
        );
        std::fs::hard_link(dir.path("amd/two.so"), dir.path(format!("site/{name}.so"))).unwrap();
    }
    assert_eq!(verdict(&dir, "site -g gfx906"), "no no");
}

#[test]
fn a_kernel_that_the_host_registers_under_another_name_is_missing() {
    let dir = Dir::with(&["runtimes/misnamed.so"]);
    dir.run("check misnamed.so -g gfx908")
        .exits(1)
        .prints("missing: step<2>");
    assert_eq!(verdict(&dir, "misnamed.so -g gfx908"), "partial");
}

#[test]
fn an_instance_for_another_target_may_have_another_name() {
    let dir = Dir::with(&["runtimes/per_target.so"]);
    assert_eq!(verdict(&dir, "per_target.so -g gfx908"), "native");
}

#[test]
fn a_library_without_its_device_link_does_not_load() {
    let dir = with_fixtures();
    dir.run("check nvidia/rdc.o -g sm_90").succeeds();
    // The type of an ELF file is its seventeenth byte.
    dir.write("lib.so", with_field(&dir.read("nvidia/rdc.o"), 16, 2, 3));
    dir.run("check lib.so -g sm_90")
        .exits(1)
        .prints("never had a device link");
}

#[test]
fn prune_names_the_kernels_whose_last_trace_it_drops() {
    let pruned = with_fixtures().run("prune nvidia/uneven.fatbin -k sm_75 -n");
    pruned
        .succeeds()
        .prints("lacks 1 kernel for sm_75, such as newer");
}

/// For each of `gpus`, whether each package of `site` passes.
fn passes(dir: &Dir, site: &str, gpus: &[&str]) -> Vec<Vec<(String, bool)>> {
    let checked = dir
        .run(&format!(
            "check --json --by package {site} -g {}",
            gpus.join(",")
        ))
        .json();
    let of_gpu = |gpu: &&str| {
        let rows = rows(&checked["packages"], "gpu name verdict").into_iter();
        let mut own: Vec<_> = (rows.filter(|row| row.starts_with(gpu)))
            .map(|row| {
                let words: Vec<&str> = row.split(' ').collect();
                (
                    words[1].to_owned(),
                    matches!(words[2], "native" | "jit" | "selective" | "host-only"),
                )
            })
            .collect();
        own.sort();
        own
    };
    gpus.iter().map(of_gpu).collect()
}

/// Prunes `site` for each GPU. One that failed must still fail, the kept one must pass as it did, and
/// another may pass only if it has lost nothing of a library and keeps some code.
fn hold_prune_to_its_rule(dir: &Dir, gpus: &[&str]) {
    let before = passes(dir, "site", gpus);
    for (kept, gpu) in gpus.iter().enumerate() {
        let _ = std::fs::remove_dir_all(dir.path("out"));
        dir.run(&format!("prune site -k {gpu} -o out")).succeeds();
        let after = passes(dir, "out", gpus);
        assert_eq!(after[kept], before[kept], "for {gpu}");
        for (other, (before, after)) in gpus.iter().zip(before.iter().zip(&after)) {
            for ((name, passed), (_, passes)) in before.iter().zip(after) {
                let files = format!(
                    "{:?} pruned for {gpu}, on {other}",
                    dir.names(format!("site/{name}"))
                );
                assert!(*passed || !passes, "{files}");
                if *passes && other != gpu {
                    let kernels = |site: &str| {
                        let line = format!(
                            "kernels --json {site}/{name} --exclude *.cubin --exclude *.co --exclude *.ptx --gpu {other}"
                        );
                        let mut names = rows(&dir.run(&line).json()["kernels"], "name");
                        names.sort();
                        names.dedup();
                        names
                    };
                    assert_eq!(kernels("out"), kernels("site"), "{files}");
                }
            }
        }
    }
}

#[test]
fn prune_never_improves_a_verdict() {
    let amd = "two.so partial.so dup.so k906.co k908.co k1100.co gen.hipfb";
    let nvidia =
        "multi.so partial.so dup.so rdc.so size.fatbin uneven.fatbin k80.cubin v13_sm_120.cubin";
    for (vendor, fixtures, gpus) in [
        ("amd", amd, &["gfx906", "gfx908", "gfx1100"][..]),
        ("nvidia", nvidia, &["sm_75", "sm_80", "sm_90", "sm_120"]),
    ] {
        let (dir, fixtures) = (with_fixtures(), fixtures.split(' ').collect::<Vec<_>>());
        let alone = fixtures.iter().map(|name| vec![*name]);
        let random = (1..=60).map(|seed| {
            let picks = noise(seed, 3).into_iter();
            picks
                .map(|byte| fixtures[usize::from(byte) % fixtures.len()])
                .collect()
        });
        for (number, files) in alone.chain(random).enumerate() {
            let mut record = String::new();
            for file in files {
                dir.write(
                    format!("site/p{number}/{file}"),
                    dir.read(format!("{vendor}/{file}")),
                );
                record += &format!("p{number}/{file},,\n");
            }
            dir.write(format!("site/p{number}-1.dist-info/RECORD"), record);
        }
        hold_prune_to_its_rule(&dir, gpus);
    }
}

#[test]
fn kernels_are_missed_that_only_a_large_compressed_cubin_has() {
    let dir = with_fixtures();
    let padded = [dir.read("nvidia/k80.cubin"), vec![0; 200_000]].concat();
    dir.write("large.cubin", padded);
    dir.run("bundle --format fatbin --compress large.cubin nvidia/v11_sm_90.cubin -o in")
        .succeeds();
    let listed = dir.run("list in --json").succeeds().json();
    assert!(listed["images"][0]["size"].as_u64() > Some(200_000));
    let checked = dir.run("check in --gpu H100 --json").json();
    let missing = checked["results"][0]["missing_kernels"].as_array().unwrap();
    assert_eq!(missing.len(), 6);
    assert!(missing.contains(&"spills".into()));
}
