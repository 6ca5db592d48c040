//! LLVM's offload binaries. The records that follow one another are the targets of one unit, and
//! so count as one container.

use std::ops::Range;

use offload_bundle::offload_binary::{Builder, NewImage, OffloadBinary as Record};
use offload_bundle::{Format, Limits};

use super::interface::*;
use crate::error::Cause;
use crate::image_info::ImageInfo;
use crate::source::{Bytes, Rope};

pub struct OffloadBinary;

impl ContainerFormat for OffloadBinary {
    fn recognises(&self, data: &[u8]) -> bool {
        Format::detect(data) == Some(Format::OffloadBinary)
    }

    fn measure(&self, rest: &[u8], limits: &Limits) -> Result<Size, Cause> {
        let records = records(rest, limits)?;
        let end = records
            .last()
            .map(|(start, last)| *start as u64 + last.size());
        Ok(Size::plain(end.unwrap_or(0)))
    }

    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        let limits = context.budget.container_limits();
        let (mut entries, mut ranges) = (Vec::new(), Vec::new());
        for (start, record) in records(bytes, &limits)? {
            for image in record.images() {
                ranges.push(start + image.range.start..start + image.range.end);
                entries.push(Entry {
                    info: ImageInfo::labelled(image.arch, image.range.len() as u64),
                    architecture: image.triple.split('-').next().map(str::to_owned),
                });
            }
        }
        Ok(Table {
            layout: Layout::OffloadBinary,
            header: None,
            entries,
            payloads: Box::new(Records {
                bytes: bytes.clone(),
                ranges,
                limits,
            }),
        })
    }
}

/// The records at the start of `data` with their offsets, up to the first that does not parse.
fn records<'a>(data: &'a [u8], limits: &Limits) -> Result<Vec<(usize, Record<'a>)>, Cause> {
    let (mut records, mut images) = (Vec::new(), 0);
    let mut next = Some((0, Record::parse(data, limits)?));
    while let Some((start, record)) = next {
        images += record.images().len().max(1) as u64;
        limits.check_entries(images)?;
        let end = (start + record.size() as usize).next_multiple_of(8);
        let rest = data.get(end..).unwrap_or_default();
        next = Record::parse(rest, limits).ok().map(|record| (end, record));
        records.push((start, record));
    }
    Ok(records)
}

struct Records {
    bytes: Bytes,
    ranges: Vec<Range<usize>>,
    limits: Limits,
}

impl Payloads for Records {
    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        Ok(self.bytes.slice(self.ranges[index].clone()))
    }

    fn rebuild(
        &self,
        _: &[ImageInfo],
        mut changes: &[Change<Bytes>],
        _: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        if changes.iter().all(Change::is_keep) {
            return Ok(None);
        }
        if changes
            .iter()
            .all(|change| matches!(change, Change::Remove))
        {
            return Err(Cause::unsupported(
                "an offload binary cannot be left without images",
            ));
        }
        let (mut builder, mut inputs) = (Builder::new(), vec![&self.bytes]);
        for (start, record) in records(&self.bytes, &self.limits)? {
            let stored = &self.bytes[start..][..record.size() as usize];
            let own;
            (own, changes) = changes.split_at(record.images().len());
            if own.iter().all(Change::is_keep) {
                builder.push_stored(stored);
                continue;
            }
            for (image, change) in record.images().iter().zip(own) {
                match change {
                    Change::Keep => {
                        builder.push(&NewImage::like(image, &stored[image.range.clone()]))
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
