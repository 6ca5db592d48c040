//! The names of targets, GPUs and kernels.

use gpu_code_object::{Gpu, ParseGpuError, stable_name};

use crate::*;

#[test]
fn targets_print_as_they_parse_and_sort_by_generation() {
    let names = "gfx803 gfx908 gfx908:xnack- gfx908:sramecc+:xnack+ gfx90a gfx942 gfx9-generic \
        gfx1030 gfx10-3-generic gfx1100 gfx1250-strict amdgcnspirv \
        sm_75 sm_90 compute_90 sm_90a sm_100 sm_100f sm_120";
    let mut targets: Vec<_> = names
        .rsplit(' ')
        .map(|it| target(&it.to_uppercase()))
        .collect();
    targets.sort();
    assert!(
        targets.iter().map(Target::to_string).eq(names.split(' ')),
        "{targets:?}"
    );
    assert_eq!(
        target(" gfx908:xnack-:sramecc+ "),
        target("gfx908:sramecc+:xnack-")
    );
    assert_eq!(target("compute_90a").processor(), "sm_90");
}

#[test]
fn other_text_is_no_target() {
    for text in [
        "",
        "gfx",
        "gfx9*",
        "gfx908:",
        "gfx908:xnack",
        "gfx908:xnack+:xnack-",
        "sm_",
        "sm_90x",
    ] {
        assert!(text.parse::<Target>().is_err(), "{text}");
    }
}

#[test]
fn gpus_go_by_many_names() {
    for (name, expected) in [
        ("GFX908", "gfx908:sramecc+:xnack-"),
        ("gfx906:sramecc-", "gfx906:sramecc-:xnack-"),
        ("mi 50", "gfx906:sramecc+:xnack-"),
        ("AMD Radeon VII", "gfx906:sramecc-:xnack-"),
        ("AMD Instinct MI250X:xnack+", "gfx90a:sramecc+:xnack+"),
        ("AMD Instinct MI250X/MI250", "gfx90a:sramecc+:xnack-"),
        ("7900xtx", "gfx1100"),
        ("7.5", "sm_75"),
        ("12.0", "sm_120"),
        ("sm_90a", "sm_90"),
        ("NVIDIA GeForce RTX 2080 Ti", "sm_75"),
        ("NVIDIA A100-SXM4-80GB", "sm_80"),
        ("A10", "sm_86"),
        ("RTX 6000 Ada Generation", "sm_89"),
        ("Jetson AGX Orin", "sm_87"),
    ] {
        assert_eq!(name.parse::<Gpu>().unwrap().to_string(), expected, "{name}");
    }
}

#[test]
fn an_unknown_gpu_gets_the_nearest_names() {
    for (name, expected) in [
        ("RTX 4091", "RTX 4090"),
        ("gfx980", "gfx908"),
        ("MI55", "MI50"),
        ("8.5", "sm_86"),
        ("Jetson", "Jetson Orin"),
        ("gfx11-generic", "gfx1100"),
    ] {
        let Err(ParseGpuError::Unknown { nearest, .. }) = name.parse::<Gpu>() else {
            panic!("{name} should be unknown");
        };
        assert!(
            nearest.iter().any(|near| near == expected),
            "{name}: {nearest:?}"
        );
    }
    let error = "gfx1100:xnack+".parse::<Gpu>().unwrap_err();
    assert_eq!(error.to_string(), "gfx1100 has no xnack setting");
}

#[test]
fn only_assumed_features_have_alternatives() {
    let alternatives = |name: &str| -> Vec<String> {
        let gpu: Gpu = name.parse().unwrap();
        gpu.alternatives().iter().map(Gpu::to_string).collect()
    };
    assert_eq!(alternatives("gfx908").len(), 3);
    assert_eq!(alternatives("gfx908:sramecc+"), ["gfx908:sramecc+:xnack+"]);
    assert_eq!(alternatives("gfx1010"), ["gfx1010:xnack+"]);
    assert!(alternatives("gfx1100").is_empty() && alternatives("H100").is_empty());
}

#[test]
fn kfd_versions_give_a_compiler_flag() {
    let flag = |version| Gpu::from_kfd_version(version).map(|gpu| gpu.compiler_flag());
    assert_eq!(flag(90_010).unwrap(), "--offload-arch=gfx90a");
    assert_eq!(flag(110_501).unwrap(), "--offload-arch=gfx1151");
    assert_eq!(flag(140_000).unwrap(), "--offload-arch=gfx1400");
    assert_eq!(flag(0), None);
    let t4: Gpu = "T4".parse().unwrap();
    assert_eq!(t4.compiler_flag(), "-gencode arch=compute_75,code=sm_75");
}

#[test]
fn builds_from_two_paths_have_the_same_stable_names() {
    let names = |file: &str| -> (Vec<String>, Vec<String>) {
        let data = fixture(&format!("nvidia/{file}.cubin"));
        let kernels = parse(&data).kernels().unwrap();
        kernels
            .iter()
            .map(|it| (it.name.to_owned(), stable_name(it.name).into_owned()))
            .unzip()
    };
    let (raw, stable) = names("anon1");
    for other in ["anon2", "static1", "static2"] {
        assert_ne!(names(other).0, raw);
        assert_eq!(names(other).1, stable);
    }
}

#[test]
fn stable_names_stay_well_formed() {
    for (name, expected) in [
        (
            "_ZN3ns236_GLOBAL__N__6142c7aa_4_a_cu_1b2c3d4e1kEv",
            "_ZN3ns216_GLOBAL__N__a_cu1kEv",
        ),
        (
            "_ZN34_INTERNAL_6142c7aa_4_a_cu_1b2c3d4e1kEv",
            "_ZN14_INTERNAL_a_cu1kEv",
        ),
        ("_ZL1kv__intern__9f3a", "_ZL1kv"),
        ("_ZL1kv.static.9f3a", "_ZL1kv"),
        (
            "__omp_offloading_fd02_1a2b3c_main_l12",
            "__omp_offloading_0_0_main_l12",
        ),
    ] {
        assert_eq!(stable_name(name), expected);
    }
    for name in [
        "_ZN12_GLOBAL__N_11kEv",
        "MY_INTERNAL_kernel",
        "99_INTERNAL_6142c7aa_1_a",
        "é_GLOBAL__N__éééé_9_é",
        "__nv_static_99_k",
    ] {
        assert_eq!(stable_name(name), name);
    }
}
