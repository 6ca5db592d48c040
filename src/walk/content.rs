//! What a file is, going by its first bytes.

use offload_bundle::Format;

/// Files that may well hold device code, so that "none" would be a wrong answer.
const UNOPENED: &[(usize, &[u8], &str)] = &[
    (0, b"\x1f\x8b\x08", "a gzip file"),
    (0, b"\xfd7zXZ\0", "an xz file"),
    (0, b"\x28\xb5\x2f\xfd", "a zstd file"),
    (0, b"BZh9", "a bzip2 file"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (0, b"\xed\xab\xee\xdb", "an RPM package"),
    (0, b"KPAK", "a kpack archive"),
    (0, b"BC\xc0\xde", "bare LLVM bitcode"),
    (0, b"\x03\x02\x23\x07", "a bare SPIR-V module"),
    (0, b"\xff\xfe.\0v\0", "PTX saved as UTF-16"),
    (0, b"\xff\xfe/\0/\0", "UTF-16 text, perhaps PTX"),
    (257, b"ustar", "a tar archive"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    CodeObject,
    Known(Format),
    Zip,
    Unopened(&'static str),
    Other,
}

pub fn is_zip(data: &[u8]) -> bool {
    data.starts_with(b"PK\x03\x04") || data.starts_with(b"PK\x05\x06")
}

impl Content {
    pub fn detect(data: &[u8]) -> Content {
        let data = &data[..data.len().min(Format::PREFIX_LEN)];
        let has =
            |at: usize, magic: &[u8]| data.get(at..).is_some_and(|rest| rest.starts_with(magic));
        match (Format::detect(data), gpu_code_object::Format::detect(data)) {
            // A text bundle of PTX looks like PTX that begins with a comment.
            (Some(Format::Object) | None, Some(_)) => Content::CodeObject,
            (Some(Format::ForeignObject), _) => Content::Unopened("a Mach-O or WebAssembly file"),
            (Some(format), _) => Content::Known(format),
            _ if is_zip(data) => Content::Zip,
            _ => (UNOPENED.iter().find(|(at, magic, _)| has(*at, magic)))
                .map_or(Content::Other, |(.., kind)| Content::Unopened(kind)),
        }
    }
}
