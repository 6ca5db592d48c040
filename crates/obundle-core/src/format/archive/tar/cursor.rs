//! A place in a decoded stream, which only moves forward.

use std::io::{self, Read, Write};
use std::ops::Range;

use sha2::{Digest, Sha256};

use crate::error::Cause;
use crate::format::archive::codec::{Codec, damaged, decode};
use crate::io::source::{Bytes, CHUNK_LEN, Spool};

pub struct Cursor {
    stored: Bytes,
    /// `None` if the bytes can be taken where they lie.
    decoder: Option<Box<dyn Read + Send>>,
    position: u64,
    hasher: Option<Sha256>,
    buffer: Vec<u8>,
}

impl Cursor {
    pub fn new(stored: &Bytes, hashes: bool) -> io::Result<Cursor> {
        let reads_all = hashes || Codec::detect(stored).is_some();
        Ok(Cursor {
            stored: stored.clone(),
            decoder: reads_all.then(|| decode(stored)).transpose()?,
            position: 0,
            hasher: hashes.then(Sha256::new),
            buffer: Vec::new(),
        })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn digest(self) -> Option<String> {
        Some(format!("sha256:{:x}", self.hasher?.finalize()))
    }

    /// Gives `take` all up to `end`, or up to the end of the stream.
    pub fn copy_until(
        &mut self,
        end: u64,
        mut take: impl FnMut(&[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let mut buffer = std::mem::take(&mut self.buffer);
        while let len @ 1.. = end.saturating_sub(self.position).min(CHUNK_LEN as u64) as usize {
            buffer.resize(buffer.len().max(len), 0);
            match self.read(&mut buffer[..len]).map_err(damaged)? {
                0 => break,
                count => take(&buffer[..count])?,
            }
        }
        self.buffer = buffer;
        Ok(())
    }

    pub fn skip_to(&mut self, position: u64) -> Result<(), Cause> {
        if self.decoder.is_none() {
            self.position = position.min(self.stored.len() as u64);
        }
        self.copy_until(position, |_| Ok(()))
    }

    pub fn take_range(&mut self, range: Range<u64>) -> Result<Bytes, Cause> {
        self.skip_to(range.start)?;
        let mut spool = None;
        if self.decoder.is_some() {
            let spool = spool.insert(Spool::expecting(range.end - range.start));
            self.copy_until(range.end, |bytes| Ok(spool.write_all(bytes)?))?;
        }
        self.skip_to(range.end)?;
        if self.position != range.end {
            return Err(damaged("it ends within a member"));
        }
        Ok(match spool {
            Some(spool) => spool.finish()?,
            None => self.stored.slice(range.start as usize..range.end as usize),
        })
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.decoder {
            Some(decoder) => decoder.read(buffer)?,
            None => {
                let start = self.position as usize;
                let count = buffer.len().min(self.stored.len() - start);
                let copied = self.stored.copy_to(start, &mut buffer[..count]);
                copied.map(|()| count).map_err(io::Error::other)?
            }
        };
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..count]);
        }
        self.position += count as u64;
        Ok(count)
    }
}
