//! Kernels that the metadata describes badly or not at all, and old files.

use gpu_code_object::{AmdgpuDetail, Detail, Error, Launch};

use crate::*;

fn detail(kernel: &Kernel<'_>) -> AmdgpuDetail {
    let Detail::Amdgpu(detail) = kernel.detail else {
        panic!("not an AMD kernel");
    };
    detail
}

fn waves(kernel: &Kernel<'_>) -> Option<u32> {
    kernel.occupancy(Launch::default()).map(|it| it.waves)
}

#[test]
fn occupancy_follows_the_registers_that_the_descriptor_allocates() {
    let (data, remarks) = (
        fixture("amd/waves.co"),
        fixture_text("amd/expected/waves.remarks"),
    );
    for name in ["padded", "v104", "v97", "v96"] {
        let (_, remark) = remarks.split_once(&format!("Name: {name} ")).unwrap();
        assert_eq!(
            waves(&kernel(&data, name)),
            number_after(remark, "[waves/SIMD]:"),
            "{name}"
        );
    }
    let padded = kernel(&data, "padded");
    assert_eq!(
        (padded.registers, detail(&padded).allocated_registers),
        (Some(2), Some(176))
    );
}

#[test]
fn a_symbol_without_a_size_runs_to_the_next_function() {
    let data = fixture("amd/hand.co");
    assert_eq!(kernel(&data, "first").code_size(), Some(256));
    assert_eq!(kernel(&data, "second").code_size(), Some(400));
    assert!(kernel(&data, "second").footprint > 400 + 64);
}

#[test]
fn a_kernel_without_metadata_is_listed_from_its_descriptor() {
    let data = patched(&fixture("amd/hand.co"), b"AMDGPU\0", b"AMDGPX\0");
    let kernels = parse(&data).kernels().unwrap();
    let figures: Vec<_> = (kernels.iter())
        .map(|it| (it.name, it.registers, it.shared, it.code_size(), waves(it)))
        .collect();
    let expected = [
        ("first", Some(64), Some(128), Some(256), Some(4)),
        ("second", Some(128), Some(128), Some(400), Some(2)),
    ];
    assert_eq!(figures, expected);
    assert!(detail(&kernels[0]).lacks_metadata);
    assert_eq!((kernels[0].spills(), kernels[0].max_threads), (None, None));
}

#[test]
fn a_file_with_nothing_to_list_kernels_from_is_refused() {
    let mut data = patched(&fixture("amd/hand.co"), b"AMDGPU\0", b"AMDGPX\0");
    data[40..48].fill(0);
    assert!(matches!(
        parse(&data).kernels(),
        Err(Error::Unsupported { .. })
    ));
}

#[test]
fn a_v2_kernel_without_yaml_is_listed_from_its_header() {
    let whole = fixture("amd/v2.co");
    let bare = patched(&whole, b"\x0a\0\0\0AMD\0", b"\x63\0\0\0AMD\0");
    let figures = |it: Kernel<'_>| {
        (
            [
                it.registers,
                it.sgprs,
                it.shared,
                it.scratch,
                it.args_size,
                it.wave_size,
            ],
            it.code_size(),
        )
    };
    assert_eq!(parse(&bare).validate(), Ok(()));
    assert!(detail(&kernel(&bare, "k")).lacks_metadata);
    assert_eq!(figures(kernel(&bare, "k")), figures(kernel(&whole, "k")));
}

#[test]
fn early_v2_keys_give_the_registers() {
    let data = fixture("amd/v2.co");
    let start = memchr::memmem::find(&data, b"NumSGPRs:").unwrap();
    let end = memchr::memmem::find(&data, b"...\n").unwrap();
    let early = "WavefrontNumSGPRs: 9\n      WorkitemNumVGPRs: 15";
    let early = format!("{early:len$}\n", len = end - start - 1);
    let data = patched(&data, &data[start..end], early.as_bytes());
    let kernel = kernel(&data, "k");
    assert_eq!((kernel.registers, kernel.sgprs), (Some(15), Some(9)));
    assert_eq!((kernel.spills(), kernel.shared), (None, Some(0)));
}

