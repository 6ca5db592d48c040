//! A file in gzip, xz, zstd or bzip2: a tar archive, or any one file that was compressed.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use super::streamed::{Collector, Reading, Source};
use super::{tar, unread};
use crate::error::Cause;
use crate::format::file::*;
use crate::io::source::Bytes;

/// `xz -9` takes 65 MiB. A header can ask for 4 GiB.
const MAX_XZ_MEMORY_KIB: u32 = 1 << 20;
/// The largest that `zstd --long` writes.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Codec {
    fn detect(data: &[u8]) -> Option<Codec> {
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

/// Like `gzip`, it takes zeros after a stream for the end. `bsdtar` pads with them.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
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

/// Streams that follow one another are read as one.
fn decode(bytes: &Bytes) -> io::Result<Box<dyn Read>> {
    let stored = BufReader::with_capacity(32 << 10, Reading(bytes.clone()));
    Ok(match Codec::detect(bytes) {
        Some(Codec::Gzip) => Box::new(Gzip(Some(GzDecoder::new(stored)))),
        Some(Codec::Xz) => Box::new(lzma_rust2::XzReader::new_mem_limit(
            stored,
            true,
            MAX_XZ_MEMORY_KIB,
        )),
        Some(Codec::Zstd) => {
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        Some(Codec::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
        None => Box::new(stored),
    })
}

pub struct Compressed;

impl FileFormat for Compressed {
    fn recognises(&self, data: &[u8]) -> bool {
        Codec::detect(data).is_some()
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let source = Source {
            bytes: input.bytes.clone(),
            decode,
        };
        let is_verified = input.access.checks >= Checks::Everything;
        let (prefix, rest) = match source.start() {
            // Python packages come with broken archives as test data.
            Err(_) if input.place.is_among_data() && !is_verified => {
                return Ok(Some(Absence::Unopened("a damaged compressed file")));
            }
            started => started?,
        };
        let stream = prefix.as_slice().chain(rest);
        if tar::Tar.recognises(&prefix) {
            return tar::list_stream(&source, stream, input.access, sink).map(|()| None);
        }
        let name = input.place.file_name();
        let name = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
        let mut collector = Collector::new(input.access);
        if (input.access.is_wanted)(&prefix) {
            collector.add(name.into(), stream, None)?;
            return collector.finish(&source, None, sink).map(|()| None);
        }
        if is_verified {
            collector.skip(stream)?;
        }
        Ok(unread::describe(&prefix, name, false))
    }
}
