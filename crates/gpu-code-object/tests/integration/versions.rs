//! Versions of runtimes and toolkits, and what the kernel driver says of a GPU.

use gpu_code_object::{
    CudaVersion, DriverVersion, Gpu, Needs, RocmVersion, ToolkitSupport, Version,
};

use crate::runtimes::gpu;
use crate::*;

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
