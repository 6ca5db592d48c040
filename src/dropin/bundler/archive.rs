//! `-unbundle -type=a`: from an archive of fat objects, one archive per target.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use obundle_core::io::os::path_from_bytes;
use obundle_core::io::output::{Batch, Mode};
use obundle_core::io::source::{Spool, open_member};
use obundle_core::{Bytes, Rope};
use offload_bundle::archive::{self, NewMember};
use offload_bundle::host::Object;
use offload_bundle::{Entry, Format, find_conflict};

use super::job::{Job, Layout};
use super::part::{Packing, Part};
use super::source::{Source, locate};
use crate::process::message::quoted;

enum Payload<'a> {
    /// A part of the archive itself, indexed while its pages are still mapped.
    Indexed(NewMember<'a>),
    Stored(Bytes),
    /// The place in the spool of what had to be decompressed.
    Spooled(Range<usize>),
    /// A fat object, which is to lose its entries.
    Host(Bytes),
}

/// An entry, and the indices of the targets that it serves.
struct Found<'a> {
    name: Vec<u8>,
    payload: Payload<'a>,
    targets: Vec<usize>,
}

struct Search<'a> {
    job: &'a Job,
    by_processor: HashMap<&'a str, Vec<usize>>,
    archive: &'a Bytes,
    found: Vec<Found<'a>>,
    spool: Spool,
}

pub fn run(job: &Job) -> Result<Batch> {
    let path = &job.inputs[0];
    let bytes = Bytes::open(path).with_context(|| quoted(path))?;
    ensure!(
        Format::detect(&bytes) == Some(Format::Archive),
        "file too small to be an archive, or not one at all: {}",
        quoted(path)
    );
    let mut search = Search {
        job,
        by_processor: HashMap::new(),
        archive: &bytes,
        found: Vec::new(),
        spool: Spool::default(),
    };
    for (index, target) in job.targets.iter().enumerate() {
        let of_processor = search.by_processor.entry(target.processor());
        of_processor.or_default().push(index);
    }
    for member in archive::members(&bytes).with_context(|| quoted(path))? {
        let member = member.with_context(|| quoted(path))?;
        let own_name = String::from_utf8_lossy(member.name);
        let name = format!("'{}({own_name})'", path.display());
        let contents = match &member.range {
            Some(range) => bytes.slice(range.clone()),
            None => open_member(path, member.name).context(name.clone())?,
        };
        let source = Source::read(contents.clone(), Layout::Object, job)
            .map_err(|error| locate(error, &name))?;
        if job.check_archive {
            check_conflicts(&source, member.name, path)?;
        }
        for part in &source.parts {
            search
                .add(part, member.name, &name)
                .map_err(|error| locate(error, &name))?;
        }
        contents.release();
    }

    let spooled = search.spool.finish()?;
    let mut inputs = vec![bytes.clone()];
    let mut archives: Vec<Vec<NewMember<'_>>> = vec![Vec::new(); job.targets.len()];
    for found in &search.found {
        let name = found.name.as_slice();
        let (member, read) = match &found.payload {
            Payload::Indexed(member) => (member.clone(), None),
            Payload::Stored(bytes) => (NewMember::new(name, bytes), Some(bytes.clone())),
            Payload::Spooled(range) => (
                NewMember::new(name, &spooled[range.clone()]),
                Some(spooled.slice(range.clone())),
            ),
            Payload::Host(object) => {
                let plan = Object::parse(object).and_then(|it| it.retain_entries(|_| false));
                let member =
                    NewMember::rewritten(name, plan.with_context(|| quoted(path))?, object);
                (member, Some(object.clone()))
            }
        };
        if let Some(bytes) = read {
            bytes.release();
            inputs.push(bytes);
        }
        for target in &found.targets {
            archives[*target].push(member.clone());
        }
    }

    let mut ropes = Vec::new();
    for (rank, members) in archives.into_iter().enumerate() {
        ensure!(
            job.allow_missing || !members.is_empty(),
            "no compatible code object found for the target '{}' in heterogeneous archive library: {}",
            job.targets[rank].spelled(job.dialect),
            path.display()
        );
        let output = job.outputs[rank].as_path();
        let plan = archive::write(members).with_context(|| quoted(output))?;
        ropes.push((rank, output, Rope::from_plan(&plan, &inputs)));
    }
    let mut batch = Batch::default();
    // LLVM makes archives afresh, so they do not inherit an old file's mode.
    batch.write_ropes(&ropes, Mode::Exactly(0o666))?;
    bytes.check_unchanged()?;
    Ok(batch)
}

