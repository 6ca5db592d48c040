//! Gets at payloads, decompressing one at a time.

use anyhow::{Context, Result};
use offload_bundle::compressed::{Compressed, Decoder};
use offload_bundle::fatbin::Fatbin;

use super::container::MAX_IMAGE_IN_MEMORY;
use super::{Container, Depth, Image, Kind, Location, Packaging, Problem};
use crate::input::{self, Bytes, Spool};
use crate::sys::mapping;

/// A larger buffer is not kept for the next container, whose memory is budgeted apart.
const MAX_IDLE_BUFFER: usize = 32 << 20;

/// One per worker.
pub struct Reader {
    limits: offload_bundle::Limits,
    depth: Depth,
    buffer: Vec<u8>,
    pub(super) problems: Vec<Problem>,
    /// Images that turned out, once decompressed, to be containers themselves.
    pub(super) nested: Vec<(usize, Bytes)>,
}

impl Reader {
    pub(super) fn new(limits: offload_bundle::Limits, depth: Depth) -> Reader {
        Reader {
            limits,
            depth,
            buffer: Vec::new(),
            problems: Vec::new(),
            nested: Vec::new(),
        }
    }

    pub fn limits(&self) -> &offload_bundle::Limits {
        &self.limits
    }

    pub fn report(&mut self, location: Location, error: anyhow::Error) {
        self.problems.push(Problem::new(location, error));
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
        let (problems, nested) = (&mut self.problems, &mut self.nested);
        let mut deliver = |image: &Image, payload: Result<&[u8]>| {
            let visited = payload.and_then(|payload| {
                let kind = image.kind.unwrap_or_else(|| Kind::of(payload));
                if kind == Kind::Nested && image.kind.is_none() {
                    nested.push((image.index, Spool::drain(payload)?));
                }
                visit(image, kind, payload).inspect(|()| mapping::done_with(payload))
            });
            problems.extend(
                visited
                    .err()
                    .map(|error| Problem::new(container.location(image), error)),
            );
        };
        let mut images: Vec<&Image> = container
            .images
            .iter()
            .filter(|image| wanted(image))
            .collect();
        let result = if let Some(plain) = &container.plain {
            images
                .iter()
                .for_each(|image| deliver(image, Ok(&plain[image.range()])));
            Ok(())
        } else if container.packaging == Packaging::Fatbin {
            read_fatbin(
                container,
                &images,
                &self.limits,
                &mut self.buffer,
                &mut deliver,
            )
        } else if images.is_empty() && self.depth < Depth::Everything {
            Ok(())
        } else {
            images.sort_by_key(|image| (image.offset, image.size));
            let check_hash = self.depth >= Depth::Hashes;
            read_stream(
                container,
                &images,
                &self.limits,
                check_hash,
                &mut self.buffer,
                &mut deliver,
            )
        };
        if self.buffer.capacity() > MAX_IDLE_BUFFER {
            self.buffer = Vec::new();
        }
        result
            .map_err(|error| self.report((&container.site).into(), error))
            .is_ok()
    }
}

type Deliver<'a> = dyn FnMut(&Image, Result<&[u8]>) + 'a;

fn read_fatbin(
    container: &Container,
    mut images: &[&Image],
    limits: &offload_bundle::Limits,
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
                Ok(payload) => members.iter().for_each(|image| {
                    deliver(
                        image,
                        Ok(&payload[entry.images()[image.index - first].range.clone()]),
                    );
                }),
                Err(error) => deliver(image, Err(error.into())),
            }
        }
        mapping::done_with(entry.stored());
        first = end;
    }
    Ok(())
}

fn read_stream(
    container: &Container,
    images: &[&Image],
    limits: &offload_bundle::Limits,
    check_hash: bool,
    buffer: &mut Vec<u8>,
    deliver: &mut Deliver<'_>,
) -> Result<()> {
    let bundle = Compressed::parse(&container.bytes, limits)?;
    let decoder = bundle.decoder()?;
    let mut decoder = if check_hash {
        decoder.checking_hash()
    } else {
        decoder
    };
    // Two entries may share one payload.
    for sharing in images.chunk_by(|a, b| a.range() == b.range()) {
        let (offset, size) = (sharing[0].offset, sharing[0].size);
        input::skip_to(&mut decoder, if size > 0 { offset } else { 0 })?;
        let spooled;
        let payload = if size > MAX_IMAGE_IN_MEMORY {
            let mut spool = Spool::default();
            spool.decode(&mut decoder, size)?;
            spooled = spool.finish()?;
            &*spooled
        } else {
            fill_buffer(&mut decoder, buffer, size as usize)?
        };
        sharing.iter().for_each(|image| deliver(image, Ok(payload)));
    }
    if check_hash || bundle.has_checksum() {
        input::skip_to(&mut decoder, bundle.header().plain_size)?;
        decoder.finish()?;
    }
    Ok(())
}

fn fill_buffer<'a>(
    decoder: &mut Decoder<'_>,
    buffer: &'a mut Vec<u8>,
    size: usize,
) -> Result<&'a [u8]> {
    if buffer.len() < size {
        *buffer = Vec::new();
        buffer
            .try_reserve_exact(size)
            .map_err(std::io::Error::from)
            .context("cannot hold an image")?;
        buffer.resize(size, 0);
    }
    input::fill(decoder, &mut buffer[..size])?;
    Ok(&buffer[..size])
}
