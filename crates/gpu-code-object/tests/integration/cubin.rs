use gpu_code_object::{CubinDetail, CubinFront, Detail, Launch, Limiter, Role, Version};

use crate::*;

const SM_100F: &str = "nvidia/expected/multi.3.sm_100.cubin";

fn detail(kernel: &Kernel<'_>) -> CubinDetail {
    match kernel.detail {
        Detail::Cubin(detail) => detail,
        other => panic!("not from a cubin: {other:?}"),
    }
}

fn assert_matches_cuobjdump(data: &[u8], usage: &str) {
    let items: Vec<_> = usage.split(" Function ").skip(1).collect();
    let kernels = parse(data).kernels().unwrap();
    assert!(!items.is_empty());
    assert_eq!(kernels.len(), items.len());
    let mut names = Vec::from_iter(items.iter().filter_map(|it| it.split(':').next()));
    let mut front = CubinFront::read(data).unwrap().kernels;
    names.sort_unstable();
    front.sort_unstable();
    assert_eq!(front, names);
    for (kernel, item) in kernels.iter().zip(items) {
        assert!(item.starts_with(&format!("{}:", kernel.name)));
        assert_eq!(kernel.registers, number_after(item, "REG:"));
        assert_eq!(kernel.scratch, number_after(item, "STACK:"));
        assert_eq!(kernel.shared, number_after(item, "SHARED:"));
        assert_eq!(Some(detail(kernel).local), number_after(item, "LOCAL:"));
        assert_eq!(
            Some(detail(kernel).constant),
            number_after(item, "CONSTANT[0]:")
        );
    }
}

#[test]
fn figures_match_cuobjdump() {
    for name in ["k80", "v11_stack"] {
        let usage = fixture_text(&format!("nvidia/expected/{name}.res-usage"));
        assert_matches_cuobjdump(&fixture(&format!("nvidia/{name}.cubin")), &usage);
    }
    let usage = fixture_text("nvidia/expected/multi.res-usage");
    let usages: Vec<_> = usage.split("Fatbin elf code").skip(1).collect();
    let names = ["1.sm_80", "2.sm_90a", "3.sm_100"];
    assert_eq!(usages.len(), names.len());
    for (name, usage) in names.iter().zip(usages) {
        assert_matches_cuobjdump(
            &fixture(&format!("nvidia/expected/multi.{name}.cubin")),
            usage,
        );
    }
}

#[test]
fn every_toolkits_encoding_of_the_target_is_read() {
    for (toolkit, minor, targets) in [
        (11, 8, &["sm_50", "sm_75", "sm_90"][..]),
        (12, 9, &["sm_90a", "sm_100", "sm_100a", "sm_100f"]),
        (
            13,
            5,
            &["sm_75", "sm_90a", "sm_100", "sm_100a", "sm_100f", "sm_120"],
        ),
    ] {
        for name in targets {
            let data = fixture(&format!("nvidia/v{toolkit}_{name}.cubin"));
            assert_eq!(parse(&data).target().to_string(), *name);
            assert_eq!(
                parse(&data).version(),
                Some(Version::Toolkit(toolkit, minor))
            );

            // The source says `.reqntid 64, 2, 1` and `bar.sync 2`.
            let kernel = kernel(&data, "k");
            assert_eq!(kernel.required_threads, Some([64, 2, 1]));
            assert_eq!(kernel.max_threads, Some(128));
            assert_eq!(detail(&kernel).barriers, 3);
            assert_eq!(kernel.args_size, Some(12));
        }
    }
}

#[test]
fn only_the_a_suffix_can_contradict_a_label() {
    for (name, label, expected) in [
        ("sm_100", "sm_100f", false),
        ("sm_100f", "sm_100", false),
        ("sm_100", "sm_100a", true),
        ("sm_100a", "sm_100f", true),
        ("sm_100a", "sm_100a", false),
        ("sm_100", "sm_103", true),
    ] {
        let data = fixture(&format!("nvidia/v13_{name}.cubin"));
        assert_eq!(
            parse(&data).contradicts(&target(label)),
            expected,
            "{name} as {label}"
        );
    }
}

#[test]
fn a_stack_is_not_a_spill() {
    let data = fixture("nvidia/k80.cubin");
    let log = fixture_text("nvidia/expected/k80.ptxas");
    let (_, report) = log.split_once("properties for spills").unwrap();
    let bytes = ["frame,", "stores,"].map(|label| number_after(report, label).unwrap());
    assert_eq!(
        kernel(&data, "spills").spill_instructions,
        Some((bytes[0] + bytes[1]) / 4)
    );
    assert_eq!(kernel(&data, "spills").spills(), Some(true));
    assert_eq!(kernel(&data, "array").scratch, Some(256));
    assert_eq!(kernel(&data, "array").spills(), Some(false));
}

