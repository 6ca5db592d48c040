//! `--gpu` in the commands that show images.

use serde_json::{Value, json};

use crate::util::{Dir, fixture_bytes};

/// `multi.so` has cubins for sm_80, sm_90a and sm_100f, and PTX for the last two.
fn images(dir: &Dir, arguments: &str) -> Vec<String> {
    let listed = dir.run(&format!(
        "list --csv --fields target,kind multi.so {arguments}"
    ));
    listed.lines()[1..]
        .iter()
        .map(|line| line.to_string())
        .collect()
}

#[test]
fn only_the_images_that_the_gpu_loads_are_shown() {
    let dir = Dir::with(&["nvidia/multi.so", "amd/gen.hipfb"]);
    assert_eq!(images(&dir, "--gpu sm_86"), ["sm_80,cubin"]);
    assert_eq!(
        images(&dir, "--gpu A100,H100"),
        ["sm_80,cubin", "sm_90a,cubin"]
    );
    // Leaving the cubin out does not make the GPU take the PTX.
    assert!(images(&dir, "--gpu H100 --kind ptx").is_empty());
    for command in [
        "list",
        "kernels",
        "size",
        "disasm",
        "unbundle -o out",
        "diff multi.so",
    ] {
        dir.run(&format!("{command} multi.so --gpu T4"))
            .fails_with("no image is loaded by T4");
    }
    let size = dir
        .run("size --json --gpu sm_86 multi.so")
        .succeeds()
        .json();
    assert_eq!(
        [&size["rows"][0]["name"], &size["rows"][1]["name"]],
        ["sm_80", "[device code that is not loaded]"]
    );
    assert!(
        dir.run("unbundle multi.so --gpu sm_86 -o -")
            .succeeds()
            .stdout
            .starts_with(b"\x7fELF")
    );
    dir.run("list --gpu gfx1100 gen.hipfb")
        .succeeds()
        .prints("gfx11-generic");
    dir.run("list --gpu gfx1100 --rocm 5.7 gen.hipfb").exits(1);
    dir.run("list --rocm 5.7 gen.hipfb")
        .exits(2)
        .says("need --gpu");
    dir.run("kernels --gpu A100,H100 multi.so")
        .exits(2)
        .says("only one");
}

#[test]
fn diff_matches_kernels_across_the_targets_that_serve_one_gpu() {
    let dir = Dir::with(&[
        "nvidia/v11_sm_75.cubin",
        "nvidia/v13_sm_75.ptx",
        "nvidia/k80.cubin",
    ]);
    for (file, target) in [("old", "sm_70"), ("new", "sm_80")] {
        dir.write(
            file,
            format!(".version 8.0\n.target {target}\n.entry k() {{ ret; }}\n"),
        );
    }
    dir.run("diff --fail-on-regression old new").exits(1);
    dir.run("diff --exit-code --gpu A100 old new")
        .succeeds()
        .prints("No differences in 1 kernel");
    dir.run("diff --fail-on-regression --gpu T4 old new")
        .exits(1)
        .prints("Targets lost: sm_75");
    dir.run("diff --fail-on-regression --gpu T4 v11_sm_75.cubin v13_sm_75.ptx")
        .exits(1)
        .prints("machine code -> PTX");

    dir.write(
        "saved",
        &dir.run("kernels --json --gpu sm_86 k80.cubin").stdout,
    );
    dir.run("diff --exit-code --gpu sm_86 saved k80.cubin")
        .succeeds_quietly();
    dir.run("diff saved k80.cubin")
        .exits(2)
        .says("written with --gpu sm_86");
    dir.write("saved", &dir.run("kernels --json k80.cubin").stdout);
    dir.run("diff --gpu sm_86 saved k80.cubin")
        .exits(2)
        .says("written without --gpu");
}

#[test]
fn plain_list_marks_the_kinds_that_it_has_not_read() {
    let dir = Dir::with(&["amd/k906.co"]);
    dir.write(
        "long.co",
        [fixture_bytes("amd/k908.co"), vec![0; 300_000]].concat(),
    );
    dir.run("bundle --compress -o k.hipfb k906.co long.co")
        .succeeds();
    let kinds = |flags: &str| -> Vec<String> {
        let listed = dir.run(&format!("list k.hipfb {flags}"));
        let rows = listed.succeeds().lines().into_iter().skip(2);
        rows.filter_map(|row| Some(row.rsplit(' ').next()?.to_owned()))
            .collect()
    };
    assert_eq!(kinds(""), ["amdgpu", "amdgpu?"]);
    assert_eq!(kinds("--kind amdgpu"), ["amdgpu", "amdgpu"]);
    let listed: Value = dir.run("list --json k.hipfb").json();
    assert_eq!(listed["images"][2]["version"], json!("6"));
}
