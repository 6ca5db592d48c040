//! What [`shrink`](crate::shrink) would save, going by a sample.
//!
//! Points are spread evenly over the stored bytes, and each stream that has one is compressed on
//! trial: a bundle, or one image of a fatbin. It then stands for the bytes up to the next point. So a
//! stream is picked in proportion to its size, and no container needs to know of another.

use std::io::Write;

use flate2::write::DeflateEncoder;
use gpu_code_object::Needs;
use offload_bundle::Method;
use offload_bundle::fatbin::{Builder, Encoding, NewImage};
use xxhash_rust::xxh3::xxh3_64;

use super::compress;
use super::runtime::BuiltFor;
use super::settings::Settings;
use super::survey::Surveyed;
use crate::error::Cause;
use crate::format::container::{Compression, Layout, MAX_IN_MEMORY, bundle};
use crate::format::image_info::ImageInfo;
use crate::io::source::{Bytes, Rope, Stream};
use crate::tree::{Container, Node};

/// All streams of a file this small are tried.
const SMALL_FILE: u64 = 8 << 20;
/// The parts of each image that a partial sample is made of.
const PARTS: usize = 5;
/// Deflate looks back 32 KiB, so it makes of windows this long nearly what it makes of the whole.
const DEFLATE_WINDOW: usize = 256 << 10;
/// One window in this many is deflated, of data that has many.
const DEFLATE_RATE: usize = 3;
/// The length of the image that is tried for a fatbin whose images have zstd already.
const TYPICAL_LEN: u64 = 512 << 10;

/// What shrinking one container stands for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// Bytes on disk.
    pub saving: u64,
    /// The oldest runtimes that have to be named for that, since older ones load the code now.
    pub oldest: Needs,
}

/// How much work goes into a section.
#[derive(Clone, Copy)]
struct Effort {
    points: u64,
    /// Of a longer stream, only this much is tried.
    max_len: u64,
    level: i32,
}

impl Effort {
    /// Code that is not compressed at all loses most of its size, so a rough trial is close enough.
    /// What has zstd already has little to lose.
    fn for_stream(container: &Container, image: &ImageInfo) -> Effort {
        let level = Compression::DEFAULT_LEVEL;
        let (points, max_len, level) = match image.compression {
            Some(Method::Zstd | Method::Zlib) => (6, 4 << 20, level),
            None if container.file().density() == 1.0 => (24, 1 << 20, 3),
            _ if container.layout() == Layout::Bundle => (12, MAX_IN_MEMORY, level),
            _ => (16, 8 << 20, level),
        };
        Effort {
            points,
            max_len,
            level,
        }
    }
}

/// The estimate for the selected images of one container.
pub fn estimate(container: &Container) -> Result<Estimate, Cause> {
    let mut oldest = Needs::default();
    let saving = saving(container, || {
        let surveyed = [Some(Surveyed::of(container)).filter(|it| !it.is_embedded)?];
        let built_for = BuiltFor::of_all(&surveyed, &[]).pop()?;
        let (keep, settings) = (vec![true; container.infos().len()], Settings::default());
        oldest =
            compress::held_back_by(&surveyed[0], &keep, &built_for, &settings).unwrap_or_default();
        compress::decide(&surveyed[0], &keep, &built_for, &settings.serving(oldest))?.ok()
    })?;
    Ok(Estimate { saving, oldest })
}

/// The bytes on disk that `compression` saves. It is asked for only if the container is sampled.
pub(super) fn saving(
    container: &Container,
    compression: impl FnOnce() -> Option<Compression>,
) -> Result<u64, Cause> {
    let selected: Vec<&ImageInfo> = container
        .selected()
        .filter(|image| image.kind.is_code_object())
        .collect();
    let streams: Vec<&[&ImageInfo]> = match container.layout() {
        Layout::Fatbin => selected.chunks(1).collect(),
        Layout::Bundle | Layout::Bare if !selected.is_empty() => vec![&selected],
        _ => Vec::new(),
    };
    let (mut position, span) = place(container);
    let mut picked = Vec::new();
    for images in streams {
        let effort = Effort::for_stream(container, images[0]);
        let stored: u64 = images.iter().map(|image| image.stored_size).sum();
        let stride = (span / effort.points).max(1);
        if position % stride + stored >= stride && stored > 0 {
            picked.push((images, effort, stride.max(stored)));
        }
        position += stored;
    }
    let Some(compression) = (!picked.is_empty()).then(compression).flatten() else {
        return Ok(0);
    };
    let mut saving = 0.0;
    for (images, effort, stands_for) in picked {
        let compression = Compression {
            level: effort.level,
            ..compression
        };
        let share = match (container.header(), images[0].compression) {
            (Some(_), _) => try_start(container, effort, compression)?,
            // How hard a fatbin was compressed shows in any of its images.
            (None, Some(Method::Zstd)) if images[0].size > TYPICAL_LEN && span > 0 => {
                let alike = selected
                    .iter()
                    .filter(|image| image.compression == Some(Method::Zstd));
                match alike.min_by_key(|image| image.size.abs_diff(TYPICAL_LEN)) {
                    Some(image) => try_stream(container, &[image], effort, compression)?,
                    None => 0.0,
                }
            }
            _ => try_stream(container, images, effort, compression)?,
        };
        saving += share.max(0.0) * stands_for as f64;
    }
    Ok(saving as u64)
}

