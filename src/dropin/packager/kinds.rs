//! LLVM's numbers for what an image holds, and for its language.

use std::ffi::OsStr;
use std::path::Path;

use crate::dropin::bundler::ProgramName;
use crate::toolchain::shim;

/// File extensions, by image kind. LLVM 22 knows the first six.
const EXTENSIONS: [&str; 8] = ["", "o", "bc", "cubin", "fatbin", "s", "spv", "dxil"];
const BITCODE: u16 = 2;

/// The major version of the LLVM whose packager is stood in for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Llvm(pub u64);

impl Llvm {
    /// That of the LLVM that calls the packager as `program`.
    pub fn of(program: &OsStr) -> Llvm {
        let name = ProgramName::of(program);
        let of_shim = || shim::llvm_version(std::env::current_exe().ok()?.parent()?);
        // Of the clangs that use the old name, all but one are older than 21.
        let least = if name.is(shim::PACKAGER) { 22 } else { 20 };
        Llvm(name.version.or_else(of_shim).unwrap_or(0).max(least))
    }

    /// Bitcode goes by its contents, because clang names it `.o` too.
    pub fn image_kind(self, path: &Path, contents: &[u8]) -> u16 {
        if is_bitcode(contents) {
            return BITCODE;
        }
        let (_, extension) = split_name(path);
        let known = if self > Llvm(22) {
            &EXTENSIONS
        } else {
            &EXTENSIONS[..6]
        };
        let kind = known.iter().position(|known| *known == extension);
        kind.map_or(0, |kind| kind as u16)
    }

    /// The number for a `kind=`, which is 0 if LLVM does not know the word. LLVM 21 made
    /// each a bit, without a new version of the format.
    pub fn offload_kind(self, name: &[u8]) -> u16 {
        match (name, self) {
            (b"openmp", _) => 1,
            (b"cuda", _) => 2,
            (b"hip", Llvm(..21)) => 3,
            (b"hip", _) => 4,
            (b"sycl", Llvm(21..)) => 8,
            _ => 0,
        }
    }
}

/// Whether a stored offload kind is the one that `name` asks for, whichever LLVM wrote it.
pub fn is_offload_kind(stored: u16, name: &[u8]) -> bool {
    let stored = if stored == 3 { 4 } else { stored };
    stored == Llvm(21).offload_kind(name)
}

pub fn is_bitcode(contents: &[u8]) -> bool {
    contents.starts_with(b"BC\xc0\xde") || contents.starts_with(b"\xde\xc0\x17\x0b")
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
