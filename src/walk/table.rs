//! Describes the entries of each format as [`Image`]s.

use anyhow::Result;
use gpu_code_object::CodeObject;
use offload_bundle::fatbin::{self, Fatbin};
use offload_bundle::host::Object;
use offload_bundle::offload_binary::OffloadBinary;
use offload_bundle::{Entry, Limits, binary, text};

use super::{Image, Kind, Packaging};
use crate::shares::Shares;

/// The images of a container that is not a compressed bundle, or no longer.
pub fn images(packaging: Packaging, data: &[u8], limits: &Limits) -> Result<Vec<Image>> {
    let entries = match packaging {
        Packaging::Binary => binary::parse(data, limits)?.into_entries(),
        Packaging::Text(leader) => text::parse(data, leader, limits)?.into_entries(),
        Packaging::Sections => Object::parse(data)?.entries()?,
        Packaging::Fatbin => {
            let fatbin = Fatbin::parse(data, limits)?;
            return Ok(fatbin.entries().iter().flat_map(fatbin_images).collect());
        }
        Packaging::OffloadBinary => return offload_images(data, limits),
        Packaging::Bare | Packaging::Compressed => return Ok(vec![whole(data)?]),
    };
    Ok(entries
        .into_iter()
        .map(|entry| from_entry(entry, Some(data)))
        .collect())
}

/// `data` is the bundle, if it can be had without decompressing.
pub fn from_entry(entry: Entry, data: Option<&[u8]>) -> Image {
    let (id, offset, size) = (&entry.id, entry.offset, entry.size);
    let (mut image, architecture) = (Image::labelled(id.target_id()), id.triple()[0]);
    match data {
        _ if id.is_host() => {
            image = Image {
                kind: Some(Kind::Host),
                ..Image::default()
            }
        }
        Some(data) => image = sniffed(image, &data[entry.range()], architecture),
        None => {
            image.kind = (size == 0).then_some(Kind::Other);
            image.target.get_or_insert_with(|| architecture.into());
        }
    }
    Image {
        id: Some(entry.id),
        offset,
        size,
        stored_size: size,
        ..image
    }
}

fn fatbin_images(entry: &fatbin::Entry<'_>) -> impl Iterator<Item = Image> {
    // LTO-IR cannot be decoded, but its header still says how long it would be.
    let size = |image: &fatbin::Image<'_>| match entry.images() {
        [_] if image.kind == fatbin::Kind::LtoIr => entry.plain_size(),
        _ => image.range.len() as u64,
    };
    let mut shares = Shares::new(entry.stored().len() as u64, entry.images().iter().map(size));
    entry.images().iter().map(move |image| {
        let label = format!("sm_{}{}", image.sm, String::from_iter(image.suffix));
        Image {
            kind: Some(match image.kind {
                fatbin::Kind::Cubin => Kind::Cubin,
                fatbin::Kind::Ptx => Kind::Ptx,
                fatbin::Kind::LtoIr => Kind::LtoIr,
                _ => Kind::Other,
            }),
            size: size(image),
            stored_size: shares.next(size(image)),
            compression: entry.method(),
            ..Image::labelled(&label)
        }
    })
}

/// The records at the start of `data` with their offsets, up to the first that does not parse.
pub fn records<'a>(data: &'a [u8], limits: &Limits) -> Result<Vec<(usize, OffloadBinary<'a>)>> {
    let (mut records, mut images) = (Vec::new(), 0);
    let mut next = Some((0, OffloadBinary::parse(data, limits)?));
    while let Some((start, record)) = next {
        images += record.images().len().max(1) as u64;
        limits.check_entries(images)?;
        let end = (start + record.size() as usize).next_multiple_of(8);
        let rest = data.get(end..).unwrap_or_default();
        next = OffloadBinary::parse(rest, limits)
            .ok()
            .map(|record| (end, record));
        records.push((start, record));
    }
    Ok(records)
}

fn offload_images(data: &[u8], limits: &Limits) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for (start, record) in records(data, limits)? {
        for image in record.images() {
            let payload = &data[start..][image.range.clone()];
            let architecture = image.triple.split('-').next().unwrap_or_default();
            images.push(Image {
                offset: (start + image.range.start) as u64,
                ..sniffed(Image::labelled(image.arch), payload, architecture)
            });
        }
    }
    Ok(images)
}

fn whole(data: &[u8]) -> Result<Image> {
    let label = match Kind::of(data).is_code_object() {
        true => CodeObject::parse(data)?.target().to_string(),
        false => String::new(),
    };
    Ok(sniffed(Image::labelled(&label), data, ""))
}

/// Completes an image from its first bytes. Without a label it goes by its own target or, failing
/// that, by its triple's `architecture`.
fn sniffed(image: Image, payload: &[u8], architecture: &str) -> Image {
    let own_target = || match CodeObject::parse(payload) {
        Ok(object) => Some(object.target().to_string().into()),
        Err(_) => (!architecture.is_empty()).then(|| architecture.into()),
    };
    let size = payload.len() as u64;
    Image {
        kind: Some(Kind::of(payload)),
        target: image.target.or_else(own_target),
        size,
        stored_size: size,
        ..image
    }
}
