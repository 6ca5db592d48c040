//! Streams entries out of a compressed bundle, in one pass and without holding any of them.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use anyhow::{Result, anyhow};
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::io::source::{CHUNK_LEN, Spool, Stream};
use offload_bundle::Entry;

use super::source::locate;

/// From this much output on, writing gets a thread of its own.
const WORTH_A_THREAD: u64 = 16 << 20;
/// An entry with more outputs than this is spooled, so that they need not all be open at once.
const MAX_OPEN: usize = 64;

pub struct Wanted<'a> {
    pub entry: &'a Entry,
    pub path: &'a Path,
    pub rank: usize,
}

pub fn extract(
    stream: Stream<'_>,
    mut wanted: Vec<Wanted<'_>>,
    batch: &mut Batch,
    name: &str,
) -> Result<()> {
    wanted.sort_by_key(|wanted| (wanted.entry.offset, wanted.entry.size));
    // Several requests may be served by one entry.
    let groups: Vec<_> = wanted
        .chunk_by(|a, b| a.entry.range() == b.entry.range())
        .collect();
    let entries = || groups.iter().map(|group| group[0].entry);
    let mut chunks = Chunks {
        stream,
        entries: entries(),
        left: 0..0,
        name,
    };
    if entries().map(|entry| entry.size).sum::<u64>() < WORTH_A_THREAD
        || obundle_core::io::os::cores() == 1
    {
        write(&groups, batch, |buffer| {
            chunks
                .next(buffer)?
                .ok_or_else(|| anyhow!("no chunk is left"))
        })?;
        return chunks.close();
    }
    thread::scope(|scope| {
        let (send_full, full) = mpsc::sync_channel(8);
        let (send_spent, spent) = mpsc::channel();
        let groups = &groups;
        let writer = thread::Builder::new().spawn_scoped(scope, move || {
            write(groups, batch, |buffer| {
                let _ = send_spent.send(buffer);
                Ok(full.recv()?)
            })
        })?;
        while let Some(chunk) = chunks.next(spent.try_recv().unwrap_or_default())? {
            if send_full.send(chunk).is_err() {
                break;
            }
        }
        writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        chunks.close()
    })
}

/// Cuts the payloads of `entries` into chunks. No chunk spans two entries.
struct Chunks<'a, I> {
    stream: Stream<'a>,
    entries: I,
    /// The rest of the current entry.
    left: Range<u64>,
    name: &'a str,
}

impl<'a, I: Iterator<Item = &'a Entry>> Chunks<'a, I> {
    fn next(&mut self, mut buffer: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if self.left.is_empty() {
            let Some(entry) = self.entries.find(|entry| entry.size > 0) else {
                return Ok(None);
            };
            self.left = entry.offset..entry.offset + entry.size;
        }
        let Range { start, end } = self.left;
        buffer.resize((end - start).min(2 * CHUNK_LEN as u64) as usize, 0);
        self.left.start += buffer.len() as u64;
        self.stream
            .read_at(start, &mut buffer)
            .map_err(|error| locate(error.into(), self.name))?;
        Ok(Some(buffer))
    }

    fn close(self) -> Result<()> {
        self.stream
            .close()
            .map_err(|error| locate(error.into(), self.name))
    }
}

/// `next_chunk` trades a spent buffer for a full one.
fn write(
    groups: &[&[Wanted<'_>]],
    batch: &mut Batch,
    mut next_chunk: impl FnMut(Vec<u8>) -> Result<Vec<u8>>,
) -> Result<()> {
    let mut chunk = Vec::new();
    for group in groups {
        let mut left = group[0].entry.size;
        if group.len() > MAX_OPEN {
            let mut spool = Spool::default();
            while left > 0 {
                chunk = next_chunk(chunk)?;
                spool.write_all(&chunk)?;
                left -= chunk.len() as u64;
            }
            let payload = spool.finish()?;
            let ropes = group
                .iter()
                .map(|wanted| (wanted.rank, wanted.path, payload.clone().into()));
            batch.write_ropes(&ropes.collect::<Vec<_>>(), Mode::Usual)?;
            continue;
        }
        let create = |wanted: &Wanted<'_>| Output::create(wanted.path, Mode::Usual);
        let mut outputs = group.iter().map(create).collect::<Result<Vec<_>, _>>()?;
        // The size is only a claim so far, so no more than a real entry's worth is reserved.
        outputs
            .iter()
            .for_each(|output| output.expect(left.min(1 << 30)));
        while left > 0 {
            chunk = next_chunk(chunk)?;
            outputs
                .iter_mut()
                .try_for_each(|output| output.put(&chunk))?;
            left -= chunk.len() as u64;
        }
        for (wanted, output) in group.iter().zip(outputs) {
            batch.add(wanted.rank, output)?;
        }
    }
    Ok(())
}
