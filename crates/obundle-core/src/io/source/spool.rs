//! Bytes that have no file to be mapped from.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};

use super::bytes::{Bytes, CHUNK_LEN};

const MAX_IN_MEMORY: usize = 16 << 20;
/// Once earlier bytes take this much memory between them, only small spools get any.
const MAX_ALL_IN_MEMORY: usize = 256 << 20;
const SMALL: usize = 64 << 10;

/// Collects bytes in memory and, once there are many, in an unnamed temporary file.
#[derive(Debug, Default)]
pub struct Spool {
    memory: Vec<u8>,
    file: Option<File>,
    len: usize,
    expected_len: usize,
}

fn fits_memory(len: usize) -> bool {
    len <= SMALL || len <= MAX_IN_MEMORY && Bytes::total_on_heap() < MAX_ALL_IN_MEMORY
}

impl Spool {
    /// A spool that makes room for `len` bytes at once.
    pub(crate) fn expecting(len: u64) -> Spool {
        let expected_len = usize::try_from(len).unwrap_or(usize::MAX);
        Spool {
            memory: Vec::with_capacity(if fits_memory(expected_len) {
                expected_len
            } else {
                0
            }),
            expected_len,
            ..Spool::default()
        }
    }

    /// Collects all of `reader`.
    pub fn drain(mut reader: impl Read) -> io::Result<Bytes> {
        let mut spool = Spool::default();
        // Most inputs are small, and a large buffer would cost them more than it saves.
        if io::copy(&mut reader.by_ref().take(SMALL as u64), &mut spool)? == SMALL as u64 {
            io::copy(&mut BufReader::with_capacity(CHUNK_LEN, reader), &mut spool)?;
        }
        spool.finish()
    }

    /// Moves `bytes` to a temporary file if they are too many to keep in memory.
    pub(crate) fn keep(mut bytes: Vec<u8>) -> io::Result<Bytes> {
        if !fits_memory(bytes.len()) {
            let mut spool = Spool::default();
            return spool.write_all(&bytes).and_then(|()| spool.finish());
        }
        bytes.shrink_to_fit();
        Ok(bytes.into())
    }

    /// How many bytes it holds.
    pub fn position(&self) -> usize {
        self.len
    }

    /// The bytes that were written.
    pub fn finish(self) -> io::Result<Bytes> {
        match self.file {
            Some(file) => Bytes::map(&file, None),
            None => Ok(self.memory.into()),
        }
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&std::mem::take(&mut self.memory))?;
        file.write_all(bytes)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.len += bytes.len();
        let has_room =
            self.len <= self.memory.capacity() || fits_memory(self.len.max(self.expected_len));
        if has_room && self.file.is_none() {
            self.memory.extend(bytes);
        } else if let Err(error) = self.spill(bytes) {
            let directory = std::env::temp_dir();
            let directory = directory.display();
            let message = format!("cannot use a temporary file in '{directory}': {error}");
            return Err(io::Error::other(message));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
