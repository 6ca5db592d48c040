//! Compressed bundles.
//!
//! One that fits in memory is expanded once, and is then read as a plain one is. A larger one is
//! decoded twice, to describe its images and to read them, and never held whole. One that is
//! skimmed is decoded only as far as the header of its first device image.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use offload_bundle::compressed::{self, Header};
use offload_bundle::{Format, Limits, Method, binary};

use super::interface::*;
use super::{bare, bundle};
use crate::error::{Cause, Resource};
use crate::format::image_info::{ImageInfo, Kind};
use crate::format::shares::Shares;
use crate::io::source::{Bytes, Rope, Stream};

/// Each level of nesting holds its container in memory, so the inner ones get less.
const MAX_NESTED_IN_MEMORY: u64 = 16 << 20;
/// Up to here a stream is two of zstd's blocks, so skimming it would save next to nothing.
const MAX_NOT_SKIMMED: u64 = 256 << 10;
/// For an edited bundle that the usual level makes longer than it was.
const HIGH_LEVEL: i32 = 19;

pub struct Compressed;

impl ContainerFormat for Compressed {
    fn recognises(&self, data: &[u8]) -> bool {
        Format::detect(data) == Some(Format::Compressed)
    }

    fn measure(&self, rest: &[u8], limits: &Limits) -> Result<Size, Cause> {
        let bundle = compressed::Compressed::parse(rest, limits)?;
        let plain = bundle.header().plain_size;
        Ok(Size {
            stored: bundle.header().total_size,
            plain,
            memory: if plain <= MAX_IN_MEMORY {
                plain
            } else {
                bundle.window_size() + MAX_IN_MEMORY.min(plain / 8)
            },
            is_stream: true,
        })
    }

    fn alignment(&self) -> u64 {
        bundle::ALIGNMENT
    }

    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        let limits = context.budget.container_limits();
        let bundle = compressed::Compressed::parse(bytes, &limits)?;
        let header = *bundle.header();
        let mut table = open_contents(bytes, &bundle, context)?;
        let sizes = table.entries.iter().map(|entry| entry.info.size);
        let mut shares = Shares::new(header.stream_size(), sizes);
        for Entry { info, .. } in &mut table.entries {
            info.stored_size = shares.take(info.size);
            info.compression = Some(header.method);
        }
        table.header = Some(header);
        table.payloads = Box::new(Recompressing {
            header,
            contents: table.payloads,
            stored: bytes.clone(),
            limits,
        });
        Ok(table)
    }
}

fn open_contents(
    bytes: &Bytes,
    bundle: &compressed::Compressed<'_>,
    context: &Opening<'_>,
) -> Result<Table, Cause> {
    let (limits, size) = (
        context.budget.container_limits(),
        bundle.header().plain_size,
    );
    let stream = || Stream::open(bytes, &limits, context.check_hash);
    let max_in_memory = if context.is_nested {
        MAX_NESTED_IN_MEMORY
    } else {
        MAX_IN_MEMORY
    };
    if let Some(table) = bundle.table(&limits)? {
        let ranges: Vec<_> = table
            .entries()
            .iter()
            .map(offload_bundle::Entry::range)
            .collect();
        let mut entries: Vec<_> = table
            .into_entries()
            .into_iter()
            .map(bundle::describe)
            .collect();
        let is_skimmed =
            context.skims && size > MAX_NOT_SKIMMED && skim(stream()?, &mut entries, &ranges)?;
        if !is_skimmed && size <= max_in_memory {
            let plain = stream()?.expand_in_memory()?;
            let entries = binary::parse(&plain, &limits)?.into_entries();
            return Ok(bundle::table(&plain, entries, None));
        }
        return Ok(Table {
            layout: Layout::Bundle,
            header: None,
            entries,
            payloads: Box::new(Streamed {
                bytes: bytes.clone(),
                ranges,
                limits,
                check_hash: context.check_hash,
                is_checked: is_skimmed.into(),
                expanded: OnceLock::new(),
            }),
        });
    }
    context.budget.add(Resource::Spooled, size)?;
    let plain = stream()?.expand()?;
    match Format::detect(&plain) {
        Some(Format::Text(_)) => bundle::Text.open(&plain, context),
        _ => Ok(bare::single("", &plain)),
    }
}

