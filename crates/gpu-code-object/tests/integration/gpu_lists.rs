//! GPUs as people paste them.

use gpu_code_object::{Gpu, ListedGpu, ParseGpuError, parse_gpu_list, split_gpu_list};

/// The code that a list asks for.
fn wanted(text: &str) -> String {
    let list = parse_gpu_list(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    let names = list.into_iter().flat_map(|item| match item {
        ListedGpu::Native => [Some("native".to_owned()), None],
        ListedGpu::Named {
            gpu,
            machine_code,
            ptx,
            ..
        } => [
            machine_code.then(|| gpu.to_string()),
            ptx.map(|it| it.to_string()),
        ],
    });
    names.flatten().collect::<Vec<_>>().join(" ")
}

#[test]
fn build_systems_lists_say_which_code_they_want() {
    for (text, expected) in [
        ("8.0;8.6+PTX", "sm_80 sm_86 compute_86"),
        ("8.0 9.0a+PTX", "sm_80 sm_90 compute_90a"),
        ("5.0 6.0;50 70", "sm_50 sm_60 sm_70"),
        ("Turing Ampere", "sm_75 compute_75 sm_80 sm_86 compute_86"),
        (
            "80-real;86;90a;100f-virtual",
            "sm_80 sm_86 compute_86 sm_90 compute_90a compute_100f",
        ),
        ("80;86;90a", "sm_80 sm_86 sm_90"),
        ("compute_90,native", "compute_90 native"),
        ("\u{feff}8.0\r\n8.0\r\n", "sm_80"),
        ("export TORCH_CUDA_ARCH_LIST=\"7.5 8.0\"", "sm_75 sm_80"),
        ("['sm_80', 'compute_90']", "sm_80 compute_90"),
        ("gfx1030 gfx1100;gfx1201;", "gfx1030 gfx1100 gfx1201"),
        ("gfx000\ngfx1100\ngfx11-generic", "gfx1100"),
        (
            "A100 H100, RTX 4090 D;7900 XTX",
            "sm_80 sm_90 sm_89 gfx1100",
        ),
    ] {
        assert_eq!(wanted(text), expected, "{text}");
    }
    assert_eq!(parse_gpu_list(" ;\n"), Err(ParseGpuError::Empty));
    for text in ["8.0 8.5", "gfx90a+PTX", "gfx11-generic", "all-major"] {
        assert!(parse_gpu_list(text).is_err(), "{text}");
    }
}

#[test]
fn drivers_tools_can_be_pasted_whole() {
    let listing = "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5b)
          MIG 1g.5gb      Device  0: (UUID: MIG-c6d4)
        GPU 1: Tesla T4 (UUID: GPU-1b2c)";
    let csv = "index, name, memory.total [MiB]\n0, NVIDIA A100 80GB PCIe, 81920 MiB\n1, Tesla T4, 15360 MiB";
    let capabilities = "name, compute_cap\nNVIDIA Graphics Device, 8.0\nTesla T4, 7.5";
    let table = "Mon Jan  5 10:00:00 2026
        | NVIDIA-SMI 550.54.14    Driver Version: 550.54.14    CUDA Version: 12.4 |
        | GPU  Name        Persistence-M | Bus-Id        Disp.A | Volatile Uncorr. ECC |
        |   0  NVIDIA A100-SXM...  On    | 00000000:07:00.0 Off |                    0 |
        | N/A   30C    P0    52W / 400W  |      0MiB / 40960MiB |      0%      Default |
        |   1  Tesla T4             TCC  | 00000000:08:00.0 Off |                    0 |
        |    0   N/A  N/A      1234      C   python                               N/A  |";
    for text in [listing, csv, capabilities, table] {
        assert_eq!(wanted(text), "sm_80 sm_75", "{text}");
    }
    let names = "  Marketing Name:  AMD EPYC 9654 96-Core Processor\n  Marketing Name:  AMD Instinct MI300X VF\n";
    assert_eq!(wanted(names), "gfx942:sramecc+:xnack-");
    let rocminfo = format!(
        "{names}  Name:  gfx942\n  ISA 1\n    Name:  amdgcn-amd-amdhsa--gfx942:sramecc-:xnack+
          ISA 2\n    Name:  amdgcn-amd-amdhsa--gfx9-4-generic:sramecc-:xnack+"
    );
    assert_eq!(wanted(&rocminfo), "gfx942:sramecc-:xnack+");
}

#[test]
fn globs_and_entry_ids_are_split_but_not_parsed() {
    let words = [
        "gfx9*",
        "sm_8?",
        "hipv4-amdgcn-amd-amdhsa--gfx908:xnack-",
        "gfx9-generic",
    ];
    for separator in [" ", ";", ", ", "\n"] {
        assert_eq!(split_gpu_list(&words.join(separator)), words);
    }
}

/// The chips are those that the PCI ID database gives for these names.
#[test]
fn product_names_keep_their_vendor_and_generation() {
    for (name, expected) in [
        ("amdgpu9.06-amd-amdhsa--gfx906", "gfx906"),
        ("AMD Radeon RX 6800S", "gfx1032"),
        ("AMD Radeon 840M", "gfx1152"),
        ("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "gfx1151"),
        ("GeForce 840M", "sm_50"),
        ("GeForce GTX 745", "sm_50"),
        ("GeForce GTX TITAN X", "sm_52"),
        ("NVIDIA TITAN X (Pascal)", "sm_61"),
        ("Quadro RTX 6000", "sm_75"),
        ("NVIDIA GeForce RTX 2070 with Max-Q Design", "sm_75"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "sm_80"),
        ("NVIDIA A10-24Q", "sm_86"),
        ("NVIDIA RTX A400", "sm_86"),
        ("Orin (nvgpu)", "sm_87"),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", "sm_89"),
        ("NVIDIA RTX 4000 SFF Ada Generation", "sm_89"),
        ("NVIDIA RTX 6000 Ada Gene...", "sm_89"),
        ("NVIDIA GH200 144G HBM3e", "sm_90"),
        ("NVIDIA B300 SXM6 AC", "sm_103"),
        ("NVIDIA RTX PRO 4500 Blackwell", "sm_120"),
        ("NVIDIA RTX 6000D", "sm_120"),
    ] {
        let gpu: Gpu = name.parse().unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(gpu.target().processor(), expected, "{name}");
    }
    for name in [
        "Quadro 6000",
        "RTX 6000",
        "RTX 6000 Blackwell",
        "RTX 4090 Blackwell",
        "840M",
        "GeForce 6800",
        "RX 6800 Mobile",
        "NVIDIA A10...",
        "NVIDIA GeForce ...",
        "AMD Radeon Graphics",
    ] {
        assert!(parse_gpu_list(name).is_err(), "{name}");
    }
}
