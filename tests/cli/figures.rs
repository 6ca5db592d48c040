//! Figures that depend on the GPU and on the launch.

use serde_json::json;

use crate::inspect::zip;
use crate::util::{Dir, fixture_bytes};

/// `max_threads`, `shared` and `occupancy` of the kernel `plain`.
fn figures(dir: &Dir, arguments: &str) -> String {
    let line =
        format!("kernels --csv --fields max_threads,shared,occupancy --name ^plain {arguments}");
    dir.run(&line).succeeds().lines()[1].to_owned()
}

/// The keys of Triton 3.9's `NAME.json` that matter, among others.
fn triton_json(name: &str, num_warps: u32, shared: u32) -> String {
    let padding = "0".repeat(5000);
    json!({"hash": padding, "num_warps": num_warps, "shared": shared, "name": name}).to_string()
}

/// CUDA's programming guide gives a block 163 KiB on sm_80, and 99 KiB on sm_86.
#[test]
fn limits_are_those_of_the_named_gpu() {
    let dir = Dir::with(&["nvidia/k80.cubin"]);
    for (gpus, shared, status) in [
        ("A100", "152K", 0),
        ("sm_86", "96K", 0),
        ("sm_86", "152K", 1),
        ("A100,sm_86", "152K", 1),
    ] {
        let budget = "check --min-occupancy 1 --block-size 256 --name plain k80.cubin";
        dir.run(&format!("{budget} --gpu {gpus} --dynamic-shared {shared}"))
            .exits(status);
    }
    assert!(figures(&dir, "k80.cubin").ends_with(",64"));
    assert!(figures(&dir, "k80.cubin --gpu sm_86").ends_with(",48"));
}

#[test]
fn lds_is_counted_in_whole_blocks() {
    let dir = Dir::with(&["amd/waves.co", "amd/a.o"]);
    // 21,800 bytes take 22,016, which fit twice into 64 KiB.
    let line = "kernels --csv --fields occupancy --name v96 --block-size 256 waves.co";
    assert_eq!(
        dir.run(&format!("{line} --dynamic-shared 21800")).lines()[1],
        "2"
    );
    assert_eq!(
        dir.run(&format!("{line} --dynamic-shared 21504")).lines()[1],
        "3"
    );
    // 12,800 bytes take 13,312, which fit nine times into 128 KiB.
    assert!(
        figures(
            &dir,
            "a.o -t gfx1100 --block-size 128 --dynamic-shared 12800"
        )
        .ends_with(",9")
    );
}

#[test]
fn a_triton_kernel_has_the_launch_that_is_recorded_beside_it() {
    let (dir, cubin) = (Dir::new(), fixture_bytes("nvidia/k80.cubin"));
    let large = triton_json("plain", 8, 128 << 10);
    dir.write("large/KEY/plain.cubin", &cubin)
        .write("large/KEY/plain.json", &large);
    dir.write("amd/plain.hsaco", fixture_bytes("amd/k908.co"))
        .write("amd/plain.json", triton_json("plain", 4, 32 << 10));
    dir.write(
        "k.whl",
        zip(&[
            ("k/plain.cubin", &cubin),
            ("k/plain.json", large.as_bytes()),
        ]),
    );
    for input in ["large", "large/KEY/plain.cubin", "k.whl"] {
        assert_eq!(figures(&dir, input), "256,131072,8");
        dir.run(&format!("check --gpu sm_86 --min-occupancy 1 {input}"))
            .exits(1);
    }
    dir.run("check --max-shared 64K large").exits(1);
    assert_eq!(figures(&dir, "large --dynamic-shared 64K"), "256,131072,16");
    assert_eq!(figures(&dir, "amd"), "256,32768,2");

    for other in [triton_json("another", 8, 1), "{}".to_owned()] {
        dir.write("large/KEY/plain.json", other);
        assert!(figures(&dir, "large").ends_with(",0,64"));
    }
}
