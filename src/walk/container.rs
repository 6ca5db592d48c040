//! Every kind of container, seen as one list of images.

use std::collections::HashMap;

use anyhow::{Result, bail};
use gpu_code_object::CodeObject;
use offload_bundle::compressed::{Compressed, Header};
use offload_bundle::fatbin::{self, Fatbin};
use offload_bundle::host::Object;
use offload_bundle::offload_binary::OffloadBinary;
use offload_bundle::text::{self, Leader};
use offload_bundle::{Entry, Format, binary};

use super::{Depth, Image, Kind, Location, Site, Walk};
use crate::input::{Bytes, Spool};
use crate::limits::Limits;
use crate::shares::Shares;

/// Beyond this an image is decompressed to a temporary file, not to memory.
pub(super) const MAX_IMAGE_IN_MEMORY: u64 = 160 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packaging {
    /// A code object that is a file of its own.
    Bare,
    Binary,
    Text(Leader),
    /// A host object with one section per entry.
    Sections,
    /// A compressed bundle. Once it is open, this is left only if the contents are no bundle.
    Compressed,
    Fatbin,
    /// All the records that follow one another, since they are the targets of one unit.
    OffloadBinary,
}

/// A container whose extent is known, and which has yet to be opened.
pub(super) struct Unit {
    pub site: Site,
    pub packaging: Packaging,
    pub bytes: Bytes,
    /// The bytes that reading all of it yields.
    pub plain_size: u64,
    /// About how much memory reading it takes.
    pub memory: u64,
}

impl Unit {
    pub fn plain(site: Site, packaging: Packaging, bytes: Bytes) -> Unit {
        let size = bytes.len() as u64;
        Unit {
            site,
            packaging,
            bytes,
            plain_size: size,
            memory: size / 4,
        }
    }

    /// Finds the end of the container at the start of `rest`.
    pub fn measure(site: Site, rest: &Bytes, limits: &Limits) -> Result<Unit> {
        let limits = &limits.container;
        let unit =
            |packaging, size: u64| Unit::plain(site, packaging, rest.slice(0..size as usize));
        Ok(match Format::detect(rest) {
            Some(Format::Binary) => unit(Packaging::Binary, binary::parse(rest, limits)?.size()),
            Some(Format::Compressed) => {
                let bundle = Compressed::parse(rest, limits)?;
                let Header {
                    total_size,
                    plain_size,
                    ..
                } = *bundle.header();
                let memory = bundle.window_size() + MAX_IMAGE_IN_MEMORY.min(plain_size / 8);
                Unit {
                    plain_size,
                    memory,
                    ..unit(Packaging::Compressed, total_size)
                }
            }
            Some(Format::Fatbin) => {
                let fatbin = Fatbin::parse(rest, limits)?;
                let sizes = || fatbin.entries().iter().map(fatbin::Entry::plain_size);
                let (plain_size, memory) = (
                    sizes().fold(0, u64::saturating_add),
                    sizes().max().unwrap_or(0),
                );
                Unit {
                    plain_size,
                    memory,
                    ..unit(Packaging::Fatbin, fatbin.size())
                }
            }
            Some(Format::OffloadBinary) => {
                let (start, last) = records(rest, limits)?
                    .pop()
                    .expect("there is a first record");
                unit(Packaging::OffloadBinary, start as u64 + last.size())
            }
            _ => bail!("these bytes are not a bundle, a fatbin or an offload binary"),
        })
    }
}

/// The records at the start of `data` with their offsets, up to the first that does not parse.
fn records<'a>(
    data: &'a [u8],
    limits: &offload_bundle::Limits,
) -> Result<Vec<(usize, OffloadBinary<'a>)>> {
    let mut records = vec![(0, OffloadBinary::parse(data, limits)?)];
    while let Some((start, last)) = records
        .last()
        .filter(|_| (records.len() as u64) < limits.max_entries)
    {
        let next = (start + last.size() as usize).next_multiple_of(8);
        let Some(Ok(record)) = data
            .get(next..)
            .map(|rest| OffloadBinary::parse(rest, limits))
        else {
            break;
        };
        records.push((next, record));
    }
    Ok(records)
}

