//! The order that was measured on NVIDIA's driver, and what each runtime release loads.

use gpu_code_object::Choice::{Jit, Native, Uncertain};
use gpu_code_object::Lookup::{CompressedBundle, Fatbin, PlainBundle};
use gpu_code_object::{
    Candidate, Choice, CudaVersion, Doubt, DriverVersion, Gpu, Lookup, Needs, RocmVersion,
    ToolkitSupport, Version,
};

use crate::choice::{assert_choices, candidates, gpu};
use crate::*;

fn edited(images: &str, edit: impl FnOnce(&mut [Candidate])) -> Vec<Candidate> {
    let mut images = candidates(images);
    edit(&mut images);
    images
}

fn on_sm_89(images: &str, edit: impl FnOnce(&mut [Candidate])) -> Choice {
    gpu("sm_89").choose(&edited(images, edit), Fatbin)
}

#[test]
fn nvidia_drops_entries_by_their_header_first() {
    let rows = [
        ("sm_89", "sm_75", Choice::None),
        ("sm_89", "sm_75 compute_75", Jit(1)),
        ("sm_89", "sm_89a", Choice::None),
        ("sm_89", "sm_89f", Choice::None),
    ];
    assert_choices(Fatbin, &rows);
    let choice = on_sm_89("sm_75", |it| it[0].own_target = Some(target("sm_89")));
    assert_eq!(choice, Choice::None);
}

#[test]
fn nvidia_prefers_any_cubin_to_exact_ptx() {
    assert_eq!(on_sm_89("compute_89 sm_86", |_| ()), Native(1));
    assert_eq!(on_sm_89("sm_86 compute_89", |_| ()), Native(0));
}

#[test]
fn nvidia_prefers_the_nearest_architecture_wherever_it_stands() {
    assert_eq!(on_sm_89("sm_75 sm_80 sm_86", |_| ()), Native(2));
    assert_eq!(on_sm_89("sm_86 sm_80 sm_75", |_| ()), Native(0));
}

#[test]
fn nvidia_takes_the_first_equal_cubin_without_the_tie_flag() {
    assert_eq!(on_sm_89("sm_89 sm_89", |_| ()), Native(0));
    assert_eq!(
        on_sm_89("sm_89 sm_89", |it| it[0].loses_ties = true),
        Native(1)
    );
    assert_eq!(
        on_sm_89("sm_89 sm_86", |it| it[0].loses_ties = true),
        Native(0)
    );
}

#[test]
fn nvidia_takes_the_last_equal_ptx() {
    assert_eq!(on_sm_89("compute_89 compute_89 compute_80", |_| ()), Jit(1));
}

#[test]
fn nvidia_checks_the_cubin_last_and_does_not_fall_back() {
    let holding = |own| on_sm_89("sm_89 sm_89", |it| it[0].own_target = Some(target(own)));
    assert_eq!(holding("sm_86"), Native(0));
    assert_eq!(holding("sm_75"), Choice::None);
}

#[test]
fn a_fatbin_of_two_gibibytes_runs_nothing() {
    assert_eq!(
        on_sm_89("sm_89", |it| it[0].fatbin_size = 1 << 31),
        Choice::None
    );
}

#[test]
fn an_old_driver_refuses_new_ptx_cubins_and_zstd() {
    let under = |driver| gpu("sm_89").with_driver(Some(DriverVersion::new(driver)));
    for (images, first) in [
        (edited("sm_89", |it| it[0].is_zstd = true), 550),
        (
            edited("sm_89", |it| it[0].version = Some(Version::Toolkit(12, 9))),
            525,
        ),
        (
            edited("compute_80", |it| {
                it[0].version = Some(Version::PtxIsa(8, 7))
            }),
            570,
        ),
    ] {
        assert_eq!(under(first).choose(&images, Fatbin).index(), Some(0));
        assert_eq!(under(first - 5).choose(&images, Fatbin), Choice::None);
        let why = under(first - 5).near_miss(&images, Fatbin).unwrap();
        assert!(why.is_runtime_too_old());
        assert!(why.to_string().ends_with(&format!("needs driver {first}")));
    }
    let unused_ptx = edited("compute_89 sm_89", |it| it[0].is_zstd = true);
    assert_eq!(under(535).choose(&unused_ptx, Fatbin), Native(1));
    let second_best = edited("sm_89 compute_89", |it| it[0].is_zstd = true);
    let choice = under(535).choose(&second_best, Fatbin);
    assert_eq!(choice, Uncertain(1, Doubt::DriverFallback));
}

