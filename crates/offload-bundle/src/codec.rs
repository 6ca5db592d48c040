//! The compression code that several formats share.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use zstd_safe::{CCtx, CParameter};

use crate::{Error, Result};

/// The window has to reach from one GPU's code to the next one's: 128 MiB, as in LLVM.
pub(crate) const WINDOW_LOG: u32 = 27;
/// zstd's workers make a stream a little larger, so only one this long is split among them.
const WORTH_SPLITTING: u64 = 96 << 20;
const JOB_SIZE: u32 = 32 << 20;

pub(crate) fn zstd_error(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(format!("zstd: {}", zstd_safe::get_error_name(code)))
}

/// Splits a long stream into jobs. The output is the same for any number of `threads`.
pub(crate) fn split_parameters(size: u64, threads: usize) -> Vec<CParameter> {
    let workers = threads.clamp(1, 8) as u32;
    if size >= WORTH_SPLITTING {
        vec![
            CParameter::NbWorkers(workers),
            CParameter::JobSize(JOB_SIZE),
        ]
    } else {
        Vec::new()
    }
}

/// At levels 9 to 15, zstd's ordinary search finds better short matches in GPU code than its
/// long-distance one, which is faster when it leaves those alone.
pub(crate) fn long_match_parameters(level: i32) -> &'static [CParameter] {
    match level {
        9..=15 => &[
            CParameter::LdmMinMatch(256),
            CParameter::LdmHashRateLog(10),
            CParameter::LdmBucketSizeLog(4),
        ],
        _ => &[],
    }
}

/// One frame without a checksum, as NVIDIA's tools write it.
pub(crate) fn zstd_frame(plain: &[u8], level: i32, threads: usize) -> io::Result<Vec<u8>> {
    let mut context = CCtx::create();
    let parameters = [
        CParameter::CompressionLevel(level),
        CParameter::WindowLog(WINDOW_LOG),
        CParameter::EnableLongDistanceMatching(plain.len() >= 1 << 20),
    ];
    for parameter in parameters
        .into_iter()
        .chain(long_match_parameters(level).iter().copied())
        .chain(split_parameters(plain.len() as u64, threads))
    {
        context.set_parameter(parameter).map_err(zstd_error)?;
    }
    let mut frame = Vec::new();
    frame.try_reserve_exact(zstd_safe::compress_bound(plain.len()))?;
    context.compress2(&mut frame, plain).map_err(zstd_error)?;
    Ok(frame)
}

/// Appends what `stream` holds, but at most one byte more than `expected`.
pub(crate) fn append_zlib(stream: &[u8], expected: u64, plain: &mut Vec<u8>) -> Result<()> {
    let mut decoder = ZlibDecoder::new(stream).take(expected.saturating_add(1));
    match decoder.read_to_end(plain) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(Error::out_of_memory()),
        Err(error) => Err(Error::Decompress(error.to_string())),
    }
}
