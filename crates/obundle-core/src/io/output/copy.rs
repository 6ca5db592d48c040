//! Writes ropes: payloads pass through a small buffer and are never held.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use offload_bundle::compressed::{self, Header};

use super::{Batch, MAX_OPEN, Mode, Output, Writing};
use crate::error::{Locate, Location, Result};
use crate::io::os::{self, write_all_at};
use crate::io::source::{CHUNK_LEN, Rope};

/// A build runs hundreds of bundlers at once, so anything smaller stays on one thread.
const WORTH_THREADS: u64 = 16 << 20;
/// Beyond this the page cache's locks are the limit.
const MAX_WRITERS: usize = 4;
const TASK_LEN: u64 = 4 << 20;
const SMALL_BUFFER: usize = 32 << 10;
const BLOCK_LEN: usize = 4096;

/// Passes the bytes in `range` to `write` with their offsets, except for whole chunks of padding.
fn copy(
    rope: &Rope,
    range: Range<u64>,
    buffer: &mut [u8],
    mut write: impl FnMut(&[u8], u64) -> Result<()>,
) -> Result<()> {
    let step = buffer.len();
    for position in range.clone().step_by(step.max(1)) {
        let len = (range.end - position).min(step as u64);
        if rope.zeros_at(position) < len || position + len == rope.len() {
            rope.fill(&mut buffer[..len as usize], position)?;
            write(&buffer[..len as usize], position)?;
        }
    }
    Ok(())
}

impl Batch {
    /// Writes each rope for its path, ranked as given.
    pub fn write_ropes(&mut self, ropes: &[(usize, &Path, Rope)], mode: Mode) -> Result<()> {
        for group in ropes.chunks(MAX_OPEN / 2) {
            let create = |(_, path, _): &(_, &Path, _)| Output::create(path, mode);
            let mut outputs = group.iter().map(create).collect::<Result<Vec<_>>>()?;
            write_all(outputs.iter_mut().zip(group.iter().map(|(.., rope)| rope)))?;
            for ((rank, ..), output) in group.iter().zip(outputs) {
                self.add(*rank, output)?;
            }
        }
        Ok(())
    }
}

impl Output {
    /// Writes all of the output. It fails if an input has changed meanwhile.
    pub fn write_rope(&mut self, rope: &Rope) -> Result<()> {
        write_all([(self, rope)])
    }

    /// Like [`write_rope`](Self::write_rope), with holes for blocks of zeros.
    pub(crate) fn write_sparse(&mut self, rope: &Rope) -> Result<()> {
        let Some(file) = self.staged_file() else {
            return self.write_rope(rope);
        };
        let write = |chunk: &[u8], position: u64| {
            let is_hole = |block: &[u8]| block == &[0; BLOCK_LEN][..block.len()];
            let holes: Vec<bool> = chunk.chunks(BLOCK_LEN).map(is_hole).collect();
            let mut at = 0;
            for run in holes.chunk_by(|a, b| a == b) {
                let end = chunk.len().min(at + run.len() * BLOCK_LEN);
                if !run[0] {
                    write_all_at(file, &chunk[at..end], position + at as u64)
                        .writing(&self.path)?;
                }
                at = end;
            }
            Ok(())
        };
        file.set_len(rope.len()).writing(&self.path)?;
        copy(rope, 0..rope.len(), &mut vec![0; CHUNK_LEN], write)?;
        rope.check_unchanged()
    }

    /// Writes `rope` as a compressed bundle.
    pub fn write_compressed(
        &mut self,
        rope: &Rope,
        mut options: compressed::Options,
    ) -> Result<Header> {
        // Even asking for the number of cores would show in the time of a tiny job.
        if rope.len() >= 1 << 20 {
            options.threads = os::cores();
        }
        let header = compressed::compress(rope.reader(), rope.len(), &options, &mut *self);
        rope.check_unchanged()?;
        match header {
            Err(offload_bundle::Error::Io(error)) => Err(error).writing(&self.path),
            header => header.at(&Location::of_path(&self.path)),
        }
    }
}

fn write_all<'a>(jobs: impl IntoIterator<Item = (&'a mut Output, &'a Rope)>) -> Result<()> {
    let mut files: Vec<(&Path, &File, &Rope)> = Vec::new();
    for (output, rope) in jobs {
        output.expect(rope.len());
        if output.staged_file().is_none() {
            io::copy(&mut rope.reader(), output).writing(&output.path)?;
            rope.check_unchanged()?;
        } else if let Some(file) = output.staged_file() {
            files.push((&output.path, file, rope));
        }
    }
    let lengths = || files.iter().map(|(.., rope)| rope.len());
    let longest = lengths().max().unwrap_or(0);
    // Neighbouring tasks go to different files, since writers of one file wait for each other.
    let tasks = (0..longest).step_by(TASK_LEN as usize).flat_map(|start| {
        let unfinished = files.iter().filter(move |(.., rope)| start < rope.len());
        unfinished.map(move |file| (file, start))
    });
    let tasks = Mutex::new(tasks);
    let work = || -> Result<()> {
        // For a small job, faulting in a whole chunk of buffer costs more than the extra calls.
        // Writes of a power of two let the page cache use its largest pages.
        let len = (longest / 16).clamp(SMALL_BUFFER as u64, CHUNK_LEN as u64);
        let mut buffer = vec![0; len.next_power_of_two() as usize];
        let next = || tasks.lock().ok()?.next();
        while let Some(((path, file, rope), start)) = next() {
            let write = |chunk: &[u8], position| write_all_at(file, chunk, position).writing(path);
            copy(
                rope,
                start..rope.len().min(start + TASK_LEN),
                &mut buffer,
                write,
            )?;
        }
        Ok(())
    };
    let writers = match lengths().sum::<u64>() < WORTH_THREADS {
        true => 1,
        false => os::cores().min(MAX_WRITERS),
    };
    thread::scope(|scope| {
        // A thread that cannot be started only makes the job slower.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..writers).filter_map(spawn).collect();
        let joined = |other: thread::ScopedJoinHandle<'_, _>| {
            (other.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        (others.into_iter()).fold(work(), |result, other| result.and(joined(other)))
    })?;
    files
        .iter()
        .try_for_each(|(.., rope)| rope.check_unchanged())
}
