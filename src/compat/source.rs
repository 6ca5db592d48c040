//! A file that is being unbundled, as a flat list of entries.
//!
//! Unlike the inspector's walk, this sees only the layout that `-type` names: clang relies on an
//! ordinary object passing through as "no bundle", whatever device code is linked into it.

use std::fmt::Display;

use anyhow::{Result, anyhow, bail, ensure};
use offload_bundle::compressed::{Compressed, Decoder};
use offload_bundle::host::Object;
use offload_bundle::{Entry, Error, Format, Plan, binary, text};

use super::job::{Job, Layout};
use super::verbose;
use crate::input::{self, Bytes, Spool};

/// How one bundle keeps its payloads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Compressed,
    Sections,
}

/// One of the bundles that a linker may have joined into the file.
pub struct Part {
    pub bytes: Bytes,
    pub packing: Packing,
    pub entries: Vec<Entry>,
}

pub struct Source {
    pub parts: Vec<Part>,
    /// The file itself, decompressed if that had to be done anyway.
    whole: Bytes,
}

/// Says in which file `error` was found, without breaking up the texts that scripts match.
pub fn locate(error: anyhow::Error, name: impl Display) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Decompress(_) | Error::InvalidStoredId(_)) => anyhow!("{error:#} (in {name})"),
        _ => error.context(name.to_string()),
    }
}

impl Source {
    pub fn read(bytes: Bytes, layout: Layout, job: &Job) -> Result<Source> {
        if job.verbose && Format::detect(&bytes) != Some(Format::Compressed) {
            verbose::uncompressed();
        }
        Self::read_nested(bytes, layout, job, 0)
    }

    fn read_nested(bytes: Bytes, layout: Layout, job: &Job, depth: usize) -> Result<Source> {
        job.limits.check_depth(depth)?;
        let mut source = Source {
            parts: Vec::new(),
            whole: bytes.clone(),
        };
        let (packing, entries) = match (Format::detect(&bytes), layout) {
            (Some(Format::Compressed), _)
            | (Some(Format::Binary), Layout::Binary | Layout::Object) => {
                source.read_concatenated(&bytes, layout, job, depth)?;
                return Ok(source);
            }
            (_, Layout::Text(leader)) => (
                Packing::Plain,
                text::parse(&bytes, leader, &job.limits.container)?.into_entries(),
            ),
            (Some(Format::Object), Layout::Object) => {
                (Packing::Sections, Object::parse(&bytes)?.entries()?)
            }
            _ => (Packing::Plain, Vec::new()),
        };
        source.parts.push(Part {
            bytes,
            packing,
            entries,
        });
        Ok(source)
    }

    fn read_concatenated(
        &mut self,
        file: &Bytes,
        layout: Layout,
        job: &Job,
        depth: usize,
    ) -> Result<()> {
        let (mut at, mut count) = (0, 0);
        while let Some(padding) = file[at..].iter().position(|byte| *byte != 0) {
            at += padding;
            let rest = file.slice(at..file.len());
            let known = self.parts.len();
            let size = match Format::detect(&rest) {
                Some(Format::Compressed) => self.read_compressed(&rest, layout, job, depth),
                Some(Format::Binary) => self.read_plain(&rest, job),
                _ => bail!(
                    "damaged at offset {at}: the bytes after a bundle's end are not another bundle"
                ),
            };
            at += size.map_err(|error| match at {
                0 => error,
                _ => error.context(format!("the bundle at offset {at}")),
            })?;
            // A small stream can expand to any number of bundles, each within the limit.
            count += (self.parts[known..].iter())
                .map(|part| part.entries.len().max(1) as u64)
                .sum::<u64>();
            let limit = job.limits.container.max_entries;
            ensure!(count <= limit, Error::TooManyEntries(count, limit));
        }
        Ok(())
    }

    fn read_plain(&mut self, rest: &Bytes, job: &Job) -> Result<usize> {
        let bundle = binary::parse(rest, &job.limits.container)?;
        let size = bundle.size() as usize;
        let (bytes, entries) = (rest.slice(0..size), bundle.into_entries());
        self.parts.push(Part {
            bytes,
            packing: Packing::Plain,
            entries,
        });
        Ok(size)
    }

