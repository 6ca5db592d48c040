use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::mpsc;
use std::{fmt, thread};

use zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_continue, ZSTD_e_end};
use zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use super::{Header, MAGIC, header_len, truncated_md5};
use crate::codec::{WINDOW_LOG, long_match_parameters, split_parameters, zstd_error};
use crate::{Error, Method, Result};

const DEFAULT_LEVEL: i32 = 3;
const CHUNK_LEN: u64 = 256 << 10;
/// From this size on, matches lie too far apart for zstd's ordinary search.
const LARGE: u64 = 8 << 20;
/// Hashing this much takes some twenty times as long as starting a thread.
const WORTH_A_THREAD: u64 = 2 << 20;

/// How to compress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// zstd's level. The default, 3, is tuned for GPU code; 0 means the default.
    pub level: i32,
    /// The header version, 2 or 3. The default is 2 if the sizes are sure to fit, since ROCm 6
    /// reads no later one.
    pub version: Option<u16>,
    /// How many threads a large bundle may use. The output does not depend on it.
    pub threads: usize,
    /// Whether zstd may spread a bundle of 96 MiB or more over the threads, which costs up to
    /// three percent in size. Otherwise it has one thread, and the hash another.
    pub splits_stream: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            level: DEFAULT_LEVEL,
            version: None,
            threads: 1,
            splits_stream: false,
        }
    }
}

/// Writes the `size` bytes of `plain` to `out` as a compressed bundle, with a frame checksum.
pub fn compress(
    plain: impl Read + Send,
    size: u64,
    options: &Options,
    mut out: impl Write + Seek,
) -> Result<Header> {
    let version = version_for(size, options)?;
    let start = out.stream_position()?;
    out.write_all(&[0; 32][..header_len(version) as usize])?;
    let mut encoder = Encoder::new(size, options, &mut out)?;
    let hash = if size >= WORTH_A_THREAD && options.threads > 1 {
        encode_while_hashing(plain, size, &mut encoder)?
    } else {
        read_and_hash(plain, size, |chunk| {
            encoder.push(&chunk, false).map(|()| chunk)
        })?
    };
    encoder.push(&[], true)?;

    let end = out.stream_position()?;
    let header = Header::of_zstd(version, end - start, size, hash)?;
    out.seek(SeekFrom::Start(start))?;
    out.write_all(&header.to_bytes())?;
    out.seek(SeekFrom::Start(end))?;
    Ok(header)
}

/// Compresses many bundles that are in memory. It copies none of them into a window, and sets up
/// zstd's tables only once.
#[derive(Default)]
pub struct Compressor(CCtx<'static>);

impl Compressor {
    /// The compressed bundle that holds `plain`, with a frame checksum.
    pub fn compress(&mut self, plain: &[u8], options: &Options) -> Result<Vec<u8>> {
        let size = plain.len() as u64;
        let version = version_for(size, options)?;
        self.0
            .reset(ResetDirective::SessionAndParameters)
            .map_err(zstd_error)?;
        for parameter in parameters(size, options) {
            self.0.set_parameter(parameter).map_err(zstd_error)?;
        }
        let mut stream = Vec::new();
        (stream.try_reserve_exact(zstd_safe::compress_bound(plain.len())))
            .map_err(io::Error::from)?;
        let hash = || {
            let mut hasher = fast_md5::Md5::new();
            hasher.update(plain);
            truncated_md5(hasher)
        };
        let (compressed, hash) = thread::scope(|scope| {
            let is_worth_it = size >= WORTH_A_THREAD && options.threads > 1;
            let hashing =
                is_worth_it.then(|| thread::Builder::new().spawn_scoped(scope, hash).ok());
            let compressed = self.0.compress2(&mut stream, plain);
            (
                compressed,
                hashing
                    .flatten()
                    .and_then(|thread| thread.join().ok())
                    .unwrap_or_else(hash),
            )
        });
        let total_size = header_len(version) + compressed.map_err(zstd_error)? as u64;
        Ok([
            Header::of_zstd(version, total_size, size, hash)?.to_bytes(),
            stream,
        ]
        .concat())
    }
}

impl fmt::Debug for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compressor").finish_non_exhaustive()
    }
}

fn fits_version_2(size: u64) -> bool {
    u32::try_from(size).is_ok()
}

fn too_large(size: u64) -> Error {
    let advice = "a version 2 compressed bundle holds at most 4 GiB; use version 3";
    Error::Unsupported(format!("the bundle has {size} bytes, but {advice}"))
}

fn version_for(size: u64, options: &Options) -> Result<u16> {
    match options.version {
        // Data that does not compress grows a little.
        None if fits_version_2(size.saturating_add(size / 128 + 1024)) => Ok(2),
        None | Some(3) => Ok(3),
        Some(2) if fits_version_2(size) => Ok(2),
        Some(2) => Err(too_large(size)),
        Some(other) => Err(Error::Unsupported(format!("cannot write version {other}"))),
    }
}