pub struct Container {
    pub site: Site,
    pub packaging: Packaging,
    /// The container as it is stored. For [`Packaging::Sections`], the whole object.
    pub bytes: Bytes,
    /// A compressed bundle's header.
    pub header: Option<Header>,
    pub images: Vec<Image>,
    /// The bytes in which the images lie, unless they have to be decompressed to be had.
    pub(super) plain: Option<Bytes>,
}

impl Container {
    pub(super) fn open(unit: Unit, walk: &Walk<'_>) -> Result<Container> {
        let Unit {
            site,
            packaging,
            bytes,
            ..
        } = unit;
        let limits = &walk.limits.container;
        let mut container = Container {
            site,
            packaging,
            plain: Some(bytes.clone()),
            bytes,
            header: None,
            images: Vec::new(),
        };
        match packaging {
            Packaging::Compressed => container.open_compressed(walk)?,
            Packaging::Fatbin => {
                container.open_fatbin(&Fatbin::parse(&container.bytes.clone(), limits)?)
            }
            _ => container.images = plain_images(packaging, &container.bytes, limits)?,
        }
        container.mark_duplicates();
        for (index, image) in container.images.iter_mut().enumerate() {
            image.index = index;
            image.is_selected = walk.selection.admits(image);
        }
        Ok(container)
    }

    fn open_compressed(&mut self, walk: &Walk<'_>) -> Result<()> {
        let limits = &walk.limits.container;
        let bundle = Compressed::parse(&self.bytes, limits)?;
        let header = *bundle.header();
        if let Some(table) = bundle.table(limits)? {
            (self.packaging, self.plain) = (Packaging::Binary, None);
            self.images = table
                .into_entries()
                .into_iter()
                .map(|entry| from_entry(entry, None))
                .collect();
        } else {
            let (decoder, mut spool) = (bundle.decoder()?, Spool::default());
            let mut decoder = if walk.depth >= Depth::Hashes {
                decoder.checking_hash()
            } else {
                decoder
            };
            spool.decode(&mut decoder, header.plain_size)?;
            decoder.finish()?;
            let plain = spool.finish()?;
            if let Some(Format::Text(leader)) = Format::detect(&plain) {
                self.packaging = Packaging::Text(leader);
            }
            self.images = plain_images(self.packaging, &plain, limits)?;
            self.plain = Some(plain);
        }
        let mut shares = Shares::new(
            header.stream_size(),
            self.images.iter().map(|image| image.size),
        );
        for image in &mut self.images {
            (image.stored_size, image.compression) = (shares.next(image.size), Some(header.method));
        }
        self.header = Some(header);
        Ok(())
    }

    fn open_fatbin(&mut self, fatbin: &Fatbin<'_>) {
        self.plain = None;
        for entry in fatbin.entries() {
            // LTO-IR cannot be decoded, but its header still says how long it would be.
            let size = |image: &fatbin::Image<'_>| match entry.images() {
                [_] if image.kind == fatbin::Kind::LtoIr => entry.plain_size(),
                _ => image.range.len() as u64,
            };
            let mut shares =
                Shares::new(entry.stored().len() as u64, entry.images().iter().map(size));
            self.images.extend(entry.images().iter().map(|image| Image {
                kind: Some(match image.kind {
                    fatbin::Kind::Cubin => Kind::Cubin,
                    fatbin::Kind::Ptx => Kind::Ptx,
                    fatbin::Kind::LtoIr => Kind::LtoIr,
                    _ => Kind::Other,
                }),
                size: size(image),
                stored_size: shares.next(size(image)),
                compression: entry.method(),
                ..Image::labelled(&format!(
                    "sm_{}{}",
                    image.sm,
                    String::from_iter(image.suffix)
                ))
            }));
        }
    }

    fn mark_duplicates(&mut self) {
        let mut first = HashMap::new();
        for (index, image) in self.images.iter_mut().enumerate() {
            let key = match &image.id {
                // An object for old compilers holds its host entry under two spellings on purpose.
                Some(id) if id.is_host() => (id.to_string(), None),
                Some(id) => (id.identity(), None),
                None => (image.target_name().to_owned(), image.kind),
            };
            image.duplicate_of =
                Some(*first.entry(key).or_insert(index)).filter(|first| *first != index);
        }
    }

    pub fn location(&self, image: &Image) -> Location {
        let mut location = Location {
            image: Some(image.index),
            ..Location::from(&self.site)
        };
        if let (Packaging::Sections, Some(id)) = (self.packaging, &image.id) {
            location.section = Some(format!("__CLANG_OFFLOAD_BUNDLE__{id}").into());
        }
        location
    }

    /// An image's bytes, if they can be had without decompressing anything more.
    pub fn plain_payload(&self, image: &Image) -> Option<&[u8]> {
        Some(&self.plain.as_ref()?[image.range()])
    }

    /// Whether it lies in a section that only a device link reads.
    pub fn is_in_prelink_section(&self) -> bool {
        self.packaging == Packaging::Sections
            || self
                .site
                .section
                .as_ref()
                .is_some_and(|name| name.starts_with("__nv_rel"))
    }
}

