use gpu_code_object::{Detail, Error, Format, Launch, Limiter, Role, Version};

use crate::*;

const E_FLAGS: std::ops::Range<usize> = 48..52;

fn with_flags(name: &str, flags: u32) -> Vec<u8> {
    let mut data = fixture(name);
    data[E_FLAGS].copy_from_slice(&flags.to_le_bytes());
    data
}

fn assert_matches_readelf(data: &[u8], notes: &str) {
    let notes = fixture_text(&format!("amd/expected/{notes}.notes"));
    let records: Vec<_> = notes
        .split("\n  - .")
        .skip(1)
        .map(|it| format!(" .{it}"))
        .collect();
    let kernels = parse(data).kernels().unwrap();
    assert!(!records.is_empty());
    assert_eq!(kernels.len(), records.len());
    for (kernel, record) in kernels.iter().zip(records) {
        assert!(record.contains(&format!(" {}.kd\n", kernel.name)));
        for (ours, key) in [
            (kernel.registers, ".vgpr_count:"),
            (kernel.sgprs, ".sgpr_count:"),
            (kernel.agprs, ".agpr_count:"),
            (kernel.vgpr_spills, ".vgpr_spill_count:"),
            (kernel.sgpr_spills, ".sgpr_spill_count:"),
            (kernel.scratch, ".private_segment_fixed_size:"),
            (kernel.shared, ".group_segment_fixed_size:"),
            (kernel.args_size, ".kernarg_segment_size:"),
            (kernel.max_threads, ".max_flat_workgroup_size:"),
            (kernel.wave_size, ".wavefront_size:"),
        ] {
            assert_eq!(ours, number_after(&record, key), "{} {key}", kernel.name);
        }
        let args = kernel.args().unwrap();
        let listed: Vec<_> = record.split("\n      - .").skip(1).collect();
        assert_eq!(args.len(), listed.len());
        for (arg, listed) in args.iter().zip(listed) {
            assert_eq!(Some(arg.offset), number_after(listed, "offset:"));
            assert_eq!(Some(arg.size), number_after(listed, "size:"));
            let mut words = listed
                .split_whitespace()
                .skip_while(|&word| word != ".value_kind:");
            assert_eq!(arg.kind.as_deref(), words.nth(1));
        }
        assert!(kernel.code.is_some());
    }
}

#[test]
fn figures_and_arguments_match_readelf() {
    for name in ["k906", "k908", "k1100", "v3", "v4", "v5", "v6"] {
        assert_matches_readelf(&fixture(&format!("amd/{name}.co")), name);
    }
}

#[test]
fn kernels_of_every_note_are_listed() {
    let host = fixture("amd/new.o");
    let data = embedded(&host)
        .find(|data| parse(data).target().processor() == "gfx908")
        .unwrap();
    assert_eq!(
        memchr::memmem::find_iter(&data[..8192], b"amdhsa.kernels").count(),
        4
    );
    let mut names: Vec<_> = parse(data)
        .kernels()
        .unwrap()
        .iter()
        .map(|it| it.name)
        .collect();
    names.sort_unstable();
    assert_eq!(names, ["lds", "plain", "scratch", "spill"]);
    parse(data).validate().unwrap();
}

#[test]
fn generic_targets_are_read() {
    let bundle = fixture("amd/gen.hipfb");
    assert_eq!(embedded(&bundle).count(), 2);
    for data in embedded(&bundle) {
        assert_matches_readelf(data, &format!("gen.{}", parse(data).target()));
    }
}

#[test]
fn v2_yaml_matches_readelf() {
    let (data, notes) = (fixture("amd/v2.co"), fixture_text("amd/expected/v2.notes"));
    let kernel = kernel(&data, "k");
    assert_eq!(kernel.registers, number_after(&notes, "NumVGPRs:"));
    assert_eq!(kernel.sgprs, number_after(&notes, "NumSGPRs:"));
    assert_eq!(
        kernel.args_size,
        number_after(&notes, "KernargSegmentSize:")
    );
    assert_eq!(
        kernel.max_threads,
        number_after(&notes, "MaxFlatWorkGroupSize:")
    );
    assert_eq!(kernel.spills(), Some(false));
    // One compiler made both files from one source.
    let v3 = fixture("amd/v3.co");
    assert_eq!(kernel.code, crate::kernel(&v3, "k").code);
    assert_eq!(
        kernel.args().unwrap(),
        crate::kernel(&v3, "k").args().unwrap()
    );
}

