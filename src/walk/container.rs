//! Every kind of container, seen as one list of images.

use std::collections::HashMap;

use anyhow::Result;
use gpu_code_object::{CodeObject, Kernel};
use offload_bundle::compressed::{Compressed, Header};
use offload_bundle::text::Leader;
use offload_bundle::{EntryId, Format, host};

use super::unit::Unit;
use super::{Depth, Image, Kind, Location, Site, Walk, table};
use crate::input::{Bytes, Stream};
use crate::shares::Shares;
use crate::usage::Resource;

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
    pub(super) fn open(site: Site, unit: Unit, walk: &Walk<'_>) -> Result<Container> {
        let limits = &walk.limits.container;
        // This comes first, because a container can fail after it has been decompressed.
        let usage = site.place.usage.clone();
        let stored = unit.bytes.len() as u64;
        usage.add(Resource::Expansion, unit.plain_size.saturating_sub(stored))?;
        let mut container = Container {
            site,
            packaging: unit.packaging,
            plain: (unit.packaging != Packaging::Fatbin).then(|| unit.bytes.clone()),
            bytes: unit.bytes,
            header: None,
            images: Vec::new(),
        };
        match unit.packaging {
            Packaging::Compressed => container.open_compressed(walk)?,
            packaging => container.images = table::images(packaging, &container.bytes, limits)?,
        }
        let sizes = container.images.iter().map(|image| image.size);
        usage.add_payloads(sizes, stored, unit.plain_size)?;
        limits.check_entries(container.images.len() as u64)?;
        usage.add_entries(container.images.iter().map(Image::names_len))?;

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
            let entries = table.into_entries().into_iter();
            self.images = entries
                .map(|entry| table::from_entry(entry, None))
                .collect();
        } else {
            self.site
                .place
                .usage
                .add(Resource::Spooled, header.plain_size)?;
            let plain = Stream::open(&self.bytes, limits, walk.depth >= Depth::Hashes)?.expand()?;
            if let Some(Format::Text(leader)) = Format::detect(&plain) {
                self.packaging = Packaging::Text(leader);
            }
            self.images = table::images(self.packaging, &plain, limits)?;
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

    pub fn ids(&self) -> impl Iterator<Item = &EntryId> {
        self.images.iter().filter_map(|image| image.id.as_ref())
    }

    pub fn selected(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().filter(|image| image.is_selected)
    }

    pub fn has_machine_code(&self) -> bool {
        self.selected()
            .any(|image| image.kind.is_some_and(Kind::is_machine_code))
    }

    /// The kernels of one of its images, which count towards the file's limit.
    pub fn kernels<'a>(&self, object: &CodeObject<'a>) -> Result<Vec<Kernel<'a>>> {
        let kernels = object.kernels()?;
        self.count_kernels(kernels.len())?;
        Ok(kernels)
    }

    pub fn count_kernels(&self, count: usize) -> Result<()> {
        Ok(self.site.place.usage.add(Resource::Kernels, count as u64)?)
    }

    pub fn location(&self, image: &Image) -> Location {
        let mut location = Location {
            image: Some(image.index),
            ..Location::from(&self.site)
        };
        if let (Packaging::Sections, Some(id)) = (self.packaging, &image.id) {
            location.section = Some(host::section_name(id.as_str()).into());
        }
        location
    }

    /// An image's bytes, if they can be had without decompressing anything more.
    pub fn plain_payload(&self, image: &Image) -> Option<&[u8]> {
        Some(&self.plain.as_ref()?[image.range()])
    }
}
