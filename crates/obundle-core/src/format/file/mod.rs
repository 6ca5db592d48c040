//! Formats that hold members, sections or containers.

mod ar;
pub mod directory;
mod host;
mod interface;
mod kpack;
mod run;
mod scan;
mod whole;
mod zip;

use offload_bundle::Format;

pub use interface::*;
pub use scan::skip_zeros;

/// The first that recognises a file reads it.
const FORMATS: &[&dyn FileFormat] = &[
    // A text bundle of PTX also looks like PTX that begins with a comment.
    &whole::TextBundle,
    &run::Run,
    &ar::Ar,
    &whole::CodeObject,
    &host::Host,
    &zip::Zip,
];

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

pub fn prefix(data: &[u8]) -> &[u8] {
    &data[..data.len().min(Format::PREFIX_LEN)]
}

pub fn recognise(data: &[u8]) -> Option<&'static dyn FileFormat> {
    FORMATS
        .iter()
        .copied()
        .find(|format| format.recognises(prefix(data)))
}

/// What a file is, if no format reads it but it may hold device code.
pub fn unopened(data: &[u8]) -> Option<Absence> {
    if Format::detect(data) == Some(Format::ForeignObject) {
        return Some(Absence::Unopened("a Mach-O or WebAssembly file"));
    }
    let has = |at: usize, magic: &[u8]| data.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let (.., kind) = UNOPENED.iter().find(|(at, magic, _)| has(*at, magic))?;
    Some(Absence::Unopened(kind))
}

/// Whether the members of this archive are files that a program opens by name, and not objects
/// that a linker joins.
pub fn is_package(data: &[u8]) -> bool {
    zip::Zip.recognises(data)
}