#[test]
fn versions_are_told_apart() {
    for version in 2..=6 {
        let data = fixture(&format!("amd/v{version}.co"));
        assert_eq!(Format::detect(&data[..20]), Some(Format::Amdgpu));
        assert_eq!(parse(&data).version(), Some(Version::CodeObject(version)));
        assert_eq!(parse(&data).target().processor(), "gfx906");
    }
}

#[test]
fn flags_give_the_target() {
    for (file, flags, expected) in [
        ("amd/v6.co", 0x630, "gfx908:xnack-"),
        ("amd/v6.co", 0xf3f, "gfx90a:sramecc+:xnack+"),
        ("amd/v6.co", 0x100_0151, "gfx9-generic"),
        ("amd/v3.co", 0x12f, "gfx906:sramecc-:xnack+"),
        ("amd/v3.co", 0x36, "gfx1030"),
        // The note says gfx907.
        ("amd/v2.co", 0, "gfx906:xnack+"),
    ] {
        assert_eq!(
            parse(&with_flags(file, flags)).target().to_string(),
            expected
        );
    }
}

#[test]
fn an_unknown_processor_is_reported_without_occupancy() {
    let named = patched(&with_flags("amd/v6.co", 0x5f0), b"--gfx906", b"--gfx999");
    assert_eq!(parse(&named).target().to_string(), "gfx999");
    assert_eq!(kernel(&named, "k").occupancy(Launch::default()), None);

    let nameless = with_flags("amd/v3.co", 0xf0);
    assert_eq!(parse(&nameless).target(), &target("gfx-unknown-0xf0"));
    assert!(!parse(&nameless).contradicts(&target("gfx999")));
    assert!(parse(&nameless).contradicts(&target("gfx906")));
}

#[test]
fn a_label_contradicts_code_that_it_would_send_to_the_wrong_gpu() {
    for (file, flags, label, expected) in [
        ("amd/v6.co", 0x530, "gfx908", false),
        ("amd/v6.co", 0x530, "gfx908:xnack-", false),
        ("amd/v6.co", 0x530, "gfx906", true),
        ("amd/v6.co", 0x530, "sm_80", true),
        ("amd/v6.co", 0x630, "gfx908", true),
        ("amd/v6.co", 0x630, "gfx908:xnack+", true),
        ("amd/v6.co", 0x749, "gfx1250", false),
        ("amd/v3.co", 0x32f, "gfx906", false),
        ("amd/v3.co", 0x32f, "gfx906:xnack-", true),
    ] {
        let contradicts = parse(&with_flags(file, flags)).contradicts(&target(label));
        assert_eq!(contradicts, expected, "{flags:#x} as {label}");
    }
}

#[test]
fn occupancy_matches_clangs_remarks() {
    for name in ["k906", "k908", "k1100"] {
        let data = fixture(&format!("amd/{name}.co"));
        let remarks = fixture_text(&format!("amd/expected/{name}.remarks"));
        let kernels = parse(&data).kernels().unwrap();
        assert_eq!(kernels.len(), 4);
        for kernel in kernels {
            let (_, remark) = remarks
                .split_once(&format!("Name: {} ", kernel.name))
                .unwrap();
            let ours = kernel.occupancy(Launch::default()).map(|it| it.waves);
            assert_eq!(ours, number_after(remark, "[waves/SIMD]:"));
        }
    }
}

#[test]
fn occupancy_follows_the_launch() {
    let data = fixture("amd/k908.co");
    let at = |size, dynamic| {
        let occupancy = kernel(&data, "lds")
            .occupancy(Launch::new(Some(size), dynamic))
            .unwrap();
        (occupancy.waves, occupancy.limiter)
    };
    // 16 KiB each: four workgroups of four waves share 64 KiB and four SIMDs.
    assert_eq!(at(256, 0), (4, Some(Limiter::SharedMemory)));
    assert_eq!(at(256, 16 * 1024), (2, Some(Limiter::SharedMemory)));
    assert_eq!(at(256, u32::MAX), (0, Some(Limiter::SharedMemory)));
    assert_eq!(at(2048, 0), (0, Some(Limiter::BlockSize)));
}

