//! clang's binary and text bundles.

use std::cell::RefCell;
use std::io::Cursor;
use std::num::NonZeroU32;
use std::ops::Range;

use gpu_code_object::runtime::lengthened_id;
use offload_bundle::compressed::{self, Compressor, Options};
use offload_bundle::text::Leader;
use offload_bundle::{EntryId, Format, Limits, binary, text};

use super::interface::*;
use crate::error::Cause;
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::source::{Bytes, Rope, Spool};

/// LLVM's tools expect each bundle of a section, and HIP each payload, at a multiple of this.
pub const ALIGNMENT: u64 = 4096;

thread_local! {
    static COMPRESSOR: RefCell<Compressor> = RefCell::default();
}

pub struct Binary;

impl ContainerFormat for Binary {
    fn recognises(&self, data: &[u8]) -> bool {
        Format::detect(data) == Some(Format::Binary)
    }

    fn measure(&self, rest: &[u8], limits: &Limits) -> Result<Size, Cause> {
        Ok(Size::plain(binary::parse(rest, limits)?.size()))
    }

    fn alignment(&self) -> u64 {
        ALIGNMENT
    }

    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        let bundle = binary::parse(bytes, &context.budget.container_limits())?;
        Ok(table(bytes, bundle.into_entries(), None))
    }
}

pub struct Text;

impl ContainerFormat for Text {
    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        let Some(Format::Text(leader)) = Format::detect(bytes) else {
            return Err(Cause::Damaged("not a text bundle".into()));
        };
        let bundle = text::parse(bytes, leader, &context.budget.container_limits())?;
        Ok(table(bytes, bundle.into_entries(), Some(leader)))
    }
}

pub fn table(bytes: &Bytes, entries: Vec<offload_bundle::Entry>, leader: Option<Leader>) -> Table {
    let ranges = entries.iter().map(offload_bundle::Entry::range).collect();
    Table {
        layout: leader.map_or(Layout::Bundle, |_| Layout::TextBundle),
        header: None,
        entries: entries.into_iter().map(describe).collect(),
        payloads: Box::new(Plain {
            bytes: bytes.clone(),
            ranges,
            leader,
        }),
    }
}

pub fn describe(entry: offload_bundle::Entry) -> Entry {
    let is_host = entry.id.is_host();
    let mut info = ImageInfo::labelled(if is_host { "" } else { entry.id.target_id() }, entry.size);
    if is_host {
        info.kind = Kind::Host;
    }
    let architecture = (!is_host).then(|| entry.id.triple()[0].to_owned());
    info.id = Some(entry.id);
    Entry { info, architecture }
}

pub struct Plain {
    pub bytes: Bytes,
    pub ranges: Vec<Range<usize>>,
    pub leader: Option<Leader>,
}

impl Plain {
    /// `ids` has one for each entry.
    fn edit(&self, ids: &[String], changes: &[Change<Bytes>]) -> Result<Rope, Cause> {
        let (mut entries, mut inputs) = (Vec::new(), vec![&self.bytes]);
        for ((id, change), range) in ids.iter().zip(changes).zip(&self.ranges) {
            let id = id.as_str();
            match change {
                Change::Keep => entries.push((id, &self.bytes[range.clone()])),
                Change::Remove => {}
                Change::Replace(new) => {
                    entries.push((id, new));
                    inputs.push(new);
                }
            }
        }
        let plan = match self.leader {
            Some(leader) => text::write(&entries, leader)?,
            None => binary::write(&entries, self.alignment())?,
        };
        Ok(Rope::from_plan(&plan, inputs))
    }

    /// The alignment that the payloads have now.
    fn alignment(&self) -> NonZeroU32 {
        let bits = (self.ranges.iter()).fold(ALIGNMENT, |bits, range| bits | range.start as u64);
        NonZeroU32::new(1 << bits.trailing_zeros()).unwrap_or(NonZeroU32::MIN)
    }
}

impl Payloads for Plain {
    fn in_memory(&self) -> Option<Bytes> {
        Some(self.bytes.clone())
    }

    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        Ok(self.bytes.slice(self.ranges[index].clone()))
    }

    fn rebuild(
        &self,
        images: &[ImageInfo],
        changes: &[Change<Bytes>],
        compression: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        let is_edited = !changes.iter().all(Change::is_keep);
        let id = |image: &ImageInfo| {
            image
                .id
                .as_ref()
                .map(EntryId::to_string)
                .unwrap_or_default()
        };
        let ids: Vec<String> = images.iter().map(id).collect();
        let plain = if is_edited {
            self.edit(&ids, changes)?
        } else {
            self.bytes.clone().into()
        };
        if let Some(compression) = compression {
            let lengthened = |id: &String| lengthened_id(id).unwrap_or(id.clone());
            let long_ids: Vec<String> = ids.iter().map(lengthened).collect();
            let compressed = if long_ids == ids {
                compress(&plain, compression, None)?
            } else {
                compress(&self.edit(&long_ids, changes)?, compression, None)?
            };
            if compressed.len() < plain.len() && !has_inner_magic(&compressed)? {
                return Ok(Some(compressed));
            }
        }
        Ok(is_edited.then_some(plain))
    }
}

/// Until 2026, some of LLVM's readers ended a compressed bundle where its magic came again, as it
/// does by chance once in 4 GiB.
pub fn has_inner_magic(compressed: &Rope) -> Result<bool, Cause> {
    let bytes = compressed.to_bytes()?;
    let (magic, rest) = bytes.split_at(4);
    let is_found = memchr::memmem::find(rest, magic).is_some();
    bytes.release();
    Ok(is_found)
}

/// Another level gives another stream, so that a magic which is there by chance goes away.
pub fn compress(
    plain: &Rope,
    compression: Compression,
    version: Option<u16>,
) -> Result<Rope, Cause> {
    let compressed = compress_once(plain, compression, version)?;
    if !has_inner_magic(&compressed)? {
        return Ok(compressed);
    }
    let level = if compression.level > 4 {
        compression.level - 2
    } else {
        compression.level + 2
    };
    compress_once(
        plain,
        Compression {
            level,
            ..compression
        },
        version,
    )
}

/// Without a `version`, the header is the oldest that can hold the sizes.
fn compress_once(
    plain: &Rope,
    compression: Compression,
    version: Option<u16>,
) -> Result<Rope, Cause> {
    // Asking outside a pool would start one.
    let threads = rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads());
    let mut options = Options::default();
    options.level = compression.level;
    options.version = version;
    options.threads = threads;
    options.splits_stream = true;
    if plain.len() > MAX_IN_MEMORY {
        let mut stream = Cursor::new(Vec::new());
        compressed::compress(plain.reader(), plain.len(), &options, &mut stream)?;
        return Ok(Spool::keep(stream.into_inner())?.into());
    }
    let plain = plain.to_bytes()?;
    let compressed =
        COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&plain, &options))?;
    plain.release();
    Ok(Spool::keep(compressed)?.into())
}
