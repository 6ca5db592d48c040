//! Formats that hold members, sections or containers.

mod ar;
mod compressed;
mod deb;
pub mod directory;
mod embedded;
mod host;
mod interface;
mod kpack;
mod lto;
mod run;
mod scan;
mod streamed;
mod tar;
mod unread;
mod whole;
mod wrapped;
mod zip;

use gpu_code_object::Format as Code;
use offload_bundle::Format;

use crate::error::Cause;
pub use interface::*;
pub use kpack::Marker;
pub use scan::skip_zeros;

/// The first that recognises a file reads it.
const FORMATS: &[&dyn FileFormat] = &[
    // A text bundle of PTX also looks like PTX that begins with a comment.
    &whole::TextBundle,
    &run::Run,
    &deb::Deb,
    &ar::Ar,
    &whole::CodeObject,
    &host::Host,
    &zip::Zip,
    &lto::Bitcode,
    &kpack::Kpack,
    &compressed::Compressed,
    &tar::Tar,
];

pub fn recognise(data: &[u8]) -> Option<&'static dyn FileFormat> {
    FORMATS
        .iter()
        .copied()
        .find(|format| format.recognises(data))
}

/// Whether a file that starts with these 4 KiB has to be read whole.
pub fn is_wanted(prefix: &[u8]) -> bool {
    recognise(prefix).is_some() || is_all_comments(prefix)
}

/// The kind of code object that `data` is. PTX can start with any length of comment.
pub fn code_format(data: &[u8]) -> Option<Code> {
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

/// Lists a file that no format recognises. Only one that the caller named is searched, because
/// the documentation in a tree holds examples of PTX.
pub fn list_unrecognised(
    input: &Input<'_>,
    name: &str,
    is_named: bool,
    sink: &mut dyn Sink,
) -> Result<Option<Absence>, Cause> {
    let absence = unread::describe(input.bytes, name, is_named);
    if absence.is_none() && is_named {
        embedded::list(input, 0..input.bytes.len(), sink)?;
    }
    Ok(absence)
}

pub fn is_zip(data: &[u8]) -> bool {
    zip::Zip.recognises(data)
}
