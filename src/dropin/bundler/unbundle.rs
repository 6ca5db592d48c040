//! Unbundling and listing of anything but an archive.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::io::{self, Write};

use anyhow::{Context, Result};
use obundle_core::io::output::{Batch, Mode};
use obundle_core::wording::listed;
use obundle_core::{Bytes, Rope};
use offload_bundle::host::Object;
use offload_bundle::{Entry, EntryId, Format};

use super::extract::{Wanted, extract};
use super::job::{Job, Layout};
use super::part::{Packing, Part};
use super::source::{Source, locate};
use crate::process::message::quoted;
use crate::process::printable::Printable;

/// Requests that nothing in the file serves.
#[derive(Debug)]
pub struct Missing {
    requests: BTreeSet<String>,
    /// What the file holds instead.
    pub note: String,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requests: Vec<_> = self.requests.iter().collect();
        write!(f, "Can't find bundles for {}", listed(&requests))
    }
}

impl std::error::Error for Missing {}

fn open(job: &Job) -> Result<(Bytes, Source)> {
    let name = quoted(&job.inputs[0]);
    let bytes = Bytes::open(&job.inputs[0]).context(name.clone())?;
    let read =
        |layout| Source::read(bytes.clone(), layout, job).map_err(|error| locate(error, &name));
    // LLVM reports bad compressed data before an unknown type.
    if job.layout().is_err() && Format::detect(&bytes) == Some(Format::Compressed) {
        read(Layout::Binary)?;
    }
    let source = read(job.layout()?)?;
    Ok((bytes, source))
}

pub fn list(job: &Job) -> Result<()> {
    let (bytes, source) = open(job)?;
    let name = quoted(&job.inputs[0]);
    let is_checked = |part: &&Part| job.check_hash && part.packing == Packing::Compressed;
    for part in source.parts.iter().filter(is_checked) {
        job.stream(&part.bytes)
            .and_then(|stream| Ok(stream.close()?))
            .map_err(|error| locate(error, &name))?;
    }
    bytes.check_unchanged()?;
    let lines: String = source
        .entries()
        .map(|entry| format!("{}\n", Printable(&entry.id)))
        .collect();
    Ok(io::stdout().write_all(lines.as_bytes())?)
}

pub fn run(job: &Job) -> Result<Batch> {
    let (bytes, source) = open(job)?;
    let name = quoted(&job.inputs[0]);
    let chosen = choose(&source, job, &name)?;
    let choices = job.targets.iter().zip(&chosen);
    let unserved = choices.filter(|(_, choice)| choice.is_none());
    let requests: BTreeSet<_> = unserved.map(|(id, _)| id.spelled(job.dialect)).collect();
    if !requests.is_empty() && !job.allow_missing {
        let note = contents_note(&bytes, &source, job, &name);
        return Err(Missing { requests, note }.into());
    }

    // This is how an object without device code passes through a link.
    let passes_through =
        chosen.iter().all(Option::is_none) && job.targets.iter().any(EntryId::is_host);
    let whole = passes_through
        .then(|| source.whole(job))
        .transpose()
        .map_err(|error| locate(error, &name))?;
    let mut payloads = Vec::new();
    let mut streamed: Vec<Vec<Wanted<'_>>> = source.parts.iter().map(|_| Vec::new()).collect();
    for (rank, (request, path)) in job.targets.iter().zip(&job.outputs).enumerate() {
        let payload = match (chosen[rank], &whole) {
            (Some((part, entry)), _) if source.parts[part].packing == Packing::Compressed => {
                streamed[part].push(Wanted { entry, path, rank });
                continue;
            }
            (Some((part, entry)), _) => source.parts[part].payload(entry).context(name.clone())?,
            (None, Some(whole)) if request.is_host() => whole.clone().into(),
            (None, _) => Rope::default(),
        };
        payloads.push((rank, path.as_path(), payload));
    }

    let mut batch = Batch::default();
    for (part, wanted) in source.parts.iter().zip(streamed) {
        // A target may be missing only because the table is damaged, so that calls for a check too.
        if part.packing == Packing::Compressed && !(wanted.is_empty() && requests.is_empty()) {
            extract(job.stream(&part.bytes)?, wanted, &mut batch, &name)?;
        }
    }
    batch.write_ropes(&payloads, Mode::Usual)?;
    bytes.check_unchanged()?;
    Ok(batch)
}

/// For each request the first bundle that serves it, and there the most specific entry.
fn choose<'a>(
    source: &'a Source,
    job: &Job,
    name: &str,
) -> Result<Vec<Option<(usize, &'a Entry)>>> {
    let mut by_processor: HashMap<&str, Vec<(usize, &Entry)>> = HashMap::new();
    for (index, part) in source.parts.iter().enumerate() {
        for entry in &part.entries {
            let of_processor = by_processor.entry(entry.id.processor());
            of_processor.or_default().push((index, entry));
        }
    }
    let mut checked = HashSet::new();
    let choose_one = |request: &EntryId| {
        let candidates = by_processor.get(request.processor()).into_iter().flatten();
        let serving = candidates.filter(|(_, entry)| job.serves(&entry.id, request));
        let best = serving
            .clone()
            .copied()
            .min_by_key(|(part, Entry { id, .. })| {
                (
                    *part,
                    Reverse(id.features().count()),
                    id.kind() != request.kind(),
                )
            });
        if let Some((part, chosen)) = best
            && checked.insert(std::ptr::from_ref(chosen))
        {
            let identity = chosen.id.identity();
            let repeats = serving
                .filter(|other| other.0 == part && other.1.id.identity() == identity)
                .map(|other| other.1);
            (source.parts[part].check_repeats(repeats.collect(), name, job))
                .map_err(|error| locate(error, name))?;
        }
        Ok(best)
    };
    job.targets.iter().map(choose_one).collect()
}

fn contents_note(bytes: &Bytes, source: &Source, job: &Job, name: &str) -> String {
    let ids = |source: &Source| {
        let ids: BTreeSet<&str> = source.entries().map(|entry| entry.id.as_str()).collect();
        (!ids.is_empty()).then(|| listed(&ids.into_iter().collect::<Vec<_>>()))
    };
    let linked_ids = || {
        let object = Object::parse(bytes).ok()?;
        let mut sections = object
            .sections()
            .iter()
            .filter(|section| section.holds_containers());
        sections.find_map(|section| {
            ids(&Source::read(bytes.slice(section.range.clone()?), Layout::Binary, job).ok()?)
        })
    };
    if let Some(ids) = ids(source) {
        format!("{name} holds {ids}")
    } else if let Some(ids) = linked_ids() {
        format!(
            "{name} is no bundle, but has {ids} linked into it; `obundle unbundle` extracts those"
        )
    } else {
        format!("{name} is no bundle of this -type")
    }
}
