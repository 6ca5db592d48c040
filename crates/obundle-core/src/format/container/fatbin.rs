//! NVIDIA's fatbins.

use std::io::{BufReader, Read};
use std::ops::Range;

use gpu_code_object::{CodeObject, CubinFront, Version};
use offload_bundle::fatbin::{self, Builder, Encoding, NewImage};
use offload_bundle::{Format, Limits, Method};
use rayon::prelude::*;

use super::interface::*;
use crate::error::Cause;
use crate::format::image_info::{ImageInfo, Kind};
use crate::format::shares::Shares;
use crate::format::strip;
use crate::io::source::{Bytes, Rope, Spool, recycle, spare_buffer};

/// The entry flag of a cubin that the driver ranks below an equal one without it.
const LOSES_TIES: u64 = 0x100_0000;

/// A larger buffer is not kept for the next container, whose memory is budgeted apart.
const MAX_SPARE_LEN: usize = 32 << 20;

/// zstd decodes no less than this at a time.
const ZSTD_BLOCK_LEN: u64 = 128 << 10;

pub struct Fatbin;

impl ContainerFormat for Fatbin {
    fn recognises(&self, data: &[u8]) -> bool {
        Format::detect(data) == Some(Format::Fatbin)
    }

    fn measure(&self, rest: &[u8], limits: &Limits) -> Result<Size, Cause> {
        let fatbin = fatbin::Fatbin::parse(rest, limits)?;
        let sizes = || fatbin.entries().iter().map(fatbin::Entry::plain_size);
        Ok(Size {
            plain: sizes().fold(0, u64::saturating_add),
            memory: sizes().max().unwrap_or(0),
            ..Size::plain(fatbin.size())
        })
    }

    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        let limits = context.budget.container_limits();
        let (mut entries, mut places) = (Vec::new(), Vec::new());
        for entry in fatbin::Fatbin::parse(bytes, &limits)?.entries() {
            let first = entries.len();
            entries.extend(describe(entry));
            places.push(Place {
                stored: bytes.range_of(entry.stored()).unwrap_or_default(),
                images: first..entries.len(),
            });
        }
        Ok(Table {
            layout: Layout::Fatbin,
            header: None,
            entries,
            payloads: Box::new(Entries {
                bytes: bytes.clone(),
                places,
                limits,
            }),
        })
    }
}

fn describe(entry: &fatbin::Entry<'_>) -> impl Iterator<Item = Entry> {
    // LTO-IR cannot be decoded, but its header still says how long it would be.
    let size = |image: &fatbin::Image<'_>| match entry.images() {
        [_] if image.kind == fatbin::Kind::LtoIr => entry.plain_size(),
        _ => image.range.len() as u64,
    };
    let mut shares = Shares::new(entry.stored().len() as u64, entry.images().iter().map(size));
    entry.images().iter().map(move |image| {
        let label = format!("sm_{}{}", image.sm, String::from_iter(image.suffix));
        let info = ImageInfo {
            kind: match image.kind {
                fatbin::Kind::Cubin => Kind::Cubin,
                fatbin::Kind::Ptx => Kind::Ptx,
                fatbin::Kind::LtoIr => Kind::LtoIr,
                _ => Kind::Other,
            },
            version: (image.kind == fatbin::Kind::Ptx).then(|| {
                let (major, minor) = image.version();
                Version::PtxIsa(major.into(), minor.into())
            }),
            loses_ties: image.flags() & LOSES_TIES != 0,
            stored_size: shares.take(size(image)),
            compression: entry.method(),
            ..ImageInfo::labelled(&label, size(image))
        };
        Entry {
            info,
            architecture: None,
        }
    })
}

/// Where one entry is, and which images it holds: one, except in a group.
struct Place {
    stored: Range<usize>,
    images: Range<usize>,
}

struct Entries {
    bytes: Bytes,
    places: Vec<Place>,
    limits: Limits,
}

