//! Carries out plans: payloads pass through a small buffer and are never held.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};
use offload_bundle::compressed::{self, Header};
use offload_bundle::{Plan, Segment};

use super::{Batch, MAX_OPEN, Mode, Output};
use crate::input::CHUNK_LEN;
use crate::message::quoted;
use crate::sys::{self, file::write_all_at, mapping};

/// A build runs hundreds of bundlers at once, so anything smaller stays on one thread.
const WORTH_THREADS: u64 = 16 << 20;
/// Beyond this the page cache's locks are the limit.
const MAX_WRITERS: usize = 4;
const TASK_LEN: u64 = 4 << 20;
const SMALL_BUFFER: usize = 32 << 10;
const BLOCK_LEN: usize = 4096;

/// Reads the file that a plan describes.
pub struct PlanReader<'a> {
    segments: &'a [Segment<'a>],
    /// Where each segment ends in the file.
    ends: Vec<u64>,
    position: u64,
}

impl<'a> PlanReader<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let running_total = |end: &mut u64, segment: &Segment<'_>| {
            *end += segment.size();
            Some(*end)
        };
        let ends = plan.segments().iter().scan(0, running_total).collect();
        PlanReader {
            segments: plan.segments(),
            ends,
            position: 0,
        }
    }

    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn fill(&self, mut buffer: &mut [u8], mut position: u64) -> io::Result<()> {
        let mut index = self.ends.partition_point(|end| *end <= position);
        while !buffer.is_empty() {
            let left = self.ends[index] - position;
            let (part, rest) = buffer.split_at_mut(left.min(buffer.len() as u64) as usize);
            match &self.segments[index] {
                Segment::Bytes(bytes) => {
                    mapping::copy(&bytes[bytes.len() - left as usize..][..part.len()], part)?;
                }
                Segment::Zeros(_) => part.fill(0),
            }
            (position, index) = (position + part.len() as u64, index + 1);
            buffer = rest;
        }
        Ok(())
    }

    /// The number of zeros at `position` that are known without reading anything.
    fn zeros_at(&self, position: u64) -> u64 {
        let index = self.ends.partition_point(|end| *end <= position);
        match self.segments.get(index) {
            Some(Segment::Zeros(_)) => self.ends[index] - position,
            _ => 0,
        }
    }

    /// Passes the bytes in `range` to `write` with their offsets, except for whole chunks of padding.
    fn copy(
        &self,
        range: Range<u64>,
        buffer: &mut [u8],
        mut write: impl FnMut(&[u8], u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let step = buffer.len();
        for position in range.clone().step_by(step.max(1)) {
            let len = (range.end - position).min(step as u64);
            if self.zeros_at(position) < len || position + len == self.len() {
                self.fill(&mut buffer[..len as usize], position)?;
                write(&buffer[..len as usize], position)?;
            }
        }
        Ok(())
    }
}

impl Read for PlanReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.len() - self.position).min(buffer.len() as u64) as usize;
        self.fill(&mut buffer[..len], self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Batch {
    /// Writes each plan for its path, ranked as given.
    pub fn write_plans(&mut self, plans: &[(usize, &Path, Plan<'_>)], mode: Mode) -> Result<()> {
        for group in plans.chunks(MAX_OPEN / 2) {
            let create = |(_, path, _): &(_, &Path, _)| Output::create(path, mode);
            let mut outputs = group.iter().map(create).collect::<Result<Vec<_>>>()?;
            write_all(
                outputs
                    .iter_mut()
                    .zip(group.iter().map(|(_, _, plan)| plan)),
            )?;
            for ((rank, ..), output) in group.iter().zip(outputs) {
                self.add(*rank, output)?;
            }
        }
        Ok(())
    }
}

impl Output {
    pub fn write_plan(&mut self, plan: &Plan<'_>) -> Result<()> {
        write_all([(self, plan)])
    }

    /// Writes `plan` with holes for its blocks of zeros.
    pub fn write_sparse(&mut self, plan: &Plan<'_>) -> Result<()> {
        let Some(file) = self.staged_file() else {
            return self.write_plan(plan);
        };
        let write = |chunk: &[u8], position: u64| {
            let is_hole = |block: &[u8]| block == &[0; BLOCK_LEN][..block.len()];
            let holes: Vec<bool> = chunk.chunks(BLOCK_LEN).map(is_hole).collect();
            let mut at = 0;
            for run in holes.chunk_by(|a, b| a == b) {
                let end = chunk.len().min(at + run.len() * BLOCK_LEN);
                if !run[0] {
                    write_all_at(file, &chunk[at..end], position + at as u64)?;
                }
                at = end;
            }
            Ok(())
        };
        (file.set_len(plan.len()))
            .and_then(|()| {
                PlanReader::new(plan).copy(0..plan.len(), &mut vec![0; CHUNK_LEN], write)
            })
            .with_context(|| quoted(&self.path))
    }
}

fn write_all<'a>(jobs: impl IntoIterator<Item = (&'a mut Output, &'a Plan<'a>)>) -> Result<()> {
    let mut files: Vec<(&Path, &File, PlanReader<'_>)> = Vec::new();
    for (output, plan) in jobs {
        let mut reader = PlanReader::new(plan);
        output.expect(plan.len());
        if output.staged_file().is_none() {
            io::copy(&mut reader, output).with_context(|| quoted(&output.path))?;
        } else if let Some(file) = output.staged_file() {
            files.push((&output.path, file, reader));
        }
    }
    let lengths = || files.iter().map(|(.., reader)| reader.len());
    let longest = lengths().max().unwrap_or(0);
    // Neighbouring tasks go to different files, since writers of one file wait for each other.
    let tasks = (0..longest).step_by(TASK_LEN as usize).flat_map(|start| {
        files
            .iter()
            .filter(move |(.., reader)| start < reader.len())
            .map(move |file| (file, start))
    });
    let tasks = Mutex::new(tasks);
    let work = || -> Result<()> {
        // For a small job, faulting in a whole chunk of buffer costs more than the extra calls.
        let mut buffer = vec![0; (longest as usize / 8).clamp(SMALL_BUFFER, CHUNK_LEN)];
        let next = || tasks.lock().ok()?.next();
        while let Some(((path, file, reader), start)) = next() {
            let range = start..reader.len().min(start + TASK_LEN);
            let write = |chunk: &[u8], position| write_all_at(file, chunk, position);
            reader
                .copy(range, &mut buffer, write)
                .with_context(|| quoted(path))?;
        }
        Ok(())
    };
    let writers = if lengths().sum::<u64>() < WORTH_THREADS {
        1
    } else {
        sys::cores().min(MAX_WRITERS)
    };
    thread::scope(|scope| {
        // A thread that cannot be started only makes the job slower.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..writers).filter_map(spawn).collect();
        let joined = |helper: thread::ScopedJoinHandle<'_, _>| {
            helper
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        helpers
            .into_iter()
            .fold(work(), |result, helper| result.and(joined(helper)))
    })
}

/// Writes `plan` as a compressed bundle.
pub fn write_compressed(
    path: &Path,
    plan: &Plan<'_>,
    mut options: compressed::Options,
) -> Result<(Output, Header)> {
    // Even asking for the number of cores would show in the time of a tiny job.
    if plan.len() >= 1 << 20 {
        options.threads = sys::cores();
    }
    let mut output = Output::create(path, Mode::Usual)?;
    let header = compressed::compress(PlanReader::new(plan), plan.len(), &options, &mut output);
    Ok((output, header.with_context(|| quoted(path))?))
}
