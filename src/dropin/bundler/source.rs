//! A file that is being unbundled, as a flat list of entries.
//!
//! Unlike the inspector's walk, this sees only the layout that `-type` names: clang relies on an
//! ordinary object passing through as "no bundle", whatever device code is linked into it.

use std::fmt::Display;

use anyhow::{Result, anyhow, bail};
use obundle_core::format::skip_zeros;
use obundle_core::{Bytes, Resource};
use offload_bundle::compressed::Compressed;
use offload_bundle::host::Object;
use offload_bundle::{Entry, Error, Format, binary, text};

use super::job::{Job, Layout};
use super::part::{Packing, Part};
use super::verbose;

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
        let source = Source {
            parts: Vec::new(),
            whole: bytes.clone(),
        };
        let mut parser = Parser {
            job,
            layout,
            source,
            entries: 0,
        };
        parser.file(bytes, 0)?;
        Ok(parser.source)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| &part.entries)
    }

    /// The whole file, decompressed if it is one compressed bundle.
    pub fn whole(&self, job: &Job) -> Result<Bytes> {
        match &self.parts[..] {
            [part] if part.packing == Packing::Compressed => {
                Ok(job.stream(&part.bytes)?.expand()?)
            }
            _ => Ok(self.whole.clone()),
        }
    }
}

/// A small stream can expand to any number of bundles, so the limits apply to them all together.
struct Parser<'a> {
    job: &'a Job,
    layout: Layout,
    source: Source,
    entries: u64,
}

impl Parser<'_> {
    fn file(&mut self, bytes: Bytes, depth: usize) -> Result<()> {
        self.job.budget.check_depth(depth)?;
        let (packing, entries) = match (Format::detect(&bytes), self.layout) {
            (Some(Format::Compressed), _)
            | (Some(Format::Binary), Layout::Binary | Layout::Object) => {
                return self.concatenated(&bytes, depth);
            }
            (_, Layout::Text(leader)) => {
                let bundle = text::parse(&bytes, leader, &self.job.budget.container_limits())?;
                (Packing::Plain, bundle.into_entries())
            }
            (Some(Format::Object), Layout::Object) => {
                (Packing::Sections, Object::parse(&bytes)?.entries()?)
            }
            _ => (Packing::Plain, Vec::new()),
        };
        self.add(bytes, packing, entries)
    }

    fn concatenated(&mut self, file: &Bytes, depth: usize) -> Result<()> {
        let mut at = 0;
        while let Some(start) = skip_zeros(file, at..file.len()) {
            at = start;
            let rest = file.slice(at..file.len());
            let size = match Format::detect(&rest) {
                Some(Format::Compressed) => self.compressed(&rest, depth),
                Some(Format::Binary) => self.plain(&rest),
                _ => bail!(
                    "damaged at offset {at}: the bytes after a bundle's end are not another bundle"
                ),
            };
            at += size.map_err(|error| match at {
                0 => error,
                _ => error.context(format!("the bundle at offset {at}")),
            })?;
        }
        Ok(())
    }

    /// Returns the bundle's length.
    fn plain(&mut self, rest: &Bytes) -> Result<usize> {
        let bundle = binary::parse(rest, &self.job.budget.container_limits())?;
        let size = bundle.size() as usize;
        self.add(rest.slice(0..size), Packing::Plain, bundle.into_entries())?;
        Ok(size)
    }

    /// Returns the bundle's length.
    fn compressed(&mut self, rest: &Bytes, depth: usize) -> Result<usize> {
        let budget = &self.job.budget;
        let compressed = Compressed::parse(rest, &budget.container_limits());
        // LLVM's words for a version or a method that it does not know.
        let compressed = compressed.map_err(|error| match error {
            Error::Unsupported(problem) => Error::Decompress(problem),
            error => error,
        })?;
        let size = compressed.header().total_size as usize;
        let bytes = rest.slice(0..size);
        budget.add(Resource::Expansion, compressed.header().plain_size)?;
        if self.job.verbose {
            verbose::decompressed(&compressed)?;
        }
        let table = match self.layout {
            Layout::Text(_) => None,
            Layout::Binary | Layout::Object => compressed.table(&budget.container_limits())?,
        };
        if let Some(table) = table {
            self.add(bytes, Packing::Compressed, table.into_entries())?;
        } else {
            budget.add(Resource::Spooled, compressed.header().plain_size)?;
            let plain = self.job.stream(&bytes)?.expand()?;
            if self.source.parts.is_empty() {
                self.source.whole = plain.clone();
            }
            self.file(plain, depth + 1)?;
        }
        Ok(size)
    }

    fn add(&mut self, bytes: Bytes, packing: Packing, entries: Vec<Entry>) -> Result<()> {
        let budget = &self.job.budget;
        self.entries += entries.len().max(1) as u64;
        budget.container_limits().check_entries(self.entries)?;
        budget.add_entries(entries.iter().map(|entry| entry.id.as_str().len()))?;
        let ends = entries.iter().map(|entry| entry.offset + entry.size);
        let extent = ends.max().unwrap_or(0);
        let sizes = entries.iter().map(|entry| entry.size);
        budget.add_payloads::<anyhow::Error>(sizes, extent, extent)?;
        self.source.parts.push(Part {
            bytes,
            packing,
            entries,
        });
        Ok(())
    }
}