/// `y`, `n` or `?` for ROCm 5.7, 6.2, 6.3, 6.4, 7.0 and 7.2, and then for the newest.
fn by_release(lookup: Lookup, images: &str, edit: impl FnOnce(&mut [Candidate])) -> String {
    let images = edited(images, edit);
    let releases = ["5.7", "6.2", "6.3", "6.4", "7", "7.2.1", "newest"];
    let answer = |release: &str| match gpu("gfx1100")
        .with_rocm(release.parse().ok())
        .choose(&images, lookup)
    {
        Choice::None => 'n',
        Uncertain(..) => '?',
        _ => 'y',
    };
    releases.into_iter().map(answer).collect()
}

#[test]
fn each_rocm_release_loads_its_own_compressed_bundles() {
    let header = |version| {
        by_release(CompressedBundle, "gfx1100", |it| {
            it[0].header_version = Some(version)
        })
    };
    assert_eq!([1, 2, 3].map(header), ["nnnnnnn", "nyyyyyy", "nnn?yyy"]);
    assert_eq!(
        by_release(CompressedBundle, "gfx11-generic", |_| ()),
        "nnnnyyy"
    );
    for (id, compressed, plain) in [
        ("hipv4-amdgcn-amd-amdhsa--gfx1100", "nyyyyyy", "yyyyyyy"),
        (
            "hip-amdgcn-amd-amdhsa-unknown-gfx1100",
            "nyyyyyy",
            "nnnnnnn",
        ),
        ("openmp-amdgcn-amd-amdhsa--gfx1100", "nyy??nn", "nnnnnnn"),
        ("hipv4-amdgcn-amd-amdhsa-gfx1100", "nyy??nn", "nnnnnnn"),
    ] {
        let answers = [CompressedBundle, PlainBundle]
            .map(|lookup| by_release(lookup, "gfx1100", |it| it[0].set_id(id)));
        assert_eq!(answers, [compressed, plain], "{id}");
    }
}

#[test]
fn rocm_7_reads_a_plain_table_to_its_end() {
    let long = |it: &mut [Candidate]| it[1].table_end = 4097;
    assert_eq!(by_release(PlainBundle, "gfx1100 gfx900", long), "yyyynnn");
    let why = gpu("gfx1100").near_miss(&edited("gfx1100 gfx900", long), PlainBundle);
    assert!(why.unwrap().to_string().contains("4096 bytes"));
    assert_eq!(
        by_release(PlainBundle, "gfx1100 gfx1100", |it| it[0].is_empty = true),
        "nnnnyyy"
    );
}

#[test]
fn each_rocm_release_loads_its_own_code_objects() {
    let version = |number| {
        by_release(PlainBundle, "gfx1100", |it| {
            it[0].version = Some(Version::CodeObject(number))
        })
    };
    assert_eq!([3, 5, 6].map(version), ["y???nn?", "yyyyyyy", "nnyyyyy"]);
    for image in ["gfx11-generic", "amdgcnspirv"] {
        assert_eq!(by_release(PlainBundle, image, |_| ()), "nn?yyyy");
    }
    let mislabelled = |it: &mut [Candidate]| it[0].own_target = Some(target("gfx900"));
    assert_eq!(
        by_release(PlainBundle, "gfx1100 amdgcnspirv", mislabelled),
        "nnnnnnn"
    );
}

