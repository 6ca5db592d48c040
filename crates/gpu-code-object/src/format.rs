//! Telling code objects from other files by their first bytes.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{Encoding, UTF_8};
use object::elf::{ELFMAG, EM_AMDGPU, EM_CUDA};

use crate::ptx;
use crate::target::Vendor;

/// A kind of code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// AMD machine code in an ELF file: `.co`, `.hsaco`.
    Amdgpu,
    /// NVIDIA machine code in an ELF file.
    Cubin,
    /// NVIDIA's virtual assembly language, as text.
    Ptx,
}

impl Format {
    /// Recognises a code object from its start.
    ///
    /// ELF files need 20 bytes. PTX needs the `.version` line and all the comments
    /// before it: see [`needs_more`](Self::needs_more). PTX saved as UTF-16 is
    /// recognised, but neither this crate nor NVIDIA's tools read it.
    pub fn detect(prefix: &[u8]) -> Option<Format> {
        if !prefix.starts_with(&ELFMAG) {
            return ptx::has_version_line(&decoded(prefix)).then_some(Format::Ptx);
        }
        match u16::from_le_bytes(*prefix.get(18..)?.first_chunk()?) {
            machine if machine == EM_AMDGPU.0 => Some(Format::Amdgpu),
            machine if machine == EM_CUDA.0 => Some(Format::Cubin),
            _ => None,
        }
    }

    /// Whether `prefix` has only comments and blanks, and perhaps the start of a
    /// `.version` line, so that [`detect`](Self::detect) needs more of the file.
    pub fn needs_more(prefix: &[u8]) -> bool {
        ptx::ends_before_version(&decoded(prefix))
    }

    /// Whose GPUs run this format.
    pub fn vendor(self) -> Vendor {
        match self {
            Format::Amdgpu => Vendor::Amd,
            Format::Cubin | Format::Ptx => Vendor::Nvidia,
        }
    }
}

/// Prints `amdgpu`, `cubin` or `ptx`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Format::Amdgpu => "amdgpu",
            Format::Cubin => "cubin",
            Format::Ptx => "ptx",
        })
    }
}

/// The encoding of text that starts with a byte order mark other than UTF-8's.
pub(crate) fn wide_encoding(data: &[u8]) -> Option<&'static Encoding> {
    let (encoding, _) = Encoding::for_bom(data)?;
    (encoding != UTF_8).then_some(encoding)
}

fn decoded(data: &[u8]) -> Cow<'_, [u8]> {
    match wide_encoding(data) {
        Some(encoding) => encoding.decode(data).0.into_owned().into_bytes().into(),
        None => data.into(),
    }
}

/// Device code in NVIDIA's intermediate form. It is scrambled, and so is no [`Format`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NvidiaIr {
    /// What `nvcc -ltoir` writes, for a later link.
    Lto,
    /// What `nvcc -optix-ir` writes, for OptiX to compile.
    Optix,
}

impl NvidiaIr {
    /// Recognises such a file from its first 16 bytes.
    pub fn detect(prefix: &[u8]) -> Option<NvidiaIr> {
        let header = prefix.strip_prefix(b"\xed\x43\x4e\x7f")?;
        Some(match header.get(10)? {
            2 => NvidiaIr::Optix,
            _ => NvidiaIr::Lto,
        })
    }
}

/// Prints `LTO-IR` or `OptiX-IR`.
impl fmt::Display for NvidiaIr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            NvidiaIr::Lto => "LTO-IR",
            NvidiaIr::Optix => "OptiX-IR",
        })
    }
}
