//! LLVM's offload binaries. The records that follow one another are the targets of one unit, and
//! so count as one container.

use std::borrow::Cow;

use offload_bundle::offload_binary::{self, Builder, NewImage, Record};
use offload_bundle::{Format, Limits};

use super::interface::*;
use crate::error::Cause;
use crate::format::image_info::ImageInfo;
use crate::format::shares::Shares;
use crate::io::source::{Bytes, Rope, Spool};

pub struct OffloadBinary;

impl ContainerFormat for OffloadBinary {
    fn recognises(&self, data: &[u8]) -> bool {
        Format::detect(data) == Some(Format::OffloadBinary)
    }

    fn measure(&self, rest: &[u8], limits: &Limits) -> Result<Size, Cause> {
        let records = records(rest, limits)?;
        let end = records
            .last()
            .map(|(start, last)| start + last.stored().len());
        let mut size = Size::plain(end.unwrap_or(0) as u64);
        for (_, record) in records
            .iter()
            .filter(|(_, record)| record.method().is_some())
        {
            size.plain = size.plain.saturating_add(record.plain_size());
            size.memory = size.memory.saturating_add(record.plain_size());
            size.is_stream = true;
        }
        Ok(size)
    }

    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        let limits = context.budget.container_limits();
        let (mut entries, mut opened, mut payloads) = (Vec::new(), Vec::new(), Vec::new());
        for (start, record) in records(bytes, &limits)? {
            let stored = bytes.slice(start..start + record.stored().len());
            let plain = match record.inflate()? {
                Cow::Borrowed(_) => stored.clone(),
                Cow::Owned(inflated) => Spool::keep(inflated)?,
            };
            let parsed = offload_binary::OffloadBinary::parse(&plain, &limits)?;
            let sizes = parsed.images().iter().map(|image| image.range.len() as u64);
            let mut shares = Shares::new(stored.len() as u64, sizes);
            for image in parsed.images() {
                let mut info = ImageInfo::labelled(image.arch, image.range.len() as u64);
                if let Some(method) = record.method() {
                    info.stored_size = shares.take(info.size);
                    info.compression = Some(method);
                }
                payloads.push(plain.slice(image.range.clone()));
                entries.push(Entry {
                    info,
                    architecture: image.triple.split('-').next().map(str::to_owned),
                });
            }
            limits.check_entries(entries.len() as u64)?;
            opened.push(Opened { stored, plain });
        }
        Ok(Table {
            layout: Layout::OffloadBinary,
            header: None,
            entries,
            payloads: Box::new(Records {
                records: opened,
                payloads,
                limits,
            }),
        })
    }
}

/// The records at the start of `data` with their offsets, up to the first that does not parse.
fn records<'a>(data: &'a [u8], limits: &Limits) -> Result<Vec<(usize, Record<'a>)>, Cause> {
    let (mut records, mut images, mut inflated) = (Vec::new(), 0, 0u64);
    let mut next = Some((0, parse(data, limits)?));
    while let Some((start, (record, count))) = next {
        images += count.max(1) as u64;
        limits.check_entries(images)?;
        if record.method().is_some() {
            inflated = inflated.saturating_add(record.plain_size());
            limits.check_size(inflated)?;
        }
        let end = (start + record.stored().len()).next_multiple_of(8);
        let rest = data.get(end..).unwrap_or_default();
        next = parse(rest, limits).ok().map(|parsed| (end, parsed));
        records.push((start, record));
    }
    Ok(records)
}

/// A record, and as many images as it shows without being decompressed.
fn parse<'a>(data: &'a [u8], limits: &Limits) -> offload_bundle::Result<(Record<'a>, usize)> {
    let record = Record::parse(data, limits)?;
    let count = match record.method() {
        Some(_) => 0,
        None => offload_binary::OffloadBinary::parse(data, limits)?
            .images()
            .len(),
    };
    Ok((record, count))
}

struct Opened {
    stored: Bytes,
    plain: Bytes,
}

struct Records {
    records: Vec<Opened>,
    payloads: Vec<Bytes>,
    limits: Limits,
}

impl Payloads for Records {
    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        Ok(self.payloads[index].clone())
    }

    /// A record that changes becomes one of version 1 for each of its images.
    fn rebuild(
        &self,
        _: &[ImageInfo],
        mut changes: &[Change<Bytes>],
        _: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        if changes.iter().all(Change::is_keep) {
            return Ok(None);
        }
        let (mut builder, mut inputs) = (Builder::new(), Vec::new());
        for Opened { stored, plain } in &self.records {
            let record = offload_binary::OffloadBinary::parse(plain, &self.limits)?;
            inputs.extend([stored, plain]);
            let own;
            (own, changes) = changes.split_at(record.images().len());
            if own.iter().all(Change::is_keep) {
                builder.push_stored(stored);
                continue;
            }
            for (image, change) in record.images().iter().zip(own) {
                match change {
                    Change::Keep => {
                        builder.push(&NewImage::like(image, &plain[image.range.clone()]))
                    }
                    Change::Remove => {}
                    Change::Replace(new) => {
                        builder.push(&NewImage::like(image, new));
                        inputs.push(new);
                    }
                }
            }
        }
        Ok(Some(Rope::from_plan(&builder.finish(), inputs)))
    }
}