fn check_conflicts(source: &Source, member: &[u8], path: &Path) -> Result<()> {
    if let Some((first, other)) = find_conflict(source.entries().map(|entry| &entry.id)) {
        let (member, path) = (String::from_utf8_lossy(member), path.display());
        bail!("conflicting TargetIDs [{first}, {other}] found in {member} of {path}");
    }
    Ok(())
}

impl Search<'_> {
    fn add(&mut self, part: &Part, member: &[u8], name: &str) -> Result<()> {
        let mut matches: Vec<(&Entry, Vec<usize>)> = Vec::new();
        let mut repeats: BTreeMap<String, Vec<&Entry>> = BTreeMap::new();
        for entry in &part.entries {
            let Some(candidates) = self.by_processor.get(entry.id.processor()) else {
                continue;
            };
            let serves = |target: &usize| self.job.serves(&entry.id, &self.job.targets[*target]);
            let targets: Vec<usize> = candidates.iter().copied().filter(serves).collect();
            if targets.is_empty() {
                continue;
            }
            let same_target = repeats.entry(entry.id.identity()).or_default();
            if same_target.is_empty() {
                matches.push((entry, targets));
            }
            same_target.push(entry);
        }
        for same_target in repeats.into_values() {
            part.check_repeats(same_target, name, self.job)?;
        }

        let mut spooled = BTreeMap::new();
        if part.packing == Packing::Compressed {
            let mut stream = self.job.stream(&part.bytes)?;
            for (entry, _) in &matches {
                spooled.insert((entry.offset, entry.size), 0..0);
            }
            for ((offset, size), place) in &mut spooled {
                *place = stream.append_to(&mut self.spool, *offset, *size)?;
            }
            stream.close()?;
        }
        for (entry, targets) in matches {
            let name = output_name(member, entry);
            let payload = match spooled.get(&(entry.offset, entry.size)) {
                Some(place) => Payload::Spooled(place.clone()),
                None if part.is_host_object(entry) => Payload::Host(part.bytes.clone()),
                None => match self.archive.range_of(&part.bytes) {
                    Some(range) => Payload::Indexed(NewMember::new(
                        &name[..],
                        &self.archive[range][entry.range()],
                    )),
                    None => Payload::Stored(part.bytes.slice(entry.range())),
                },
            };
            self.found.push(Found {
                name,
                payload,
                targets,
            });
        }
        Ok(())
    }
}

/// LLVM's name for an extracted member, which has the stem in it twice.
fn output_name(member: &[u8], entry: &Entry) -> Vec<u8> {
    let path = path_from_bytes(member);
    let file = path.file_name().unwrap_or_default().as_encoded_bytes();
    let (stem, own_extension) = file.split_at(memchr::memrchr(b'.', file).unwrap_or(file.len()));
    let extension: &[u8] = match entry.id.processor() {
        processor if processor.contains("gfx") => b".bc",
        processor if processor.contains("sm_") => b".cubin",
        _ => own_extension,
    };
    let name = [stem, b"-", entry.id.as_str().as_bytes(), stem, extension].concat();
    // A slash in an ID would let `ar x` write outside its directory.
    let is_unsafe = |byte: u8| b":/\\\n".contains(&byte);
    let safe = |byte: u8| if is_unsafe(byte) { b'_' } else { byte };
    name.into_iter().map(safe).collect()
}
