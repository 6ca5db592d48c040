//! LLVM's numbers for what an image holds, and for its language.

use std::ffi::OsStr;
use std::path::Path;

use crate::dropin::bundler::ProgramName;
use crate::toolchain::shim;

/// File extensions, by image kind.
const EXTENSIONS: [&str; 6] = ["", "o", "bc", "cubin", "fatbin", "s"];
const BITCODE: u16 = 2;

/// How offload kinds are numbered. LLVM changed that without a new version of the format.
#[derive(Clone, Copy)]
pub enum Numbering {
    /// Up to LLVM 20: HIP is 3, and there is no SYCL.
    Sequence,
    /// A bit for each kind: HIP is 4.
    Bits,
}

impl Numbering {
    /// The numbering of the LLVM that calls the packager as `program`.
    pub fn of(program: &OsStr) -> Numbering {
        let name = ProgramName::of(program);
        let of_shim = || shim::llvm_version(std::env::current_exe().ok()?.parent()?);
        if name.is(shim::PACKAGER) {
            return Numbering::Bits;
        }
        match name.version.or_else(of_shim) {
            Some(21..) => Numbering::Bits,
            // Of the clangs that use the old name, all but one are older than 21.
            _ => Numbering::Sequence,
        }
    }

    /// The number for a `kind=`, which is 0 if LLVM does not know the word.
    pub fn offload_kind(self, name: &[u8]) -> u16 {
        match (name, self) {
            (b"openmp", _) => 1,
            (b"cuda", _) => 2,
            (b"hip", Numbering::Sequence) => 3,
            (b"hip", Numbering::Bits) => 4,
            (b"sycl", Numbering::Bits) => 8,
            _ => 0,
        }
    }
}

/// Whether a stored offload kind is the one that `name` asks for, whichever LLVM wrote it.
pub fn is_offload_kind(stored: u16, name: &[u8]) -> bool {
    let stored = if stored == 3 { 4 } else { stored };
    stored == Numbering::Bits.offload_kind(name)
}

pub fn is_bitcode(contents: &[u8]) -> bool {
    contents.starts_with(b"BC\xc0\xde") || contents.starts_with(b"\xde\xc0\x17\x0b")
}

/// Bitcode goes by its contents, because clang names it `.o` too.
pub fn image_kind(path: &Path, contents: &[u8]) -> u16 {
    if is_bitcode(contents) {
        return BITCODE;
    }
    let (_, extension) = split_name(path);
    let kind = EXTENSIONS.iter().position(|known| *known == extension);
    kind.map_or(0, |kind| kind as u16)
}

pub fn extension(image_kind: u16) -> &'static str {
    EXTENSIONS.get(usize::from(image_kind)).unwrap_or(&"")
}

/// A file's stem and extension. Unlike Rust, LLVM takes `.o` for an extension without a stem.
pub fn split_name(path: &Path) -> (String, String) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    (stem.to_owned(), extension.to_owned())
}
