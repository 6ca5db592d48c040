//! Code objects amid other data, and files that only resemble them.

use gpu_code_object::{Format, NvidiaIr, embedded_starts};

use crate::*;

const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n";

fn found(data: &[u8]) -> Vec<&[u8]> {
    let whole = |start| Some(&data[start..][..CodeObject::parse_embedded(&data[start..])?.len()]);
    embedded_starts(data).filter_map(whole).collect()
}

#[test]
fn each_format_is_found_with_its_exact_bytes() {
    let files = [
        "amd/v2.co",
        "nvidia/expected/multi.1.sm_90a.ptx",
        "amd/hand.co",
        "nvidia/v13_sm_100f.cubin",
        "nvidia/v11_32bit.cubin",
        "nvidia/v13_sm_75.ptx",
    ];
    let files = files.map(fixture);
    assert!(found(&files.join(&b"\0\x7fELF other data\0"[..])) == files);
}

#[test]
fn ptx_needs_no_terminator() {
    let module = format!(
        "//\n// Generated\n//\n\n{HEADER}.entry k() {{ .reg .f32 %f; mov.f32 %f, 0f00000000; }}\n"
    );
    let data = format!("a string{module}{module}another string");
    assert_eq!(found(data.as_bytes()), [module.as_bytes(); 2]);
}

#[test]
fn fragments_and_templates_are_not_found() {
    for rest in [
        "",
        ".func f() { ret; }",
        ".entry k();",
        ".entry k() { ret;",
        ".entry k() { ret; } .entry next(",
        ".entry k() { ret; }\n%s",
        ".entry %s() { ret; }",
        ".entry k_%d() { ret; }",
        ".entry k() { %s }",
        ".entry k() { .reg .b32 %r<%d>; }",
        ".entry k() { mov.u32 %r1, %u; }",
        ".entry k() { mov.u32 %r1, {}; }",
        ".entry k() { mov.u32 %r1, ${n}; }",
        ".entry k() {\\n ret;\\n }",
    ] {
        assert!(
            found(format!("{HEADER}{rest}\0").as_bytes()).is_empty(),
            "{rest}"
        );
    }
    let code = fixture("amd/k908.co");
    assert!(found(&code[..code.len() - 1]).is_empty());
    assert!(found(&patched(&code, b"\xab.sgpr_count", b"\xc1.sgpr_count")).is_empty());
}

#[test]
fn ptx_is_recognised_behind_any_comment() {
    let text = format!(
        "{}/* {} */{HEADER}",
        "// licence\n".repeat(500),
        "x".repeat(500)
    );
    assert_eq!(Format::detect(text.as_bytes()), Some(Format::Ptx));
    for prefix in (0..text.len()).map(|len| &text.as_bytes()[..len]) {
        assert!(Format::needs_more(prefix) != Format::detect(prefix).is_some());
    }
    assert!(!Format::needs_more(b"// C++\n#include <map>"));
}

#[test]
fn ptx_in_utf_16_is_refused_by_name() {
    let text = format!("\u{feff}\n\n{HEADER}");
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let data: Vec<_> = text.encode_utf16().flat_map(bytes).collect();
        let error = CodeObject::parse(&data).unwrap_err();
        assert_eq!(error.to_string(), "PTX saved as UTF-16 is not supported");
    }
}

#[test]
fn nvidias_intermediate_forms_are_told_apart() {
    let detect = |name| NvidiaIr::detect(&fixture(&format!("nvidia/{name}"))[..16]);
    let expected = [Some(NvidiaIr::Lto), Some(NvidiaIr::Optix), None];
    assert_eq!(
        ["one.ltoir", "one.optixir", "k80.cubin"].map(detect),
        expected
    );
}

#[test]
fn a_start_is_found_once_at_any_offset() {
    for file in ["amd/v6.co", "nvidia/v13_sm_75.ptx"].map(fixture) {
        for offset in (1 << 20) - 10..(1 << 20) + 2 {
            let data = [&vec![0; offset][..], &file].concat();
            assert!(embedded_starts(&data).eq([offset]), "{offset}");
        }
    }
}