    fn read_compressed(
        &mut self,
        rest: &Bytes,
        layout: Layout,
        job: &Job,
        depth: usize,
    ) -> Result<usize> {
        let compressed = Compressed::parse(rest, &job.limits.container)?;
        let bytes = rest.slice(0..compressed.header().total_size as usize);
        let size = bytes.len();
        if job.verbose {
            verbose::decompressed(&compressed)?;
        }
        let table = match layout {
            Layout::Text(_) => None,
            Layout::Binary | Layout::Object => compressed.table(&job.limits.container)?,
        };
        if let Some(table) = table {
            self.parts.push(Part {
                bytes,
                packing: Packing::Compressed,
                entries: table.into_entries(),
            });
            return Ok(size);
        }
        let inner = Self::read_nested(expand(&bytes, job)?, layout, job, depth + 1)?;
        if self.parts.is_empty() {
            self.whole = inner.whole;
        }
        self.parts.extend(inner.parts);
        Ok(size)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| &part.entries)
    }

    /// The whole file, decompressed if it is one compressed bundle.
    pub fn whole(&self, job: &Job) -> Result<Bytes> {
        match &self.parts[..] {
            [part] if part.packing == Packing::Compressed => expand(&part.bytes, job),
            _ => Ok(self.whole.clone()),
        }
    }
}

fn expand(bytes: &[u8], job: &Job) -> Result<Bytes> {
    let mut stream = Stream::open(bytes, job)?;
    let mut spool = Spool::default();
    spool.decode(&mut stream.decoder, stream.plain_size)?;
    stream.decoder.finish()?;
    Ok(spool.finish()?)
}

/// A compressed bundle that is being decoded.
pub struct Stream<'a> {
    pub decoder: Decoder<'a>,
    pub plain_size: u64,
    must_finish: bool,
}

impl<'a> Stream<'a> {
    pub fn open(bytes: &'a [u8], job: &Job) -> Result<Stream<'a>> {
        let compressed = Compressed::parse(bytes, &job.limits.container)?;
        let decoder = compressed.decoder()?;
        Ok(Stream {
            decoder: if job.check_hash {
                decoder.checking_hash()
            } else {
                decoder
            },
            plain_size: compressed.header().plain_size,
            must_finish: job.check_hash || compressed.has_checksum(),
        })
    }

    /// Stops early if the rest of the stream could prove nothing about what was read.
    pub fn close(mut self) -> Result<()> {
        if self.must_finish || self.decoder.position() == self.plain_size {
            input::skip_to(&mut self.decoder, self.plain_size)?;
            self.decoder.finish()?;
        }
        Ok(())
    }
}

impl Part {
    /// Whether the entry's payload is the object itself.
    pub fn is_host_object(&self, entry: &Entry) -> bool {
        // `ld -r` joins the placeholders of several objects into a longer one.
        let is_placeholder = || self.bytes[entry.range()].iter().all(|byte| *byte == 0);
        self.packing == Packing::Sections && entry.id.is_host() && is_placeholder()
    }

    /// The payload of an entry in a part that is not compressed.
    pub fn plan(&self, entry: &Entry) -> Result<Plan<'_>> {
        match self.is_host_object(entry) {
            true => Ok(Object::parse(&self.bytes)?.retain_entries(|_| false)?),
            false => Ok(Plan::of(&self.bytes[entry.range()])),
        }
    }

    /// Warns unless `repeats`, which are entries for one target, all have the same contents.
    pub fn check_repeats(&self, mut repeats: Vec<&Entry>, name: &str, job: &Job) -> Result<()> {
        repeats.sort_by_key(|entry| (entry.offset, entry.size));
        repeats.dedup_by_key(|entry| entry.range());
        let [first, _, ..] = repeats[..] else {
            return Ok(());
        };
        if repeats.iter().any(|entry| entry.size != first.size) || !self.are_equal(&repeats, job)? {
            let id = &first.id;
            crate::message::warning(format_args!(
                "{name} holds duplicate entries for '{id}' that differ; using the first"
            ));
        }
        Ok(())
    }

    /// `entries` are in file order, so a compressed bundle is decoded only once.
    fn are_equal(&self, entries: &[&Entry], job: &Job) -> Result<bool> {
        let is_compressed = self.packing == Packing::Compressed;
        let mut stream = is_compressed
            .then(|| Stream::open(&self.bytes, job))
            .transpose()?;
        let mut load = |entry: &Entry| -> Result<Bytes> {
            let Some(Stream { decoder, .. }) = &mut stream else {
                return Ok(self.bytes.slice(entry.range()));
            };
            let mut spool = Spool::default();
            input::skip_to(decoder, entry.offset)?;
            spool.decode(decoder, entry.size)?;
            Ok(spool.finish()?)
        };
        let first = load(entries[0])?;
        for entry in &entries[1..] {
            if !input::same_bytes(&first, &load(entry)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