#[test]
fn a_32_bit_cubin_matches_cuobjdump() {
    let data = fixture("nvidia/v11_32bit.cubin");
    let usage = fixture_text("nvidia/expected/v11_32bit.res-usage");
    assert_eq!((data[4], parse(&data).target()), (1, &target("sm_50")));
    assert_eq!(kernel(&data, "k").registers, number_after(&usage, "REG:"));
    assert_eq!(kernel(&data, "k").args_size, Some(8));
}

/// In ELF ABI 4, a code section's `sh_info` names the section's own symbol.
#[test]
fn an_old_cubin_is_read_or_refused_by_name() {
    use object::read::elf::{ElfFile64, SectionHeader as _};
    use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};

    let new = fixture("nvidia/v11_sm_50.cubin");
    let file = ElfFile64::<LE>::parse(&*new).unwrap_or_else(|error| panic!("{error}"));
    let text = file.section_by_name(".text.k").unwrap();
    let own = (file.symbols())
        .find(|it| it.section_index() == Some(text.index()) && it.name() != Ok("k"))
        .unwrap();
    let mut header = *text.elf_section_header();
    header
        .sh_info
        .set(LE, header.sh_info(LE) & 0xff00_0000 | own.index().0 as u32);
    let mut old = patched(
        &new,
        object::bytes_of(text.elf_section_header()),
        object::bytes_of(&header),
    );
    old[8] = 4;
    assert_eq!(kernel(&old, "k").registers, kernel(&new, "k").registers);

    let mut symbol = *file.symbol_by_name("k").unwrap().elf_symbol();
    let marked = object::bytes_of(&symbol).to_vec();
    symbol.st_other.0 = 0;
    let error = parse(&patched(&old, &marked, object::bytes_of(&symbol)))
        .kernels()
        .unwrap_err();
    assert!(error.to_string().contains("before ELF ABI 7"), "{error}");
}

/// The code objects inside ROCm's own runtime are like this.
#[test]
fn symbols_of_a_relocatable_file_count_from_their_section() {
    let mut data = generate::amdgpu(&["a".into(), "b".into()], 0..2);
    data[16] = 1;
    let text_header = u64::from_le_bytes(*data[40..].first_chunk().unwrap()) as usize + 64;
    data[text_header + 17] = 0xb;
    assert_eq!(
        kernel(&data, "b").code_size(),
        Some(generate::code_size(1) as u64)
    );
}

#[test]
fn stale_section_numbers_in_dynamic_symbols_change_nothing() {
    use object::read::elf::ElfFile64;
    use object::{LittleEndian as LE, Object, ObjectSection};

    type Figures<'a> = (&'a str, Option<u32>, Option<&'a [u8]>);
    fn figures(data: &[u8]) -> Vec<Figures<'_>> {
        let kernels = parse(data).kernels().unwrap();
        Vec::from_iter(kernels.iter().map(|it| (it.name, waves(it), it.code)))
    }
    let whole = fixture("amd/waves.co");
    for data in [patched(&whole, b"AMDGPU\0", b"AMDGPX\0"), whole] {
        let elf = ElfFile64::<LE>::parse(&data[..]).unwrap();
        let table = elf.section_by_name(".dynsym").unwrap();
        let (start, len) = table.file_range().unwrap();
        assert!(!figures(&data).is_empty());
        // As after `llvm-objcopy --remove-section` of this many earlier sections.
        for removed in 1..16 {
            let mut stale = data.clone();
            let symbols = stale[start as usize..][..len as usize].chunks_mut(24);
            symbols.skip(1).for_each(|symbol| symbol[6] += removed);
            assert_eq!(figures(&stale), figures(&data), "{removed}");
        }
    }
}
