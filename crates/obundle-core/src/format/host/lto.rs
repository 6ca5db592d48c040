//! Objects for link-time optimisation, whose device code is in a compiler's own encoding until the
//! link. Only their symbol names can be read, and those show whether there is any.

use gpu_code_object::Vendor;
use memchr::memmem;
use offload_bundle::host::{Object, Section};

use crate::error::Cause;
use crate::format::file::*;

const HOST_OBJECT: Absence = Absence::Undecodable("a host LTO object with device code inside");

/// Parts of the names with which HIP, CUDA and OpenMP register or carry device code.
const DEVICE_SYMBOLS: [&str; 7] = [
    "RegisterFatBinary",
    "RegisterLinkedBinary",
    "__hip_fatbin",
    "__cuda_fatbin",
    "llvm.embedded.object",
    ".offloading.",
    "omp_offloading",
];

/// How the compilers' own libraries of functions are named. They have no kernels, and suit any GPU.
const DEVICE_LIBRARIES: [&str; 8] = [
    "libdevice.",
    "ocml.",
    "ockl.",
    "oclc_",
    "opencl.",
    "hip.",
    "asanrtl.",
    "libomptarget",
];

fn has_any(data: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| memmem::find(data, word.as_bytes()).is_some())
}

/// What `clang -flto` writes, and device libraries.
pub struct Bitcode;

impl FileFormat for Bitcode {
    fn recognises(&self, data: &[u8]) -> bool {
        data.starts_with(b"BC\xc0\xde")
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    /// The string table is plain bytes, and holds the triple as well as the names.
    fn list(&self, input: &Input<'_>, _: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let is_for_host = has_any(input.bytes, &["-linux-", "-windows-"]);
        if is_for_host {
            return Ok(has_any(input.bytes, &DEVICE_SYMBOLS).then_some(HOST_OBJECT));
        }
        let name = input.place.file_name();
        let is_device_library = DEVICE_LIBRARIES.iter().any(|it| name.starts_with(it));
        let has_triple = |(triple, _): &(&str, Vendor)| has_any(input.bytes, &[triple]);
        let triples = [("nvptx", Vendor::Nvidia), ("amdgcn-", Vendor::Amd)];
        Ok(Some(match triples.into_iter().find(has_triple) {
            Some((_, vendor)) if !is_device_library => Absence::GpuBitcode(vendor),
            _ => Absence::Unopened("bare LLVM bitcode"),
        }))
    }
}

/// Whether `gcc -flto` has left device code in the sections of `object`, and nowhere else.
pub fn in_gcc_sections(data: &[u8], object: &Object<'_>) -> Option<Absence> {
    let shows_device_code = |section: &Section<'_>| {
        let contents = || &data[section.range.clone().unwrap_or_default()];
        section.name.starts_with(b".gnu.offload_lto_")
            || section.name.starts_with(b".gnu.lto_.symtab") && has_any(contents(), &DEVICE_SYMBOLS)
    };
    let sections = object.sections();
    let is_compiled_too = sections.iter().any(Section::holds_containers);
    (!is_compiled_too && sections.iter().any(shows_device_code)).then_some(HOST_OBJECT)
}
