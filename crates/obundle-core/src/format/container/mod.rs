//! Formats that hold images.

pub mod bare;
pub mod bundle;
mod compressed;
pub mod fatbin;
mod interface;
mod offload_binary;
pub mod scattered;
pub mod sections;

use offload_bundle::Limits;

use crate::error::{Cause, Limit};
pub use interface::*;

/// The formats that can lie among others, in a section or a file.
const FORMATS: &[&dyn ContainerFormat] = &[
    &bundle::Binary,
    &compressed::Compressed,
    &fatbin::Fatbin,
    &offload_binary::OffloadBinary,
];

pub fn recognise(data: &[u8]) -> Option<&'static dyn ContainerFormat> {
    FORMATS
        .iter()
        .copied()
        .find(|format| format.recognises(data))
}

/// Finds the end of the container that starts at `start` of `data`.
pub fn measure(data: &[u8], start: usize, limits: &Limits) -> Result<Extent, Cause> {
    let format = recognise(&data[start..]).ok_or_else(|| {
        Cause::Damaged("these bytes are not a bundle, a fatbin or an offload binary".into())
    })?;
    let size = format.measure(&data[start..], limits).or_else(|cause| {
        // The end of a container that is too large is needed too, to find the next one.
        let mut wider = *limits;
        wider.max_size = u64::MAX;
        let is_too_large = cause.limit() == Some(Limit::Size);
        let size = is_too_large.then(|| format.measure(&data[start..], &wider).ok());
        size.flatten().ok_or(cause)
    })?;
    Ok(Extent {
        format: Handle::Shared(format),
        start,
        size,
        is_embedded: false,
    })
}
