//! A compressed bundle that is decoded front to back, without leaving its stream resident.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use offload_bundle::Limits;
use offload_bundle::compressed::{Compressed, Decoder};

use super::{Bytes, CHUNK_LEN, Spool};
use crate::sys::mapping;

/// How much is decoded between chances to give pages back.
const STEP: usize = 1 << 20;

pub struct Stream<'a> {
    decoder: Decoder<'a>,
    plain_size: u64,
    has_check: bool,
}

impl<'a> Stream<'a> {
    pub fn open(bytes: &'a [u8], limits: &Limits, check_hash: bool) -> Result<Stream<'a>> {
        let bundle = Compressed::parse(bytes, limits)?;
        let mut decoder = bundle.decoder()?;
        if check_hash {
            decoder = decoder.checking_hash();
        }
        Ok(Stream {
            decoder,
            plain_size: bundle.header().plain_size,
            has_check: check_hash || bundle.has_checksum(),
        })
    }

    /// Fills `buffer` from `offset` on, which may not lie before what has been read.
    pub fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        // An empty entry can have any offset.
        if !buffer.is_empty() {
            self.skip_to(offset)?;
        }
        (buffer.chunks_mut(STEP)).try_for_each(|chunk| self.step(|decoder| decoder.fill(chunk)))
    }

    /// Appends `size` bytes from `offset` to `spool`, and returns where they now are.
    pub fn append_to(&mut self, spool: &mut Spool, offset: u64, size: u64) -> Result<Range<usize>> {
        let start = spool.position();
        let mut buffer = vec![0; size.min(CHUNK_LEN as u64) as usize];
        for done in (0..size).step_by(CHUNK_LEN) {
            let chunk = &mut buffer[..(size - done).min(CHUNK_LEN as u64) as usize];
            self.read_at(offset + done, chunk)?;
            spool.write_all(chunk)?;
        }
        Ok(start..spool.position())
    }

    pub fn load(&mut self, offset: u64, size: u64) -> Result<Bytes> {
        let mut spool = Spool::default();
        self.append_to(&mut spool, offset, size)?;
        Ok(spool.finish()?)
    }

    /// All of the contents, checked.
    pub fn expand(mut self) -> Result<Bytes> {
        let plain = self.load(0, self.plain_size)?;
        self.close().map(|()| plain)
    }

    /// Checks the stream, unless its rest could prove nothing about what was read.
    pub fn close(mut self) -> Result<()> {
        if self.has_check || self.decoder.position() == self.plain_size {
            self.skip_to(self.plain_size)?;
            self.decoder.finish()?;
        }
        Ok(())
    }

    fn skip_to(&mut self, position: u64) -> Result<()> {
        while self.decoder.position() < position {
            let next = position.min(self.decoder.position() + 4 * STEP as u64);
            self.step(|decoder| decoder.skip_to(next))?;
        }
        Ok(())
    }

    fn step(
        &mut self,
        decode: impl FnOnce(&mut Decoder<'a>) -> offload_bundle::Result<()>,
    ) -> Result<()> {
        let before = self.decoder.consumed().len();
        decode(&mut self.decoder)?;
        mapping::done_with(&self.decoder.consumed()[before..]);
        Ok(())
    }
}