impl Header {
    fn of_zstd(version: u16, total_size: u64, plain_size: u64, hash: u64) -> Result<Header> {
        if version == 2 && !fits_version_2(total_size) {
            return Err(too_large(plain_size));
        }
        Ok(Header {
            version,
            method: Method::Zstd,
            total_size,
            plain_size,
            hash,
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        let (size_len, zstd) = (if self.version == 2 { 4 } else { 8 }, 1u16);
        let fields: [&[u8]; 6] = [
            MAGIC,
            &self.version.to_le_bytes(),
            &zstd.to_le_bytes(),
            &self.total_size.to_le_bytes()[..size_len],
            &self.plain_size.to_le_bytes()[..size_len],
            &self.hash.to_le_bytes(),
        ];
        fields.concat()
    }
}

/// Hands each chunk to `take`, which returns a buffer for the next one.
fn read_and_hash(
    mut plain: impl Read,
    size: u64,
    mut take: impl FnMut(Vec<u8>) -> io::Result<Vec<u8>>,
) -> io::Result<u64> {
    let mut hasher = fast_md5::Md5::new();
    let mut chunk = Vec::new();
    for done in (0..size).step_by(CHUNK_LEN as usize) {
        chunk.resize(CHUNK_LEN.min(size - done) as usize, 0);
        plain.read_exact(&mut chunk)?;
        hasher.update(&chunk);
        chunk = take(chunk)?;
    }
    Ok(truncated_md5(hasher))
}

/// MD5 takes nearly as long as zstd, so it gets a thread of its own.
fn encode_while_hashing(
    plain: impl Read + Send,
    size: u64,
    encoder: &mut Encoder<impl Write>,
) -> io::Result<u64> {
    thread::scope(|scope| {
        let (send_full, full) = mpsc::sync_channel::<Vec<u8>>(4);
        let (send_spent, spent) = mpsc::channel();
        let hashing = thread::Builder::new().spawn_scoped(scope, move || {
            read_and_hash(plain, size, |chunk| {
                send_full.send(chunk).map_err(io::Error::other)?;
                Ok(spent.try_recv().unwrap_or_default())
            })
        })?;
        for chunk in full {
            encoder.push(&chunk, false)?;
            // The reader is gone once it has sent its last chunk.
            let _ = send_spent.send(chunk);
        }
        hashing
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Encoder<W> {
    context: CCtx<'static>,
    buffer: Vec<u8>,
    out: W,
}

impl<W: Write> Encoder<W> {
    fn new(size: u64, options: &Options, out: W) -> io::Result<Self> {
        let mut context = CCtx::create();
        context
            .set_pledged_src_size(Some(size))
            .map_err(zstd_error)?;
        for parameter in parameters(size, options) {
            context.set_parameter(parameter).map_err(zstd_error)?;
        }
        Ok(Encoder {
            context,
            buffer: Vec::with_capacity(CCtx::out_size()),
            out,
        })
    }

    fn push(&mut self, chunk: &[u8], is_last: bool) -> io::Result<()> {
        let directive = if is_last { ZSTD_e_end } else { ZSTD_e_continue };
        let mut input = InBuffer::around(chunk);
        loop {
            self.buffer.clear();
            let mut output = OutBuffer::around(&mut self.buffer);
            let pending = self
                .context
                .compress_stream2(&mut output, &mut input, directive);
            let pending = pending.map_err(zstd_error)?;
            self.out.write_all(&self.buffer)?;
            if input.pos() == chunk.len() && (!is_last || pending == 0) {
                return Ok(());
            }
        }
    }
}

/// LLVM's parameters, except at the levels where others are faster at the same size or less.
fn parameters(size: u64, options: &Options) -> Vec<CParameter> {
    use CParameter::*;
    let mut parameters = vec![ChecksumFlag(true), WindowLog(WINDOW_LOG)];
    match options.level {
        0 | DEFAULT_LEVEL if size < LARGE => parameters.push(CompressionLevel(DEFAULT_LEVEL)),
        0 | DEFAULT_LEVEL => parameters.extend([
            CompressionLevel(1),
            EnableLongDistanceMatching(true),
            MinMatch(5),
            HashLog(17),
            LdmHashRateLog(8),
            LdmHashLog(19),
            LdmMinMatch(192),
            LdmBucketSizeLog(3),
        ]),
        level => parameters.extend([CompressionLevel(level), EnableLongDistanceMatching(true)]),
    }
    parameters.extend(long_match_parameters(options.level));
    if options.splits_stream {
        parameters.extend(split_parameters(size, options.threads));
    }
    parameters
}