/// Gives all device entries the kind of the first, if that is machine code and each names a GPU of
/// the same vendor. Returns whether it did.
fn skim(
    mut stream: Stream<'_>,
    entries: &mut [Entry],
    ranges: &[Range<usize>],
) -> Result<bool, Cause> {
    const ELF_HEADER_LEN: usize = 64;
    let mut devices: Vec<_> = entries.iter_mut().zip(ranges).collect();
    devices.retain(|(entry, _)| !entry.info.is_host());
    let vendor = |entry: &Entry| {
        let label = entry.info.label.as_ref()?;
        (!label.is_spirv()).then(|| label.vendor())
    };
    let Some((first, range)) = devices.first() else {
        return Ok(false);
    };
    let is_alike = |(entry, range): &(&mut Entry, &Range<usize>)| {
        range.len() >= ELF_HEADER_LEN && vendor(entry).is_some_and(|it| Some(it) == vendor(first))
    };
    if !devices.iter().all(is_alike) {
        return Ok(false);
    }
    let mut header = [0; ELF_HEADER_LEN];
    stream.read_at(range.start as u64, &mut header)?;
    let kind = Kind::of(&header);
    if kind.is_machine_code() {
        for (position, (entry, _)) in devices.into_iter().enumerate() {
            entry.architecture = None;
            entry.info.kind = kind;
            entry.info.is_kind_presumed = position > 0;
        }
    }
    Ok(kind.is_machine_code())
}

/// The contents, which are compressed again when they change.
struct Recompressing {
    header: Header,
    contents: Box<dyn Payloads>,
    stored: Bytes,
    limits: Limits,
}

impl Payloads for Recompressing {
    fn in_memory(&self) -> Option<Bytes> {
        self.contents.in_memory()
    }

    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        self.contents.get(index)
    }

    fn read(&self, requests: &[Request], visit: &mut Visit<'_>) -> Result<(), Cause> {
        self.contents.read(requests, visit)
    }

    fn rebuild(
        &self,
        images: &[ImageInfo],
        changes: &[Change<Bytes>],
        compression: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        let old_len = self.header.total_size;
        // The header's version decides which runtimes load the bundle. None loads only version 1.
        let converts = compression.is_some_and(|it| it.converts_newer);
        let version = (!converts).then_some(self.header.version.max(2));
        match (self.contents.rebuild(images, changes, None)?, compression) {
            (None, None) => Ok(None),
            (None, Some(compression)) => {
                let expand = || Stream::open(&self.stored, &self.limits, false)?.expand();
                let plain = self.contents.in_memory().map_or_else(expand, Ok)?;
                let new = bundle::compress(&plain.into(), compression, version)?;
                let is_better = new.len() < old_len && !bundle::has_inner_magic(&new)?;
                Ok((is_better || converts).then_some(new))
            }
            (Some(plain), compression) => {
                let mut compression = compression.unwrap_or(Compression::new(Method::Zstd));
                let new = bundle::compress(&plain, compression, version)?;
                if new.len() <= old_len || compression.level >= HIGH_LEVEL {
                    return Ok(Some(new));
                }
                compression.level = HIGH_LEVEL;
                bundle::compress(&plain, compression, version).map(Some)
            }
        }
    }
}

struct Streamed {
    bytes: Bytes,
    ranges: Vec<Range<usize>>,
    limits: Limits,
    check_hash: bool,
    /// The first pass goes to the stream's end and checks it. Later ones stop when they can.
    is_checked: AtomicBool,
    /// In a temporary file, for those who want the images in any order.
    expanded: OnceLock<Bytes>,
}

impl Streamed {
    fn expanded(&self) -> Result<bundle::Plain, Cause> {
        let bytes = match self.expanded.get() {
            Some(bytes) => bytes,
            None => {
                let bytes = Stream::open(&self.bytes, &self.limits, false)?.expand()?;
                self.expanded.get_or_init(|| bytes)
            }
        };
        Ok(bundle::Plain {
            bytes: bytes.clone(),
            ranges: self.ranges.clone(),
            leader: None,
        })
    }
}

impl Payloads for Streamed {
    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        self.expanded()?.get(index)
    }

    fn read(&self, requests: &[Request], visit: &mut Visit<'_>) -> Result<(), Cause> {
        let is_first = !self.is_checked.swap(true, Ordering::Relaxed);
        let mut stream = Stream::open(&self.bytes, &self.limits, is_first && self.check_hash)?;
        let place = |request: &Request| {
            let range = &self.ranges[request.index];
            (range.start as u64, range.len() as u64)
        };
        let mut requests = requests.to_vec();
        requests.sort_by_key(place);
        let mut buffer = Vec::new();
        // Two entries may share one payload.
        for sharing in requests.chunk_by(|a, b| place(a) == place(b)) {
            let (offset, size) = place(&sharing[0]);
            let size = size.min(
                sharing
                    .iter()
                    .map(|request| request.max_len)
                    .fold(0, u64::max),
            );
            let payload = if size > MAX_IN_MEMORY {
                stream.load(offset, size)?
            } else {
                stream.read_into(offset, size, buffer)?
            };
            sharing
                .iter()
                .for_each(|request| visit(request.index, Ok(&payload)));
            buffer = payload.into_buffer();
        }
        if is_first {
            stream.finish()?;
        }
        Ok(())
    }

    fn rebuild(
        &self,
        images: &[ImageInfo],
        changes: &[Change<Bytes>],
        compression: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        if changes.iter().all(Change::is_keep) {
            Ok(None)
        } else {
            self.expanded()?.rebuild(images, changes, compression)
        }
    }
}
