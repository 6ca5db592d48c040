//! `--gpu native`, on made-up trees of the kernel drivers.

use super::*;
use crate::util::Outcome;
use crate::util::craft::bundle;

const SRAMECC: u32 = 0x0400_0000;

/// A CPU, and then a node for each version and capability.
fn machine(gpus: &[(u32, u32)]) -> Dir {
    let dir = with_fixtures();
    for (node, (version, capability)) in [(0, 0)].iter().chain(gpus).enumerate() {
        // From 9 on, so that the names do not sort as the numbers do.
        dir.write(
            format!(
                "root/sys/class/kfd/kfd/topology/nodes/{}/properties",
                node + 8
            ),
            format!(
                "gfx_target_version {version}\ncapability {capability}\nunique_id {}\n",
                254 + node
            ),
        );
    }
    dir
}

/// `line` may start with settings of variables. The tests' own environment has no say.
fn run(dir: &Dir, line: &str) -> Outcome {
    let line = format!(
        "-i OBUNDLE_SYSROOT=root {}",
        line.replace("obundle", crate::util::PROGRAM)
    );
    dir.command_of("env", &line).run()
}

fn gpus(dir: &Dir, settings: &str) -> String {
    let checked = run(
        dir,
        &format!("{settings} obundle check --json amd/h.o -g native"),
    );
    rows(&checked.succeeds().json()["results"], "gpu").join(" ")
}

#[test]
fn a_machine_without_a_gpu_is_an_error() {
    run(&machine(&[]), "obundle check amd/h.o -g native")
        .exits(2)
        .says("name one");
}

#[test]
fn the_settings_are_the_drivers_unless_a_variable_overrides_them() {
    let dir = machine(&[(90_006, 0), (90_006, 0)]);
    assert_eq!(gpus(&dir, ""), "gfx906:sramecc-:xnack-");
    assert_eq!(gpus(&dir, "HSA_ENABLE_SRAMECC=1"), "gfx906:sramecc+:xnack-");
    let overrides = "HSA_OVERRIDE_GFX_VERSION=10.3.0 HSA_OVERRIDE_GFX_VERSION_9=11.0.0";
    assert_eq!(gpus(&dir, overrides), "gfx1100 gfx1030");

    let code = dir.read("amd/k906.co");
    let ids = ["-", "+"].map(|sign| format!("{GFX906}:sramecc{sign}"));
    dir.write("both", bundle(&[(&ids[0], &code), (&ids[1], &code)]));
    run(&dir, "obundle prune both --keep native -o kept").succeeds();
    assert_eq!(images(&dir, "kept", "target"), ["gfx906:sramecc-"]);
}

#[test]
fn the_driver_has_the_last_word_on_xnack() {
    for (versions, noretry, settings, expected) in [
        (&[90_006][..], "-1", "", '-'),
        (&[90_006], "-1", "HSA_XNACK=1", '-'),
        (&[90_006], "0", "", '+'),
        (&[90_006], "0", "HSA_XNACK=0", '-'),
        (&[90_012], "-1", "", '+'),
        (&[90_010], "-1", "", '-'),
        (&[90_010], "1", "HSA_XNACK=1", '+'),
        (
            &[90_010, 100_300],
            "0",
            "HSA_XNACK=1 ROCR_VISIBLE_DEVICES=0",
            '-',
        ),
    ] {
        let nodes: Vec<_> = versions.iter().map(|version| (*version, 0)).collect();
        let dir = machine(&nodes);
        dir.write(
            "root/sys/module/amdgpu/parameters/noretry",
            format!("{noretry}\n"),
        );
        let gpu = gpus(&dir, settings);
        assert!(
            gpu.ends_with(expected),
            "{gpu} with {noretry} and {settings}"
        );
    }
}

#[test]
fn the_first_revision_of_gfx1250_is_strict_if_asked() {
    let name = |revision: u32, settings| gpus(&machine(&[(120_500, revision << 22)]), settings);
    assert!(name(0, "HSA_DISABLE_GFX12_STRICT=0").starts_with("gfx1250-strict"));
    assert!(name(1, "HSA_DISABLE_GFX12_STRICT=0").starts_with("gfx1250:"));
    assert!(name(0, "").starts_with("gfx1250:"));
}

#[test]
fn variables_hide_and_reorder_gpus() {
    let dir = machine(&[(110_000, 0), (100_306, 0), (120_001, 0)]);
    for (settings, expected) in [
        ("", "gfx1100 gfx1036 gfx1201"),
        ("HIP_VISIBLE_DEVICES=2,0", "gfx1201 gfx1100"),
        ("CUDA_VISIBLE_DEVICES=1", "gfx1036"),
        ("ROCR_VISIBLE_DEVICES=2,1 HIP_VISIBLE_DEVICES=1", "gfx1036"),
        ("ROCR_VISIBLE_DEVICES=0,7,1", "gfx1100"),
        ("ROCR_VISIBLE_DEVICES=GPU-0000000000000100", "gfx1036"),
    ] {
        assert_eq!(gpus(&dir, settings), expected, "{settings}");
    }
    run(
        &dir,
        "ROCR_VISIBLE_DEVICES= obundle check amd/h.o -g native",
    )
    .exits(2);
}

#[test]
fn a_library_fails_behind_a_gpu_that_it_has_no_code_for() {
    let dir = machine(&[(100_306, 0), (90_008, SRAMECC)]);
    let verdicts = |settings: &str, file: &str| {
        let checked = run(
            &dir,
            &format!("{settings} obundle check --json {file} -g native"),
        );
        rows(&checked.json()["results"], "verdict").join(" ")
    };
    assert_eq!(verdicts("", "amd/two.so"), "no no");
    assert_eq!(
        verdicts("HIP_VISIBLE_DEVICES=1,0", "amd/two.so"),
        "native no"
    );
    assert_eq!(verdicts("", "amd/new.hipfb"), "no native");
    run(&dir, "obundle check amd/two.so -g native").prints("HIP_VISIBLE_DEVICES");
}

#[test]
fn an_nvidia_gpu_comes_with_its_driver() {
    let dir = machine(&[]);
    let add = |bus: u32, model: &str| {
        let path = format!("root/proc/driver/nvidia/gpus/0000-0{bus}-00.0/information");
        dir.write(
            path,
            format!("Model: \t {model}\nGPU UUID: \t GPU-{bus}abc-def\n"),
        );
    };
    add(1, "Tesla T4");
    for module in ["x86_64 Kernel Module", "Open Kernel Module for x86_64"] {
        let version = format!("NVRM version: NVIDIA UNIX {module}  535.183.01  Sun May 12 2024\n");
        dir.write("root/proc/driver/nvidia/version", version);
        let line = "obundle check nvidia/v13_sm_75.cubin -g native";
        run(&dir, line)
            .exits(1)
            .prints("with driver 535")
            .prints("needs driver 580");
        run(&dir, &format!("{line} --driver 580")).succeeds();
    }
    add(2, "NVIDIA H100 80GB HBM3");
    assert_eq!(gpus(&dir, "CUDA_VISIBLE_DEVICES=GPU-2abc"), "sm_90");
    assert_eq!(
        gpus(&dir, "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID"),
        "sm_75"
    );
    assert_eq!(gpus(&dir, "CUDA_VISIBLE_DEVICES=0"), "sm_75 sm_90");
}