#[test]
fn scratch_is_not_a_spill() {
    let data = fixture("amd/k908.co");
    assert_eq!(kernel(&data, "scratch").spills(), Some(false));
    assert_eq!(kernel(&data, "spill").spills(), Some(true));
    let unrecorded = patched(&data, b".vgpr_spill_count", b".some_unknown_key");
    assert_eq!(kernel(&unrecorded, "plain").spills(), None);
    let dynamic = patched(&data, b"dynamic_stack\xc2", b"dynamic_stack\xc3");
    assert!(kernel(&dynamic, "plain").scratch_is_lower_bound);
    assert!(!kernel(&dynamic, "lds").scratch_is_lower_bound);
}

#[test]
fn wgp_mode_falls_back_on_the_descriptor() {
    let data = patched(
        &fixture("amd/k1100.co"),
        b"processor_mode",
        b"processor_xxxx",
    );
    let Detail::Amdgpu(detail) = kernel(&data, "plain").detail else {
        panic!("not an AMD kernel");
    };
    assert_eq!(detail.wgp_mode, Some(true));
}

#[test]
fn device_functions_are_apart_from_kernels() {
    let data = fixture("amd/v6.co");
    let functions = parse(&data).functions().unwrap();
    let names: Vec<_> = functions.iter().map(|function| function.name).collect();
    assert_eq!(names, ["__clang_ocl_kern_imp_k"]);
}

#[test]
fn code_is_found_whatever_the_order_and_file_type() {
    let names: Vec<_> = (0..50).map(|index| generate::name(index, 2000)).collect();
    let order = || (0..50).map(|index| index * 7 % 50);
    let mut data = generate::amdgpu(&names, order());
    for e_type in [3, 1] {
        data[16] = e_type;
        assert_eq!(parse(&data).is_relocatable(), e_type == 1);
        let kernels = parse(&data).kernels().unwrap();
        let found = kernels.iter().map(|it| (it.name, it.code.unwrap().len()));
        assert!(found.eq(order().map(|index| (&*names[index], generate::code_size(index)))));
    }
}

#[test]
fn an_empty_kernel_does_not_take_its_neighbours_code() {
    let words = |words: [u64; 2]| words.map(u64::to_le_bytes).concat();
    // Move the first kernel's symbol and entry onto the second's, with size 0.
    let data = generate::amdgpu(&["empty".into(), "next".into()], 0..2);
    let symbol = |value, size| [b"\x12\0\x01\0".to_vec(), words([value, size])].concat();
    let mut data = patched(&data, &symbol(0, 16), &symbol(16, 0));
    let descriptor = 64 + generate::code_size(0) + generate::code_size(1);
    data[descriptor + 16] = 16;
    assert_eq!(kernel(&data, "next").code_size(), Some(32));
    assert_eq!(kernel(&data, "empty").code_size(), None);

    let data = patched(&data, b".vgpr_count\x08", b".vgpr_count\x00");
    assert_eq!(kernel(&data, "empty").code_size(), Some(0));
}

#[test]
fn kernels_are_listed_without_section_headers() {
    let mut data = fixture("amd/k908.co");
    data[40..48].fill(0);
    assert_eq!(kernel(&data, "spill").vgpr_spills, Some(19));
    assert_eq!(kernel(&data, "spill").code, None);
}

#[test]
fn a_missing_descriptor_fails_validation() {
    let data = patched(&fixture("amd/k908.co"), b"lds.kd", b"xxx.kd");
    assert_eq!(kernel(&data, "lds").code, None);
    let error = parse(&data).validate().unwrap_err();
    assert!(matches!(error, Error::IncompleteKernel { name, .. } if name == "lds"));
}

#[test]
fn lost_metadata_fails_validation() {
    let data = patched(&fixture("amd/v6.co"), b"AMDGPU\0", b"AMDGPX\0");
    let error = parse(&data).validate().unwrap_err();
    assert_eq!(error.to_string(), r#"kernel "k" has no metadata"#);
}

#[test]
fn sections_have_roles() {
    let host = fixture("amd/debug.o");
    let sections = parse(embedded(&host).next().unwrap()).sections().unwrap();
    for (name, role) in [
        (".text", Role::Code),
        (".rodata", Role::Data),
        (".note", Role::Metadata),
        (".dynstr", Role::Symbols),
        (".debug_info", Role::Debug),
        ("[headers]", Role::Headers),
    ] {
        assert!(
            sections.iter().any(|it| (it.name, it.role) == (name, role)),
            "{name}"
        );
    }
}
