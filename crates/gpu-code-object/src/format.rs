//! Telling code objects from other files by their first bytes.

use std::fmt;

use object::elf::{ELFMAG, EM_AMDGPU, EM_CUDA};

use crate::{Vendor, ptx};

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
    /// ELF files need 20 bytes. PTX needs the `.version` line and the comments
    /// before it, for which 4 KiB is nearly always enough.
    pub fn detect(prefix: &[u8]) -> Option<Format> {
        if !prefix.starts_with(&ELFMAG) {
            return ptx::has_version_line(prefix).then_some(Format::Ptx);
        }
        match u16::from_le_bytes(*prefix.get(18..)?.first_chunk()?) {
            machine if machine == EM_AMDGPU.0 => Some(Format::Amdgpu),
            machine if machine == EM_CUDA.0 => Some(Format::Cubin),
            _ => None,
        }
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