/// Where the container is among the bytes that share one set of points, and how many those are.
fn place(container: &Container) -> (u64, u64) {
    let (file, own) = (container.file(), container.bytes());
    let root_len = file.root().load().map_or(0, |bytes| bytes.len() as u64);
    let around = Node::Container(container.clone())
        .parent()
        .and_then(|parent| parent.bytes().ok());
    let (Some(around), true) = (around, root_len > SMALL_FILE) else {
        return (0, 0);
    };
    let offset = around.range_of(own).map_or(0, |range| range.start as u64);
    // The small members of a large archive share its points, each starting at a place of its own.
    let phase = xxh3_64(container.location().members().concat().as_bytes()) >> 16;
    (phase + offset, (around.len() as u64).max(root_len / 4))
}

/// The share of a compressed bundle that is saved, going by the start of its stream.
fn try_start(
    container: &Container,
    effort: Effort,
    compression: Compression,
) -> Result<f64, Cause> {
    let size = container.header().map_or(0, |header| header.plain_size);
    let limits = container.file().budget().container_limits();
    let mut stream = Stream::open(container.bytes(), &limits, false)?;
    let start = stream.read_into(0, size.min(effort.max_len), Vec::new())?;
    let new = encode(Layout::Bundle, &start, compression)?;
    let old_len = container.bytes().len() as f64;
    let new_len = old_len * new.len() as f64 / stream.consumed_len().max(1) as f64;
    if is_paged(container) {
        return Ok((pages(old_len) - pages(new_len)) / old_len);
    }
    Ok(1.0 - new_len / old_len)
}

/// Bundles in a section start on a page each, so only whole pages are saved on disk.
fn is_paged(container: &Container) -> bool {
    container.layout() == Layout::Bundle
        && container.location().section().is_some()
        && container.file().density() == 1.0
}

fn pages(len: f64) -> f64 {
    (len / bundle::ALIGNMENT as f64).ceil() * bundle::ALIGNMENT as f64
}

/// Parts of the images, at the same places in each, since one GPU's code resembles the next one's.
fn sample(container: &Container, images: &[&ImageInfo], fraction: f64) -> Bytes {
    let is_all = container.infos().iter().all(|image| image.is_selected);
    if container.layout() == Layout::Bundle && is_all && fraction >= 1.0 {
        return container.bytes().clone();
    }
    let mut sample = Vec::new();
    let is_wanted = |image: &ImageInfo| {
        images
            .binary_search_by_key(&image.index, |own| own.index)
            .is_ok()
    };
    // Damage is reported by whoever reads the images for their own sake.
    let _ = container.read(is_wanted, |_, payload| {
        let payload = payload.map_or(&[][..], |payload| payload);
        for stretch in payload.chunks(payload.len().div_ceil(PARTS).max(1)) {
            let len = (stretch.len() as f64 * fraction.min(1.0)) as usize;
            sample.extend(&stretch[(stretch.len() - len) / 2..][..len]);
        }
    });
    sample.into()
}

/// The bytes on disk that are saved for each stored byte of one stream.
fn try_stream(
    container: &Container,
    images: &[&ImageInfo],
    effort: Effort,
    compression: Compression,
) -> Result<f64, Cause> {
    let size: u64 = images.iter().map(|image| image.size).sum();
    let stored: u64 = images.iter().map(|image| image.stored_size).sum();
    let sample = sample(
        container,
        images,
        effort.max_len as f64 / size.max(1) as f64,
    );
    if sample.is_empty() {
        return Ok(0.0);
    }
    let scale = (size as f64 / sample.len() as f64).max(1.0);
    let new = encode(container.layout(), &sample, compression)?;
    let (mut old_len, mut new_len) = (stored as f64, new.len() as f64 * scale);
    if container.file().density() < 1.0 {
        new_len *= deflate_ratio(&new)?;
        old_len *= match images[0].compression {
            None => deflate_ratio(&sample)?,
            Some(_) => deflate_ratio(stored_around(container, images[0]))?,
        };
    } else if container.layout() == Layout::Bundle {
        let padding = (container.bytes().len() as u64)
            .saturating_sub(stored)
            .min(images.len() as u64 * bundle::ALIGNMENT);
        old_len += padding as f64;
        if is_paged(container) {
            (old_len, new_len) = (pages(old_len), pages(new_len));
        }
    }
    Ok((old_len - new_len) / stored.max(1) as f64)
}

/// A fatbin's stored bytes around one image. Deflate also finds what neighbours have in common.
fn stored_around<'a>(container: &'a Container, image: &ImageInfo) -> &'a [u8] {
    let earlier = &container.infos()[..image.index];
    let start: u64 = earlier.iter().map(|image| image.stored_size).sum();
    let bytes = container.bytes();
    let len = bytes.len().min(2 * DEFLATE_WINDOW);
    &bytes[(start as usize).min(bytes.len() - len)..][..len]
}

fn encode(layout: Layout, sample: &Bytes, compression: Compression) -> Result<Bytes, Cause> {
    if layout != Layout::Fatbin {
        return Ok(bundle::compress(&Rope::from(sample.clone()), compression, None)?.to_bytes()?);
    }
    let mut builder = Builder::new();
    builder.push(
        &NewImage::cubin(sample, 0, None),
        Encoding::new(Some(compression.method)),
    )?;
    Ok(builder.finish().to_vec().into())
}

fn deflate_ratio(data: &[u8]) -> Result<f64, Cause> {
    let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::default());
    let mut len = 0;
    let rate = if data.len() > 32 * DEFLATE_WINDOW {
        DEFLATE_RATE
    } else {
        1
    };
    for window in data.chunks(DEFLATE_WINDOW).step_by(rate) {
        encoder.write_all(window)?;
        len += window.len();
    }
    Ok((encoder.finish()?.len() as f64 / len.max(1) as f64).min(1.0))
}
