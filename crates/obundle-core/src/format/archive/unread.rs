//! Files that no format reads, but for which "no device code" would be a wrong answer.

use gpu_code_object::NvidiaIr;
use offload_bundle::Format;

use super::streamed::KEPT_OF_UNWANTED;
use crate::format::file::Absence;

const SIGNATURES: &[(&[u8], &str)] = &[
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"\x04\x22\x4d\x18", "an LZ4 file"),
    (b"LZIP\x01", "an lzip file"),
    (b"hsqs", "a SquashFS image"),
    (b"\xed\xab\xee\xdb", "an RPM package"),
    (b"\x03\x02\x23\x07", "a bare SPIR-V module"),
];

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

const BINARY_EXTENSIONS: [&str; 16] = [
    "so", "a", "o", "dll", "pyd", "lib", "obj", "exe", "whl", "co", "hsaco", "hipfb", "cubin",
    "fatbin", "ptx", "ltoir",
];

/// What the file called `name` is. `is_named` says that the caller asked for this very file.
pub fn describe(data: &[u8], name: &str, is_named: bool) -> Option<Absence> {
    if Format::detect(data) == Some(Format::ForeignObject) {
        return Some(Absence::Unopened("a Mach-O or WebAssembly file"));
    }
    if let Some(ir) = NvidiaIr::detect(data) {
        return Some(Absence::NvidiaIr(ir));
    }
    // What `unbundle` extracts is scrambled from its first byte on.
    if name.ends_with(".ltoir") && !data.is_empty() && !data.starts_with(LFS_POINTER) {
        return Some(Absence::NvidiaIr(NvidiaIr::Lto));
    }
    let searched = if is_named {
        data.len()
    } else {
        data.len().min(KEPT_OF_UNWANTED)
    };
    if data.starts_with(b"#!") && data[..searched].contains(&0) {
        return Some(Absence::Unopened("a script with an archive appended"));
    }
    if data.starts_with(LFS_POINTER) {
        // Only the name tells a pointer to a library from one to a picture.
        let is_binary = |part: &str| BINARY_EXTENSIONS.contains(&part.to_lowercase().as_str());
        let text = "it is a Git LFS pointer, and not the file itself; run `git lfs pull`";
        return Some(match is_named || name.split('.').skip(1).any(is_binary) {
            true => Absence::Elsewhere(text.into()),
            false => Absence::Unopened("a Git LFS pointer"),
        });
    }
    let (_, kind) = SIGNATURES
        .iter()
        .find(|(magic, _)| data.starts_with(magic))?;
    Some(Absence::Unopened(kind))
}