fn plain_images(
    packaging: Packaging,
    data: &[u8],
    limits: &offload_bundle::Limits,
) -> Result<Vec<Image>> {
    let entries = match packaging {
        Packaging::Binary => binary::parse(data, limits)?.into_entries(),
        Packaging::Text(leader) => text::parse(data, leader, limits)?.into_entries(),
        Packaging::Sections => Object::parse(data)?.entries()?,
        Packaging::OffloadBinary => {
            let mut images = Vec::new();
            for (start, record) in records(data, limits)? {
                images.extend(record.images().iter().map(|image| {
                    let (offset, payload) = (
                        start + image.range.start,
                        &data[start..][image.range.clone()],
                    );
                    let architecture = image.triple.split('-').next().unwrap_or_default();
                    sniffed(
                        Image::labelled(image.arch),
                        offset as u64,
                        payload,
                        architecture,
                    )
                }));
            }
            return Ok(images);
        }
        Packaging::Bare | Packaging::Compressed | Packaging::Fatbin => {
            let is_code = Kind::of(data).is_code_object();
            let label = if is_code {
                CodeObject::parse(data)?.target().to_string()
            } else {
                String::new()
            };
            return Ok(vec![sniffed(Image::labelled(&label), 0, data, "")]);
        }
    };
    Ok(entries
        .into_iter()
        .map(|entry| from_entry(entry, Some(data)))
        .collect())
}

fn from_entry(entry: Entry, data: Option<&[u8]>) -> Image {
    let (id, offset, size) = (&entry.id, entry.offset, entry.size);
    let (labelled, architecture) = (Image::labelled(id.target_id()), id.triple()[0]);
    let image = match data {
        _ if id.is_host() => Image {
            kind: Some(Kind::Host),
            ..Image::default()
        },
        Some(data) => sniffed(labelled, offset, &data[entry.range()], architecture),
        None => Image {
            kind: (size == 0).then_some(Kind::Other),
            target: labelled
                .target
                .clone()
                .or_else(|| Some(architecture.into())),
            ..labelled
        },
    };
    Image {
        id: Some(entry.id),
        offset,
        size,
        stored_size: size,
        ..image
    }
}

/// Completes an image from its first bytes. Without a label it goes by its own target or, failing
/// that, by its triple's `architecture`.
fn sniffed(image: Image, offset: u64, payload: &[u8], architecture: &str) -> Image {
    let target = image
        .target
        .clone()
        .or_else(|| match CodeObject::parse(payload) {
            Ok(object) => Some(object.target().to_string().into()),
            Err(_) => (!architecture.is_empty()).then(|| architecture.into()),
        });
    let size = payload.len() as u64;
    Image {
        kind: Some(Kind::of(payload)),
        target,
        offset,
        size,
        stored_size: size,
        ..image
    }
}
