//! The formats, one file each. They turn bytes into parts and back, and know nothing of the tree.

mod archive;
pub(crate) mod container;
pub(crate) mod file;
mod host;
pub(crate) mod image_info;
mod kpack;
mod run;
mod scan;
pub(crate) mod shares;
pub(crate) mod strip;
mod whole;

use gpu_code_object::Format as Code;
use offload_bundle::Format;

use crate::error::Cause;
pub(crate) use archive::image::{self as container_image, Store};
pub(crate) use archive::unread::is_named_as_code;
use file::{Absence, FileFormat, Input, Sink};
use image_info::Kind;
pub(crate) use kpack::Marker;
pub use scan::skip_zeros;

/// The first that recognises a file reads it.
const FORMATS: &[&dyn FileFormat] = &[
    // A text bundle of PTX also looks like PTX that begins with a comment.
    &whole::TextBundle,
    &run::Run,
    &archive::deb::Deb,
    &archive::ar::Ar,
    &whole::CodeObject,
    &host::Host,
    &archive::zip::Zip,
    &host::lto::Bitcode,
    &kpack::Kpack,
    &archive::compressed::Compressed,
    &archive::tarball::Tarball,
];

pub(crate) fn recognise(data: &[u8]) -> Option<&'static dyn FileFormat> {
    FORMATS
        .iter()
        .copied()
        .find(|format| format.recognises(data))
}

/// Whether a file that starts with these 4 KiB has to be read whole.
pub(crate) fn is_wanted(prefix: &[u8]) -> bool {
    recognise(prefix).is_some() || is_all_comments(prefix) || host::embedded::wraps_code(prefix)
}

/// The kind of code object that `data` is. PTX can start with any length of comment.
pub(crate) fn code_format(data: &[u8]) -> Option<Code> {
    let prefix = &data[..data.len().min(Format::PREFIX_LEN)];
    Code::detect(if is_all_comments(prefix) {
        data
    } else {
        prefix
    })
}

fn is_all_comments(prefix: &[u8]) -> bool {
    prefix.len() >= Format::PREFIX_LEN && Code::needs_more(prefix)
}

/// Lists a file that no format recognises. It is searched only if the caller named it or its start
/// shows device code, because weights are large and documentation holds examples of PTX.
pub(crate) fn list_unrecognised(
    input: &Input<'_>,
    name: &str,
    is_named: bool,
    sink: &mut dyn Sink,
) -> Result<Option<Absence>, Cause> {
    if let Some(absence) = archive::unread::describe(input.bytes, name, is_named) {
        return Ok(Some(absence));
    }
    let is_searched = is_named || host::embedded::wraps_code(input.bytes);
    if is_searched && host::embedded::list(input, 0..input.bytes.len(), sink)? > 0 {
        return Ok(None);
    }
    Ok(archive::unread::describe_misnamed(
        input.bytes,
        name,
        is_named,
    ))
}

/// Whether `data` is a program or a shared library, going by the type field of an ELF header.
pub(crate) fn is_linked(data: &[u8]) -> bool {
    data.starts_with(b"MZ") || data.starts_with(b"\x7fELF") && matches!(data.get(16), Some(2 | 3))
}

pub(crate) fn is_zip(data: &[u8]) -> bool {
    archive::zip::Zip.recognises(data)
}

impl Kind {
    /// The kind of an image, going by its first bytes.
    pub fn of(payload: &[u8]) -> Kind {
        match (recognise(payload), payload) {
            (Some(format), _) if format.can_be_nested() => Kind::Nested,
            (_, [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..]) => Kind::Bitcode,
            (_, [0x03, 0x02, 0x23, 0x07, ..]) => Kind::Spirv,
            _ => match code_format(payload) {
                Some(Code::Amdgpu) => Kind::Amdgpu,
                Some(Code::Cubin) => Kind::Cubin,
                Some(Code::Ptx) => Kind::Ptx,
                _ => Kind::Other,
            },
        }
    }
}
