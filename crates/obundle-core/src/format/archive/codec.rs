//! Streams in gzip, xz, zstd or bzip2.

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::bufread::GzDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use lzma_rust2::{XzOptions, XzReader, XzWriter};
use offload_bundle::Format;
use rayon::prelude::*;

use crate::error::Cause;
use crate::io::source::{Bytes, Spool};

/// `xz -9` takes 65 MiB. A header can ask for 4 GiB.
const MAX_XZ_MEMORY_KIB: u32 = 1 << 20;
/// The largest that `zstd --long` writes.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;
/// A tar file or a layer may have any size, so this is a level that keeps up with gzip.
pub const ZSTD_LEVEL: i32 = 9;
/// Each is deflated on its own, which costs about 0.1% in size.
const GZIP_BLOCK_LEN: usize = 1 << 20;
const GZIP_BLOCKS_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub enum Codec {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Codec {
    pub fn detect(data: &[u8]) -> Option<Codec> {
        match data {
            [0x1f, 0x8b, 8, ..] => Some(Codec::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            // `pzstd` starts with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0, ..] => {
                Some(Codec::Zstd)
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..] => Some(Codec::Bzip2),
            _ => None,
        }
    }
}

pub fn damaged(error: impl std::fmt::Display) -> Cause {
    Cause::Damaged(format!("damaged or truncated archive: {error}"))
}

/// As much of a stream as tells its format.
pub fn prefix(stream: impl Read) -> Result<Vec<u8>, Cause> {
    let mut prefix = Vec::with_capacity(Format::PREFIX_LEN);
    let mut start = stream.take(Format::PREFIX_LEN as u64);
    start.read_to_end(&mut prefix).map_err(damaged)?;
    Ok(prefix)
}

/// Reads bytes without leaving them resident.
struct Reading(Bytes);

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.0[..]).read(buffer)?;
        self.0.slice(0..count).release();
        self.0 = self.0.slice(count..self.0.len());
        Ok(count)
    }
}

/// Like `gzip`, it takes zeros after a stream for the end. `bsdtar` pads with them.
struct GzipReader<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let count @ 1.. = decoder.read(buffer)? {
                return Ok(count);
            }
            let has_more = matches!(decoder.get_mut().fill_buf()?, [1..=0xff, ..]);
            let ended = self.0.take().filter(|_| has_more);
            self.0 = ended.map(|decoder| GzDecoder::new(decoder.into_inner()));
        }
        Ok(0)
    }
}

/// Streams that follow one another are read as one. Bytes in no codec are read as they are.
pub fn decode(bytes: &Bytes) -> io::Result<Box<dyn Read + Send>> {
    let stored = || BufReader::with_capacity(32 << 10, Reading(bytes.clone()));
    Ok(match Codec::detect(bytes) {
        Some(Codec::Gzip) => Box::new(GzipReader(Some(GzDecoder::new(stored())))),
        Some(Codec::Xz) => Box::new(XzReader::new_mem_limit(stored(), true, MAX_XZ_MEMORY_KIB)),
        Some(Codec::Zstd) => {
            let mut decoder = zstd::Decoder::with_buffer(stored())?;
            decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        Some(Codec::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(stored())),
        None => Box::new(Reading(bytes.clone())),
    })
}

/// Writes one stream, since dpkg and conda stop at the end of the first. Its bytes do not depend
/// on the number of threads.
pub enum Encoder {
    Gzip(GzipWriter),
    Xz(Box<XzWriter<Spool>>),
    Zstd(zstd::Encoder<'static, Spool>),
    Bzip2(bzip2::write::BzEncoder<Spool>),
}

impl Encoder {
    pub fn new(codec: Codec, zstd_level: i32) -> io::Result<Encoder> {
        let spool = Spool::default();
        Ok(match codec {
            Codec::Gzip => Encoder::Gzip(GzipWriter::new(spool)?),
            Codec::Xz => Encoder::Xz(Box::new(XzWriter::new(spool, XzOptions::with_preset(6))?)),
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(spool, zstd_level)?;
                encoder.include_checksum(true)?;
                // Each worker takes 150 MB at the highest level.
                encoder.multithread(rayon::current_num_threads().min(4) as u32)?;
                Encoder::Zstd(encoder)
            }
            Codec::Bzip2 => Encoder::Bzip2(bzip2::write::BzEncoder::new(
                spool,
                bzip2::Compression::best(),
            )),
        })
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Encoder::Gzip(writer) => writer.put(bytes),
            Encoder::Xz(writer) => writer.write_all(bytes),
            Encoder::Zstd(writer) => writer.write_all(bytes),
            Encoder::Bzip2(writer) => writer.write_all(bytes),
        }
    }

    pub fn finish(self) -> io::Result<Bytes> {
        match self {
            Encoder::Gzip(writer) => writer.finish(),
            Encoder::Xz(writer) => writer.finish(),
            Encoder::Zstd(writer) => writer.finish(),
            Encoder::Bzip2(writer) => writer.finish(),
        }?
        .finish()
    }
}

/// One gzip member, whose blocks are deflated on all cores.
pub struct GzipWriter {
    spool: Spool,
    pending: Vec<u8>,
    crc: Crc,
}

impl GzipWriter {
    fn new(mut spool: Spool) -> io::Result<GzipWriter> {
        spool.write_all(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff])?;
        Ok(GzipWriter {
            spool,
            pending: Vec::new(),
            crc: Crc::new(),
        })
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= GZIP_BLOCKS_AT_ONCE * GZIP_BLOCK_LEN {
            self.deflate(self.pending.len() / GZIP_BLOCK_LEN * GZIP_BLOCK_LEN)?;
        }
        Ok(())
    }

    fn deflate(&mut self, len: usize) -> io::Result<()> {
        let deflate = |block: &[u8]| {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(block)?;
            // This ends on a whole byte, and does not end the stream.
            encoder.flush_finish()
        };
        let blocks = self.pending[..len].par_chunks(GZIP_BLOCK_LEN).map(deflate);
        for block in blocks.collect::<io::Result<Vec<_>>>()? {
            self.spool.write_all(&block)?;
        }
        self.pending.drain(..len);
        Ok(())
    }

    fn finish(mut self) -> io::Result<Spool> {
        const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];
        self.deflate(self.pending.len())?;
        self.spool.write_all(&EMPTY_LAST_BLOCK)?;
        self.spool.write_all(&self.crc.sum().to_le_bytes())?;
        self.spool.write_all(&self.crc.amount().to_le_bytes())?;
        Ok(self.spool)
    }
}
