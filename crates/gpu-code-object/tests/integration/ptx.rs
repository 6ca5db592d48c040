use gpu_code_object::{Error, Format, Launch, Role, Version};

use crate::*;

const HEADER: &str = ".version 8.8\n.target sm_90a, debug\n.address_size 64\n";

#[test]
fn text_is_ptx_only_if_it_opens_with_a_version() {
    let dressed = format!("\u{feff}// one\n/* two\n */\n{HEADER}").replace('\n', "\r\n");
    assert_eq!(Format::detect(dressed.as_bytes()), Some(Format::Ptx));
    assert_eq!(parse(dressed.as_bytes()).target(), &target("sm_90a"));
    assert_eq!(
        parse(dressed.as_bytes()).version(),
        Some(Version::PtxIsa(8, 8))
    );
    for text in [
        "",
        "// .version 8.8",
        "/*/ .version 8.8",
        ".version \"01.01\"",
        "x\n.version 8.8",
    ] {
        assert_eq!(Format::detect(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn entry_points_agree_with_the_cubin_made_from_them() {
    let ptx = fixture("nvidia/expected/multi.1.sm_90a.ptx");
    let cubin = fixture("nvidia/expected/multi.2.sm_90a.cubin");
    let layout = |kernel: &Kernel<'_>| {
        let args = kernel.args().unwrap().into_iter();
        let args: Vec<_> = args.map(|arg| (arg.offset, arg.size)).collect();
        (args, kernel.args_size, kernel.max_threads)
    };
    let entries = parse(&ptx).kernels().unwrap();
    assert_eq!(entries.len(), parse(&cubin).kernels().unwrap().len());
    for entry in entries {
        assert_eq!(layout(&entry), layout(&kernel(&cubin, entry.name)));
        assert_eq!(
            (entry.spills(), entry.occupancy(Launch::default())),
            (None, None)
        );
    }
    assert_eq!(parse(&ptx).functions().unwrap()[0].name, "_Z6calleePKfi");
}

#[test]
fn only_definitions_count() {
    let real = ".visible .entry real(.param .u8 c, .param .u64 .ptr .global .align 16 p,
        .param .align 16 .b8 s[24]) .pragma \"nounroll\"; .reqntid 8, 4
        { { mov.b64 {%r1, %r2}, %rd1; } // }
          .pragma \"}\"; /* } */ }";
    let text = format!(
        "{HEADER}.file 1 \"//.entry {{\"\n.entry declared();\n.extern .func (.param .b32 r) vprintf();
        .global .u32 table[2] = {{1, 2}};\n// .entry commented() {{}}\n{real}
        .section .debug_info {{ .b8 1 }}\n\0\0"
    );
    let object = parse(text.as_bytes());
    let kernels = object.kernels().unwrap();
    assert_eq!(kernels.len(), 1);
    assert_eq!(kernels[0].code, Some(real.as_bytes()));
    assert_eq!(
        (kernels[0].args_size, kernels[0].max_threads),
        (Some(40), Some(32))
    );
    assert_eq!(object.functions().unwrap(), []);
    assert_eq!(object.len(), text.len() - 2);
    let roles: Vec<_> = object
        .sections()
        .unwrap()
        .iter()
        .map(|it| it.role)
        .collect();
    assert_eq!(roles, [Role::Code, Role::Debug, Role::Other, Role::Padding]);
}

#[test]
fn a_definition_that_is_cut_short_is_an_error() {
    for rest in [".entry k(.param .u64", ".entry k() { { ret; }"] {
        let error = parse(format!("{HEADER}{rest}").as_bytes())
            .kernels()
            .unwrap_err();
        assert!(matches!(error, Error::OutOfBounds { .. }), "{error}");
    }
}

#[test]
fn the_family_suffix_matters_to_a_label() {
    let data = fixture("nvidia/v13_sm_100f.ptx");
    assert!(!parse(&data).contradicts(&target("compute_100f")));
    assert!(parse(&data).contradicts(&target("compute_100")));
}

#[test]
fn a_million_functions_is_the_limit() {
    let text = ".version 8.0 .target sm_75 ".to_owned() + &".func f{}".repeat(1_000_001);
    let error = CodeObject::parse(text.as_bytes())
        .unwrap()
        .kernels()
        .unwrap_err();
    assert!(matches!(error, Error::Unsupported { .. }), "{error}");
}
