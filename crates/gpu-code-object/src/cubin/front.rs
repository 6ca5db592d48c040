//! What the first bytes of a cubin tell.

use std::collections::HashSet;
use std::io::BufRead;

use object::LittleEndian as LE;
use object::elf::{ET_REL, FileHeader64};
use object::read::elf::FileHeader;

const HEADER_LEN: usize = size_of::<FileHeader64<LE>>();
/// How NVIDIA's tools start the table of section names, which they put right after the header.
const TABLE_START: &[u8] = b"\0.shstrtab\0.strtab\0";
/// Each kernel has this section for its parameters, and no other function does.
const PARAMETERS: &str = ".nv.constant0.";

/// A cubin's header and section names, which can be had without decompressing its code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CubinFront {
    /// As [`CodeObject::is_relocatable`](crate::CodeObject::is_relocatable).
    pub is_relocatable: bool,
    /// The names of its kernels.
    pub kernels: Vec<String>,
}

impl CubinFront {
    /// `None` if the cubin is not laid out as NVIDIA's tools do it.
    pub fn read(mut cubin: impl BufRead) -> Option<CubinFront> {
        let mut start = [0; HEADER_LEN + TABLE_START.len()];
        cubin.read_exact(&mut start).ok()?;
        let header = FileHeader64::<LE>::parse(start.strip_suffix(TABLE_START)?).ok()?;
        let mut kernels = Vec::new();
        for name in cubin.split(0) {
            let name = String::from_utf8(name.ok()?).ok()?;
            // The table has holes, so only a name from the next one, of symbols, shows its end.
            if name == ".shstrtab" || !(name.is_empty() || name.starts_with('.')) {
                let mut seen = HashSet::new();
                kernels.retain(|name: &String| seen.insert(name.clone()));
                return Some(CubinFront {
                    is_relocatable: header.e_type(LE) == ET_REL,
                    kernels,
                });
            }
            kernels.extend(name.strip_prefix(PARAMETERS).map(str::to_owned));
        }
        None
    }
}