#[test]
fn an_old_toolkits_spills_are_unknown_only_with_a_stack() {
    let data = fixture("nvidia/v11_stack.cubin");
    for (name, spills) in [("spills", None), ("array", None), ("plain", Some(false))] {
        assert_eq!(kernel(&data, name).spill_instructions, None);
        assert_eq!(kernel(&data, name).spills(), spills);
    }
}

#[test]
fn recursion_leaves_the_stack_unknown() {
    let data = generate::cubin(&["k".into()]);
    let data = patched(
        &data,
        b"\x12\x08\0\x01\0\0\0\0\0\0\0",
        b"\x12\x08\0\x01\0\0\0\xff\xff\xff\xff",
    );
    assert_eq!(kernel(&data, "k").scratch, None);
    assert!(kernel(&data, "k").scratch_is_lower_bound);
}

#[test]
fn arguments_come_first_to_last() {
    let data = fixture("nvidia/k80.cubin");
    let args = kernel(&data, "plain").args().unwrap();
    let layout: Vec<_> = args.iter().map(|arg| (arg.offset, arg.size)).collect();
    assert_eq!(layout, [(0, 8), (8, 1), (16, 8)], "float *, char, double");
}

#[test]
fn launch_attributes_are_read() {
    let data = fixture(SM_100F);
    assert_eq!(detail(&kernel(&data, "clus")).cluster, Some([2, 1, 1]));
    assert_eq!(kernel(&data, "smem").max_threads, Some(128));
    assert_eq!(kernel(&data, "plain").max_threads, None);
}

#[test]
fn footprints_match_cubloaty() {
    for (file, plain, spills) in [("nvidia/k80.cubin", 1017, 5811), (SM_100F, 2009, 12601)] {
        let data = fixture(file);
        assert_eq!(kernel(&data, "plain").footprint, plain);
        assert_eq!(kernel(&data, "spills").footprint, spills);
    }
}

#[test]
fn a_linked_cubin_has_device_functions() {
    let host = fixture("nvidia/dlink.o");
    let object = parse(embedded(&host).next().unwrap());
    let functions = object.functions().unwrap();
    assert!(!object.is_relocatable());
    assert_eq!(object.kernels().unwrap().len(), 7);
    assert_eq!(functions.len(), 1);
    assert!(functions[0].name.starts_with("_Z6calleePKfi"));
    assert!(parse(&fixture("nvidia/static1.cubin")).is_relocatable());
}

#[test]
fn padding_is_not_part_of_the_length() {
    for name in [SM_100F, "nvidia/v11_sm_50.cubin", "nvidia/static1.cubin"] {
        let data = fixture(name);
        assert_eq!(parse(&[&data[..], &[0; 7]].concat()).len(), data.len());
    }
}

#[test]
fn per_function_sections_group_by_stem() {
    let data = fixture(SM_100F);
    let sections = parse(&data).sections().unwrap();
    for (stem, role) in [
        (".text", Role::Code),
        (".nv.capmerc.text", Role::Code),
        (".nv.constant0", Role::Data),
        (".nv.info", Role::Metadata),
        (".nv.merc.nv.info", Role::Metadata),
    ] {
        let section = sections
            .iter()
            .find(|it| it.name == format!("{stem}.smem"))
            .unwrap();
        assert_eq!((section.stem(), section.role), (stem, role));
    }
}

#[test]
fn occupancy_counts_the_reserved_shared_memory_once() {
    // 1 KiB static, 1 KiB reserved and 55 KiB dynamic: four blocks in 228 KiB.
    let data = fixture(SM_100F);
    let at = |dynamic| {
        kernel(&data, "smem")
            .occupancy(Launch::new(Some(128), dynamic))
            .unwrap()
    };
    assert_eq!(at(55 * 1024).waves, 16);
    assert_eq!(at(55 * 1024 + 1).waves, 12);
    assert_eq!(at(55 * 1024).limiter, Some(Limiter::SharedMemory));
    assert_eq!((at(0).waves, at(0).limiter), (64, None));

    // 64 registers each for 1,024 threads fill the register file.
    let spills = kernel(&data, "spills")
        .occupancy(Launch::default())
        .unwrap();
    assert_eq!(
        (spills.waves, spills.limiter),
        (32, Some(Limiter::Registers))
    );
}

#[test]
fn repeated_names_and_extended_section_numbers_work() {
    let data = generate::cubin(&vec!["twin".to_owned(); 22_000]);
    let kernels = parse(&data).kernels().unwrap();
    let expected = (0..22_000).map(|index| Some(generate::registers(index)));
    assert!(kernels.iter().map(|kernel| kernel.registers).eq(expected));
    assert_eq!(kernels[21_996].footprint, kernels[0].footprint);
}