impl Entries {
    fn parse(&self, place: &Place) -> Result<fatbin::Entry<'_>, Cause> {
        Ok(fatbin::Entry::parse(
            &self.bytes,
            place.stored.start as u64,
            &self.limits,
        )?)
    }

    fn place_of(&self, image: usize) -> &Place {
        &self.places[self
            .places
            .partition_point(|place| place.images.end <= image)]
    }

    fn decode(&self, entry: &fatbin::Entry<'_>, mut buffer: Vec<u8>) -> Result<Bytes, Cause> {
        match entry
            .stored_payload()
            .and_then(|payload| self.bytes.slice_ref(payload))
        {
            Some(payload) => Ok(payload),
            None => {
                entry.payload(&mut buffer)?;
                Ok(buffer.into())
            }
        }
    }

    /// `None` if the entry stays as it is.
    fn rewrite(
        &self,
        place: &Place,
        changes: &[Change<Bytes>],
        compression: Option<Compression>,
    ) -> Result<Option<Bytes>, Cause> {
        let entry = self.parse(place)?;
        let is_edited = !changes.iter().all(Change::is_keep);
        // What the driver makes of other kinds of entry in another encoding is not known.
        let is_known = |image: &fatbin::Image<'_>| {
            matches!(image.kind, fatbin::Kind::Cubin | fatbin::Kind::Ptx)
        };
        let compression = compression.filter(|_| entry.images().iter().all(is_known));
        if !is_edited && (compression.is_none() || changes.is_empty()) {
            return Ok(None);
        }
        let mut encoding = Encoding::new(compression.map(|c| c.method).or(entry.method()));
        encoding.level = compression.map_or(Compression::DEFAULT_LEVEL, |c| c.level);
        encoding.threads = rayon::current_num_threads();
        let is_replaced = changes.iter().any(|it| matches!(it, Change::Replace(_)));
        let before = is_replaced
            .then(|| self.decode(&entry, Vec::new()).ok())
            .flatten();
        let is_stripped = |old: &fatbin::Image<'_>, new: &Bytes| {
            let old = before.as_ref().map(|it| it.slice(old.range.clone()));
            old.is_some_and(|old| strip::check(&old, new).is_ok())
        };
        let changes = changes.iter().zip(entry.images()).map(|(change, old)| {
            Ok(match change {
                Change::Keep => fatbin::Change::Keep,
                Change::Remove => fatbin::Change::Remove,
                Change::Replace(new) if is_stripped(old, new) => {
                    fatbin::Change::Replace(NewImage::in_place_of(old, new))
                }
                Change::Replace(new) => {
                    let image = new_image(new, old.sm, old.suffix)?;
                    fatbin::Change::Replace(image.for_host_of(old))
                }
            })
        });
        let new = entry.rewrite(&changes.collect::<Result<Vec<_>, Cause>>()?, encoding)?;
        self.bytes.slice(place.stored.clone()).release();
        let is_too_new = entry.method() == Some(Method::Zstd)
            && compression.is_some_and(|c| c.converts_newer && c.method != Method::Zstd);
        let is_better = is_edited || is_too_new || new.len() < place.stored.len();
        Ok(is_better.then(|| Spool::keep(new)).transpose()?)
    }
}

/// The entry for a cubin or PTX, labelled as given.
pub fn new_image(code: &[u8], sm: u32, suffix: Option<char>) -> Result<NewImage<'_>, Cause> {
    let object = CodeObject::parse(code).ok();
    match object.map(|object| (object.format(), object.version())) {
        Some((gpu_code_object::Format::Cubin, _)) => Ok(NewImage::cubin(code, sm, suffix)),
        Some((_, Some(Version::PtxIsa(major, minor)))) => Ok(NewImage::ptx(
            code,
            (major as u16, minor as u16),
            sm,
            suffix,
        )),
        _ => Err(Cause::unsupported(
            "only a cubin or PTX can be put into a fatbin",
        )),
    }
}

impl Payloads for Entries {
    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        let place = self.place_of(index);
        let entry = self.parse(place)?;
        let range = entry.images()[index - place.images.start].range.clone();
        Ok(self.decode(&entry, Vec::new())?.slice(range))
    }

    fn read(&self, mut requests: &[Request], visit: &mut Visit<'_>) -> Result<(), Cause> {
        let mut buffer = spare_buffer();
        while let Some(first) = requests.first() {
            let place = self.place_of(first.index);
            let end = requests.partition_point(|request| request.index < place.images.end);
            let members;
            (members, requests) = requests.split_at(end);
            let entry = self.parse(place)?;
            match self.decode(&entry, std::mem::take(&mut buffer)) {
                Ok(payload) => {
                    for Request { index, .. } in members {
                        let range = entry.images()[index - place.images.start].range.clone();
                        visit(*index, Ok(&payload.slice(range)));
                    }
                    buffer = payload.into_buffer();
                }
                Err(cause) => visit(first.index, Err(cause)),
            }
            self.bytes.slice(place.stored.clone()).release();
        }
        recycle(buffer, MAX_SPARE_LEN);
        Ok(())
    }

    fn skim(&self, index: usize) -> Option<CubinFront> {
        let place = self.place_of(index);
        let entry = self.parse(place).ok()?;
        let stream = entry.zstd_stream();
        let stream = stream.filter(|_| entry.plain_size() > ZSTD_BLOCK_LEN)?;
        let cubin = zstd::Decoder::with_buffer(stream).ok()?;
        let front = CubinFront::read(BufReader::new(cubin.take(entry.plain_size())));
        self.bytes.slice(place.stored.clone()).release();
        front
    }

    /// Without the padding, as cuobjdump extracts it.
    fn as_file(&self, kind: Kind, payload: &Bytes) -> Result<Rope, Cause> {
        let len = if kind.is_code_object() {
            CodeObject::parse(payload)?.len()
        } else {
            payload.len()
        };
        Ok(payload.slice(0..len).into())
    }

    fn rebuild(
        &self,
        _: &[ImageInfo],
        changes: &[Change<Bytes>],
        compression: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        let rewrite =
            |place: &Place| self.rewrite(place, &changes[place.images.clone()], compression);
        let places = self.places.par_iter().with_max_len(1);
        let rewritten = places.map(rewrite).collect::<Result<Vec<_>, _>>()?;
        if rewritten.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut builder = Builder::new();
        for (place, new) in self.places.iter().zip(&rewritten) {
            builder.push_stored(new.as_deref().unwrap_or(&self.bytes[place.stored.clone()]));
        }
        let inputs = rewritten.iter().flatten().chain([&self.bytes]);
        Ok(Some(Rope::from_plan(&builder.finish(), inputs)))
    }
}