#[test]
fn the_newest_processors_match_as_hip_knows_them() {
    let rows = [
        (
            "gfx1170",
            "gfx11-7-generic",
            Uncertain(0, Doubt::NewToFamily),
        ),
        ("gfx1250", "gfx1250-strict", Choice::None),
        ("gfx1250-strict", "gfx1250 gfx1250-strict", Native(1)),
    ];
    assert_choices(PlainBundle, &rows);
    let mut data = fixture("amd/v6.co");
    data[48] = 0xeb;
    assert_eq!(parse(&data).target().processor(), "gfx1250-strict");
}

#[test]
fn code_objects_tell_their_needs_and_toolkit() {
    for (file, driver, toolkit) in [
        ("v11_sm_75.cubin", 450, "11.8"),
        ("v11_sm_75.ptx", 520, "11.8"),
        ("v12_sm_90a.cubin", 525, "12.9"),
        ("v12_sm_90a.ptx", 575, "12.9"),
        ("v13_sm_75.cubin", 580, "13.5"),
    ] {
        let data = fixture(&format!("nvidia/{file}"));
        assert_eq!(
            parse(&data).needs().driver,
            Some(DriverVersion::new(driver)),
            "{file}"
        );
        assert_eq!(
            parse(&data).toolkit().unwrap().to_string(),
            toolkit,
            "{file}"
        );
    }
    assert_eq!(parse(&fixture("amd/v5.co")).needs(), Needs::default());
    let both = parse(&fixture("amd/v6.co"))
        .needs()
        .max(Needs::ZSTD_FATBIN_ENTRY);
    assert_eq!(
        (both.rocm, both.driver),
        ("6.3".parse().ok(), "550".parse().ok())
    );
    assert!(Needs::from(Version::PtxIsa(9, 5)).driver > Needs::from(Version::PtxIsa(9, 4)).driver);
}

#[test]
fn versions_parse_as_tools_print_them() {
    for text in ["6.2", "6.2.1", " 6.2.1-112\n"] {
        assert_eq!(text.parse(), Ok(RocmVersion::new(6, 2)));
    }
    assert!(RocmVersion::new(7, 14) > RocmVersion::new(7, 2));
    for text in ["550", "550.54.14", "R550", "550.07"] {
        assert_eq!(text.parse(), Ok(DriverVersion::new(550)));
    }
    for text in ["", "6.x", "550", "6.2.1.0"] {
        assert!(text.parse::<RocmVersion>().is_err(), "{text}");
    }
    assert!("12.4".parse::<DriverVersion>().is_err());
}

/// The SMs are those that `ptxas --help` lists in each release.
#[test]
fn advice_names_a_toolkit_that_can_build_for_the_gpu() {
    let all = [
        35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107,
        110, 120, 121,
    ];
    let supported = |major, minor| {
        let toolkit = CudaVersion::new(major, minor);
        let builds =
            |sm: &&u32| gpu(&format!("sm_{sm}")).toolkit_support(toolkit) == ToolkitSupport::Yes;
        all.iter()
            .filter(builds)
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        supported(11, 8),
        "35 37 50 52 53 60 61 62 70 72 75 80 86 87 89 90"
    );
    assert_eq!(
        supported(12, 9),
        "50 52 53 60 61 62 70 72 75 80 86 87 89 90 100 101 103 120 121"
    );
    assert_eq!(
        supported(13, 5),
        "75 80 86 87 88 89 90 100 103 107 110 120 121"
    );
    assert_eq!(
        gpu("V100").rebuild_advice(Some(CudaVersion::new(13, 0))),
        "get a build for CUDA 12.9 or earlier; CUDA 13.0 cannot build for sm_70"
    );
}

#[test]
fn the_kfd_capability_bit_sets_sramecc() {
    let node = |version, capability| Gpu::from_kfd_node(version, capability).unwrap();
    assert_eq!(node(90_006, 172_672).to_string(), "gfx906:sramecc-:xnack-");
    assert_eq!(node(90_006, 0x0400_0000).assumed_features(), ["xnack-"]);
    assert_eq!(
        node(90_010, 0x0400_0000).with_xnack(true).to_string(),
        "gfx90a:sramecc+:xnack+"
    );
    assert_eq!(
        node(110_000, 0x0400_0000).with_xnack(true).to_string(),
        "gfx1100"
    );
}
