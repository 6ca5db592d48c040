//! Gets at payloads, decompressing one at a time.

use anyhow::{Context, Result};
use offload_bundle::Limits;
use offload_bundle::fatbin::Fatbin;

use super::{Container, Depth, Image, Kind, Packaging, Problem};
use crate::input::{Bytes, Spool, Stream};
use crate::sys::mapping;
use crate::usage::Resource;

/// Beyond this an image is decompressed to a temporary file, not to memory.
pub(super) const MAX_IMAGE_IN_MEMORY: u64 = 160 << 20;
/// A larger buffer is not kept for the next container, whose memory is budgeted apart.
const MAX_IDLE_BUFFER: usize = 32 << 20;

/// One per worker.
pub struct Reader {
    limits: Limits,
    depth: Depth,
    buffer: Vec<u8>,
    pub(super) problems: Vec<Problem>,
    /// Images that turned out, once decompressed, to be containers themselves.
    pub(super) nested: Vec<(usize, Bytes)>,
}

impl Reader {
    pub(super) fn new(limits: Limits, depth: Depth) -> Reader {
        Reader {
            limits,
            depth,
            buffer: Vec::new(),
            problems: Vec::new(),
            nested: Vec::new(),
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Calls `visit` with the kind and the payload of each wanted image. An image that cannot be
    /// read, or that `visit` fails on, is reported and the others are still visited.
    ///
    /// Returns false if the container as a whole is damaged, so that nothing from it can be trusted.
    pub fn read(
        &mut self,
        container: &Container,
        wanted: impl Fn(&Image) -> bool,
        mut visit: impl FnMut(&Image, Kind, &[u8]) -> Result<()>,
    ) -> bool {
        let Reader {
            limits,
            depth,
            buffer,
            problems,
            nested,
        } = self;
        let usage = &container.site.place.usage;
        let mut deliver = |image: &Image, payload: Result<&[u8]>| {
            if usage.check().is_err() {
                return;
            }
            let visited = payload.and_then(|payload| {
                let kind = image.kind.unwrap_or_else(|| Kind::of(payload));
                if kind == Kind::Nested && image.kind.is_none() {
                    usage.add(Resource::Spooled, image.size)?;
                    nested.push((image.index, Spool::drain(payload)?));
                }
                visit(image, kind, payload).inspect(|()| mapping::done_with(payload))
            });
            if let Err(error) = visited {
                problems.push(Problem::new(container.location(image), error));
            }
        };
        let mut images: Vec<&Image> = container.images.iter().collect();
        images.retain(|image| wanted(image));
        let result = if let Some(plain) = &container.plain {
            for image in images {
                deliver(image, Ok(&plain[image.range()]));
            }
            Ok(())
        } else if container.packaging == Packaging::Fatbin {
            read_fatbin(container, &images, limits, buffer, &mut deliver)
        } else if images.is_empty() && *depth < Depth::Everything {
            Ok(())
        } else {
            Stream::open(&container.bytes, limits, *depth >= Depth::Hashes)
                .and_then(|stream| read_stream(stream, images, buffer, &mut deliver))
        };
        if buffer.capacity() > MAX_IDLE_BUFFER {
            *buffer = Vec::new();
        }
        let Err(error) = result.and_then(|()| Ok(usage.check()?)) else {
            return true;
        };
        problems.push(Problem::new(&container.site, error));
        false
    }
}

type Deliver<'a> = dyn FnMut(&Image, Result<&[u8]>) + 'a;

fn read_fatbin(
    container: &Container,
    mut images: &[&Image],
    limits: &Limits,
    buffer: &mut Vec<u8>,
    deliver: &mut Deliver<'_>,
) -> Result<()> {
    let mut first = 0;
    for entry in Fatbin::parse(&container.bytes, limits)?.entries() {
        let end = first + entry.images().len();
        let members;
        (members, images) = images.split_at(images.partition_point(|image| image.index < end));
        if let Some(image) = members.first() {
            match entry.payload(buffer) {
                Ok(payload) => {
                    for image in members {
                        let range = entry.images()[image.index - first].range.clone();
                        deliver(image, Ok(&payload[range]));
                    }
                }
                Err(error) => deliver(image, Err(error.into())),
            }
        }
        mapping::done_with(entry.stored());
        first = end;
    }
    Ok(())
}

fn read_stream(
    mut stream: Stream<'_>,
    mut images: Vec<&Image>,
    buffer: &mut Vec<u8>,
    deliver: &mut Deliver<'_>,
) -> Result<()> {
    images.sort_by_key(|image| (image.offset, image.size));
    // Two entries may share one payload.
    for sharing in images.chunk_by(|a, b| a.range() == b.range()) {
        let (offset, size) = (sharing[0].offset, sharing[0].size);
        let spooled;
        let payload = if size > MAX_IMAGE_IN_MEMORY {
            spooled = stream.load(offset, size)?;
            &*spooled
        } else {
            let payload = room(buffer, size as usize)?;
            stream.read_at(offset, payload)?;
            &*payload
        };
        sharing.iter().for_each(|image| deliver(image, Ok(payload)));
    }
    stream.close()
}

/// The first `size` bytes of `buffer`, which grows without keeping its contents.
fn room(buffer: &mut Vec<u8>, size: usize) -> Result<&mut [u8]> {
    if buffer.len() < size {
        *buffer = Vec::new();
        let reserved = buffer.try_reserve_exact(size).map_err(std::io::Error::from);
        reserved.context("cannot hold an image")?;
        buffer.resize(size, 0);
    }
    Ok(&mut buffer[..size])
}
