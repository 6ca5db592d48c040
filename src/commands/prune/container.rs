//! Decides which images of a container stay, and rebuilds it from those.

use std::collections::HashMap;
use std::io::Cursor;
use std::num::NonZeroU32;

use anyhow::{Context, Result};
use gpu_code_object::Gpu;
use offload_bundle::compressed::{self, Header};
use offload_bundle::fatbin::Fatbin;
use offload_bundle::{Limits, Plan, binary, text};

use crate::coverage::Candidates;
use crate::input::{Bytes, Spool};
use crate::output::PlanReader;
use crate::walk::{Container, Image, Kind, Packaging, Reader};

const MAX_ALIGNMENT: u64 = 4096;
/// The usual level first. The original may have been compressed harder, and its space is all there is.
const LEVELS: [i32; 2] = [3, 19];

/// Why a container is left as it is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Untouched {
    InData,
    OffloadBinary,
    Nested,
    NoRoom,
}

impl Untouched {
    pub fn reason(self) -> &'static str {
        match self {
            Untouched::InData => "in data sections, where their owner may index into them",
            Untouched::OffloadBinary => {
                "in LLVM offload binaries, which the linker reads end to end"
            }
            Untouched::Nested => "inside another container",
            Untouched::NoRoom => "that would not fit their old space once compressed again",
        }
    }
}

pub struct Edit {
    pub packaging: Packaging,
    pub original: Bytes,
    pub images: Vec<Image>,
    /// One for each image.
    pub keep: Vec<bool>,
    /// The images that stay only to show that kernels are missing.
    pub witnesses: usize,
    pub untouched: Option<Untouched>,
    limits: Limits,
    recompressed: Option<Bytes>,
}

/// Images that have to stay, by their members and container.
pub type Witnesses = HashMap<(Vec<String>, usize), Vec<usize>>;

pub struct Pruner<'a> {
    pub gpus: &'a [Gpu],
    pub witnesses: Witnesses,
}

impl Pruner<'_> {
    pub fn edit(&self, container: &Container, reader: &mut Reader) -> Result<Edit> {
        let edit = self.decide(container, reader)?;
        // A stream that is copied as it is has its hash checked too.
        let was_read = edit.recompressed.is_some() || edit.untouched == Some(Untouched::NoRoom);
        if container.header.is_some() && !was_read {
            reader.read(container, |image| image.index == 0, |_, _, _| Ok(()));
        }
        Ok(edit)
    }

    fn decide(&self, container: &Container, reader: &mut Reader) -> Result<Edit> {
        let site = &container.site;
        let mut edit = Edit {
            packaging: container.packaging,
            original: container.bytes.clone(),
            images: container.images.clone(),
            keep: self.loaded(container),
            witnesses: 0,
            untouched: None,
            limits: *reader.limits(),
            recompressed: None,
        };
        let witnesses = self
            .witnesses
            .get(&(site.place.members.clone(), site.number));
        for image in witnesses.into_iter().flatten() {
            edit.witnesses += usize::from(!std::mem::replace(&mut edit.keep[*image], true));
        }
        if !edit.drops_any() {
            return Ok(edit);
        }
        edit.untouched = match (container.packaging, container.header) {
            _ if site.is_in_data => Some(Untouched::InData),
            _ if site.place.is_nested || site.place.members.len() > 1 => Some(Untouched::Nested),
            (Packaging::OffloadBinary, _) => Some(Untouched::OffloadBinary),
            (Packaging::Compressed, _) => Some(Untouched::Nested),
            (Packaging::Sections | Packaging::Bare, _) => None,
            (_, Some(header)) => {
                edit.recompressed = edit.recompress(container, header, reader)?;
                edit.recompressed.is_none().then_some(Untouched::NoRoom)
            }
            (_, None) => (edit.replacement()?.len() > edit.original.len() as u64)
                .then_some(Untouched::NoRoom),
        };
        if edit.untouched.is_some() {
            edit.keep.fill(true);
        }
        Ok(edit)
    }

    /// What the GPUs load, and what the rules cannot speak for: the host, and other devices' code.
    fn loaded(&self, container: &Container) -> Vec<bool> {
        let is_beyond_rules = |image: &Image| match (container.packaging, image.kind) {
            (Packaging::Fatbin, Some(Kind::Other)) | (Packaging::Bare, _) => true,
            _ => image.label.is_none(),
        };
        let mut keep: Vec<bool> = container.images.iter().map(is_beyond_rules).collect();
        let candidates = Candidates::of(container);
        for gpu in self.gpus {
            // Which of the fitting images a link takes depends on its options.
            if candidates.is_prelink {
                candidates.usable(gpu).for_each(|image| keep[image] = true);
            } else if let Some(index) = candidates.choose(gpu).index() {
                keep[candidates.image(index)] = true;
            }
        }
        keep
    }
}

impl Edit {
    pub fn drops_any(&self) -> bool {
        self.keep.contains(&false)
    }

    pub fn kept(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().filter(|image| self.keep[image.index])
    }

    /// What takes the container's place. It is no longer than the original.
    pub fn replacement(&self) -> Result<Plan<'_>> {
        Ok(match (&self.recompressed, self.packaging) {
            _ if !self.drops_any() => Plan::of(&*self.original),
            (Some(bytes), _) => Plan::of(&**bytes),
            (None, Packaging::Fatbin) => {
                Fatbin::parse(&self.original, &self.limits)?.retain(|image| self.keep[image])?
            }
            (None, _) => self.bundle(|image| &self.original[image.range()])?,
        })
    }

    fn bundle<'a>(&self, payload: impl Fn(&Image) -> &'a [u8]) -> Result<Plan<'a>> {
        let entry = |image: &Image| Some((image.id.as_ref()?.to_string(), payload(image)));
        let entries: Vec<_> = self.kept().filter_map(entry).collect();
        if let Packaging::Text(leader) = self.packaging {
            return Ok(text::write(&entries, leader)?);
        }
        let offsets = self
            .images
            .iter()
            .fold(MAX_ALIGNMENT, |bits, image| bits | image.offset);
        let alignment = NonZeroU32::new(1 << offsets.trailing_zeros()).unwrap_or(NonZeroU32::MIN);
        Ok(binary::write(&entries, alignment))
    }

    /// `None` if the result does not fit. A damaged bundle is reported by `reader`.
    fn recompress(
        &self,
        container: &Container,
        header: Header,
        reader: &mut Reader,
    ) -> Result<Option<Bytes>> {
        let mut payloads = vec![Bytes::from(Vec::new()); self.images.len()];
        let copy = |image: &Image, _, payload: &[u8]| {
            payloads[image.index] = Spool::drain(payload)?;
            Ok(())
        };
        if !reader.read(container, |image| self.keep[image.index], copy) {
            return Ok(None);
        }
        let plan = self.bundle(|image| &payloads[image.index])?;
        let mut options = compressed::Options::default();
        // The header's version decides which runtimes can read the bundle. None reads only version 1.
        options.version = Some(header.version.max(2));
        for level in LEVELS {
            options.level = level;
            let mut stream = Cursor::new(Vec::new());
            compressed::compress(PlanReader::new(&plan), plan.len(), &options, &mut stream)
                .context("cannot compress a bundle")?;
            if stream.get_ref().len() <= self.original.len() {
                return Ok(Some(stream.into_inner().into()));
            }
        }
        Ok(None)
    }
}
