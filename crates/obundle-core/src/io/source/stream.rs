//! A compressed bundle that is decoded front to back, without leaving its stream resident.

use std::io::{self, Write};
use std::ops::Range;

use offload_bundle::compressed::{Compressed, Decoder};
use offload_bundle::{Limits, Result};

use super::bytes::{Bytes, CHUNK_LEN};
use super::spare::spare_buffer;
use super::spool::Spool;

/// How much is decoded between chances to give pages back.
const STEP: usize = 1 << 20;

/// Decodes a compressed bundle.
#[derive(Debug)]
pub struct Stream<'a> {
    bytes: &'a Bytes,
    decoder: Decoder<'a>,
    plain_size: u64,
    has_check: bool,
}

impl<'a> Stream<'a> {
    /// Starts at the first byte of the contents.
    pub fn open(bytes: &'a Bytes, limits: &Limits, check_hash: bool) -> Result<Stream<'a>> {
        let bundle = Compressed::parse(bytes, limits)?;
        let mut decoder = bundle.decoder()?;
        if check_hash {
            decoder = decoder.checking_hash();
        }
        Ok(Stream {
            bytes,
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

    /// Reads `size` bytes from `offset` into `buffer`, whose contents are lost.
    pub(crate) fn read_into(&mut self, offset: u64, size: u64, buffer: Vec<u8>) -> Result<Bytes> {
        let mut buffer = resized(buffer, size)?;
        self.read_at(offset, &mut buffer)?;
        Ok(buffer.into())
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

    /// How much of the compressed stream has been decoded.
    pub(crate) fn consumed_len(&self) -> usize {
        self.decoder.consumed().len()
    }

    /// Spools `size` bytes from `offset`.
    pub fn load(&mut self, offset: u64, size: u64) -> Result<Bytes> {
        let mut spool = Spool::expecting(size);
        self.append_to(&mut spool, offset, size)?;
        Ok(spool.finish()?)
    }

    /// Spools all of the contents, and checks them.
    pub fn expand(mut self) -> Result<Bytes> {
        let plain = self.load(0, self.plain_size)?;
        self.finish().map(|()| plain)
    }

    /// Like [`expand`](Self::expand), in one call, for which zstd needs no window of its own.
    pub(crate) fn expand_in_memory(mut self) -> Result<Bytes> {
        let mut plain = resized(spare_buffer(), self.plain_size)?;
        self.step(|decoder| decoder.fill(&mut plain))?;
        self.finish().map(|()| plain.into())
    }

    /// Checks the stream, unless its rest could prove nothing about what was read.
    pub fn close(self) -> Result<()> {
        if self.has_check || self.decoder.position() == self.plain_size {
            self.finish()
        } else {
            Ok(())
        }
    }

    /// Decodes the rest of the stream, and checks it.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.skip_to(self.plain_size)?;
        self.decoder.finish()
    }

    fn skip_to(&mut self, position: u64) -> Result<()> {
        while self.decoder.position() != position {
            let next = position.min(self.decoder.position() + 4 * STEP as u64);
            self.step(|decoder| decoder.skip_to(next))?;
        }
        Ok(())
    }

    fn step(&mut self, decode: impl FnOnce(&mut Decoder<'a>) -> Result<()>) -> Result<()> {
        let before = self.decoder.consumed().len();
        decode(&mut self.decoder)?;
        if let Some(consumed) = self.bytes.slice_ref(&self.decoder.consumed()[before..]) {
            consumed.release();
        }
        Ok(())
    }
}

/// Growing would copy the old contents, so a buffer that is too small is replaced.
fn resized(mut buffer: Vec<u8>, size: u64) -> io::Result<Vec<u8>> {
    if (buffer.capacity() as u64) < size {
        buffer = Vec::new();
        buffer.try_reserve_exact(size as usize).map_err(|_| {
            io::Error::new(
                io::ErrorKind::OutOfMemory,
                "not enough memory to decompress",
            )
        })?;
    }
    buffer.resize(size as usize, 0);
    Ok(buffer)
}
