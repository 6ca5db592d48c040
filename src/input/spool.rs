//! Bytes that have no file to be mapped from.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::atomic::Ordering;

use super::{Bytes, HELD};

/// Collects bytes in memory and, once there are many, in an unnamed temporary file.
#[derive(Default)]
pub struct Spool {
    memory: Vec<u8>,
    file: Option<File>,
    len: usize,
}

impl Spool {
    const MAX_MEMORY: usize = 16 << 20;
    /// Once earlier spools hold this much between them, a new one gets no memory.
    const MAX_HELD: usize = 256 << 20;

    pub fn drain(mut reader: impl Read) -> io::Result<Bytes> {
        let mut spool = Spool::default();
        io::copy(&mut reader, &mut spool)?;
        spool.finish()
    }

    /// How many bytes it holds.
    pub fn position(&self) -> usize {
        self.len
    }

    pub fn finish(self) -> io::Result<Bytes> {
        match self.file {
            Some(file) => Bytes::map(&file, "a temporary file".into()),
            None => Ok(self.memory.into()),
        }
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                crate::sys::signals::install();
                none.insert(tempfile::tempfile()?)
            }
        };
        file.write_all(&std::mem::take(&mut self.memory))?;
        file.write_all(bytes)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.len += bytes.len();
        let has_room =
            self.len <= Self::MAX_MEMORY && HELD.load(Ordering::Relaxed) < Self::MAX_HELD;
        if has_room && self.file.is_none() {
            self.memory.extend(bytes);
        } else if let Err(error) = self.spill(bytes) {
            let directory = std::env::temp_dir();
            let message = format!(
                "cannot use a temporary file in '{}': {error}",
                directory.display()
            );
            return Err(io::Error::other(message));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
