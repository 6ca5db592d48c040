//! Completes a container's table with what only its images can tell.

use std::collections::HashMap;

use gpu_code_object::{CodeObject, Target, Version};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Cause;
use crate::format::container::{Entry, MAX_IN_MEMORY, Payloads, Request};
use crate::format::image_info::{ImageInfo, Kind};

/// As much of a labelled image as can be needed to tell its kind.
const PREFIX_LEN: u64 = 1 << 20;

/// Completes each entry from its payload, in the same way whether or not that is compressed. One
/// without a label goes by its own target or, failing that, by its triple's architecture.
///
/// An image that `is_alone` has no table to label it, so its own target is its label.
pub fn describe(
    mut entries: Vec<Entry>,
    payloads: &dyn Payloads,
    is_alone: bool,
) -> Result<Vec<ImageInfo>, Cause> {
    let undescribed = entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| entry.architecture.is_some());
    let request = |(index, entry): (usize, &Entry)| Request {
        index,
        max_len: if entry.info.target.is_some() {
            PREFIX_LEN
        } else {
            MAX_IN_MEMORY
        },
    };
    let requests: Vec<Request> = undescribed.map(request).collect();
    payloads.read(&requests, &mut |index, payload| {
        let (Entry { info, architecture }, Ok(payload)) = (&mut entries[index], payload) else {
            return;
        };
        describe_payload(info, payload);
        if info.target.is_none() {
            let own = CodeObject::parse(payload).map(|object| object.target().to_string());
            let name = own
                .ok()
                .or(architecture.take())
                .filter(|name| !name.is_empty());
            if is_alone && info.kind.is_code_object() {
                info.label = name.as_deref().and_then(|name| name.parse().ok());
            }
            info.target = name.map(Into::into);
        }
    })?;
    Ok(entries.into_iter().map(|entry| entry.info).collect())
}

/// Reads no more than the start of `payload`, which may be all there is of it.
fn describe_payload(info: &mut ImageInfo, payload: &[u8]) {
    const ET_REL: u8 = 1;
    const OSABI_AMDGPU_HSA: u8 = 64;
    info.kind = Kind::of(payload);
    info.is_relocatable = info.kind.is_machine_code() && payload[16] == ET_REL;
    info.own_target = Target::of_amdgpu_header(payload).filter(|_| info.kind == Kind::Amdgpu);
    info.version = match info.kind {
        Kind::Amdgpu if payload[7] == OSABI_AMDGPU_HSA => {
            Some(Version::CodeObject(u32::from(payload[8]) + 2))
        }
        Kind::Cubin | Kind::Ptx => CodeObject::parse(payload)
            .ok()
            .and_then(|object| object.version()),
        _ => None,
    };
}

pub fn mark_duplicates(images: &mut [ImageInfo]) {
    let mut first = HashMap::new();
    for (index, image) in images.iter_mut().enumerate() {
        let key = match &image.id {
            // An object for old compilers holds its host entry under two spellings on purpose.
            Some(id) if id.is_host() => (id.to_string(), None),
            Some(id) => (id.identity(), None),
            None => (image.target_name().to_owned(), Some(image.kind)),
        };
        image.duplicate_of =
            Some(*first.entry(key).or_insert(index)).filter(|first| *first != index);
    }
}

/// After a partial link, the offload binaries of several units follow one another. Only an image
/// with the same contents as an earlier one is then a duplicate.
pub fn unmark_other_units(images: &mut [ImageInfo], payloads: &dyn Payloads) {
    if images.iter().all(|image| image.duplicate_of.is_none()) {
        return;
    }
    let mut first = HashMap::new();
    for (index, image) in images.iter_mut().enumerate() {
        let hash = payloads.get(index).ok().map(|payload| xxh3_128(&payload));
        let key = (image.duplicate_of.unwrap_or(index), hash);
        image.duplicate_of =
            Some(*first.entry(key).or_insert(index)).filter(|first| *first != index);
    }
}
