//! Compressed bundles: a `CCOB` header, then a whole text or binary bundle as one stream.
//!
//! Both directions stream, so memory follows the compression window and not the bundle.
//!
//! ```
//! use offload_bundle::compressed::{Compressed, Options, compress};
//! use offload_bundle::{Limits, binary};
//! use std::{io::Cursor, num::NonZeroU32};
//!
//! let plain = binary::write(&[("hip-amdgcn-amd-amdhsa--gfx906", &[7; 9000])], NonZeroU32::MIN)?;
//! let mut file = Cursor::new(Vec::new());
//! compress(&plain.to_vec()[..], plain.len(), &Options::default(), &mut file)?;
//!
//! let bundle = Compressed::parse(file.get_ref(), &Limits::default())?;
//! let table = bundle.table(&Limits::default())?.unwrap();
//! let mut decoder = bundle.decoder()?;
//! let mut payload = vec![0; table.entries()[0].size as usize];
//! decoder.skip_to(table.entries()[0].offset)?;
//! decoder.fill(&mut payload)?;
//! decoder.finish()?;
//! assert_eq!(payload, [7; 9000]);
//! # Ok::<(), offload_bundle::Error>(())
//! ```

mod decode;
mod encode;

use byteorder::{ByteOrder, LE};
use zstd_safe::FrameHeaderStatus;

use crate::bytes::slice;
use crate::{Bundle, Error, Limits, Method, Result, binary};
pub use decode::Decoder;
pub use encode::{Compressor, Options, compress};

pub(crate) const MAGIC: &[u8] = crate::magic::COMPRESSED;
/// Decoding this much takes a fraction of a millisecond.
const CHEAP_TO_CHECK: u64 = 256 << 10;

/// What the header of a compressed bundle says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// 1, 2 or 3. LLVM 19 and ROCm 6 read 1 and 2; only 3 has room for sizes over 4 GiB.
    pub version: u16,
    /// zlib or zstd.
    pub method: Method,
    /// The length of the header and the stream together. Another bundle may follow.
    pub total_size: u64,
    /// The length of the bundle inside.
    pub plain_size: u64,
    /// The first eight bytes of the MD5 digest of the bundle inside.
    pub hash: u64,
}

impl Header {
    /// The length of the compressed stream alone.
    pub fn stream_size(&self) -> u64 {
        self.total_size - header_len(self.version)
    }
}

fn header_len(version: u16) -> u64 {
    match version {
        1 => 20,
        2 => 24,
        _ => 32,
    }
}

fn truncated_md5(hasher: fast_md5::Md5) -> u64 {
    LE::read_u64(&hasher.finalize())
}

/// A compressed bundle whose header has been read.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'data> {
    header: Header,
    stream: &'data [u8],
    window_size: u64,
    has_checksum: bool,
}

impl<'data> Compressed<'data> {
    /// Reads the header at the start of `data`.
    pub fn parse(data: &'data [u8], limits: &Limits) -> Result<Self> {
        Self::parse_unlabelled(data, limits).map_err(|error| match error {
            Error::Truncated { .. } | Error::Malformed { .. } => {
                Error::Decompress(error.to_string())
            }
            error => error,
        })
    }

    fn parse_unlabelled(data: &'data [u8], limits: &Limits) -> Result<Self> {
        let start = slice(data, "the compressed bundle's header", 0, 8)?;
        if !start.starts_with(MAGIC) {
            return Err(Error::malformed(0, "not a compressed bundle"));
        }
        let version = LE::read_u16(&start[4..]);
        if !(1..=3).contains(&version) {
            return Err(Error::Unsupported(format!(
                "unknown compressed bundle version {version}"
            )));
        }
        let method = match LE::read_u16(&start[6..]) {
            0 => Method::Zlib,
            1 => Method::Zstd,
            other => {
                return Err(Error::Unsupported(format!(
                    "unknown compression method {other}"
                )));
            }
        };
        let stream_at = header_len(version);
        let fields = &slice(data, "the compressed bundle's header", 0, stream_at)?[8..];
        let (total_size, plain_size) = match version {
            1 => (data.len() as u64, LE::read_u32(fields).into()),
            2 => (
                LE::read_u32(fields).into(),
                LE::read_u32(&fields[4..]).into(),
            ),
            _ => (LE::read_u64(fields), LE::read_u64(&fields[8..])),
        };
        limits.check_size(plain_size)?;
        let hash = LE::read_u64(&fields[fields.len() - 8..]);
        let stream_size = (total_size.checked_sub(stream_at))
            .ok_or_else(|| Error::malformed(8, "the total size is less than the header's"))?;
        let mut bundle = Compressed {
            header: Header {
                version,
                method,
                total_size,
                plain_size,
                hash,
            },
            stream: slice(data, "the compressed stream", stream_at, stream_size)?,
            window_size: 32 << 10,
            has_checksum: true,
        };
        if method == Method::Zstd {
            bundle.read_frame_header()?;
        }
        if version == 1 {
            // This version has no total size, so the stream has to tell where it ends.
            let stream_size = match method {
                Method::Zstd => {
                    zstd_safe::find_frame_compressed_size(bundle.stream).map_err(Error::zstd)?
                }
                _ => bundle.decoder()?.find_end()?,
            };
            bundle.stream = &bundle.stream[..stream_size];
            bundle.header.total_size = stream_at + stream_size as u64;
        }
        Ok(bundle)
    }

    fn read_frame_header(&mut self) -> Result<()> {
        let status = zstd_safe::get_frame_header(self.stream).map_err(Error::zstd)?;
        let FrameHeaderStatus::Complete(frame) = status else {
            return Err(Error::Decompress(
                "truncated in the zstd frame's header".into(),
            ));
        };
        let (declared, framed) = (self.header.plain_size, frame.frameContentSize);
        if framed != zstd_safe::CONTENTSIZE_UNKNOWN && framed != declared {
            return Err(Error::Decompress(format!(
                "the header declares {declared} bytes, but the zstd frame holds {framed}"
            )));
        }
        self.window_size = frame.windowSize.min(declared);
        self.has_checksum = frame.checksumFlag != 0;
        Ok(())
    }

    /// The header's fields.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether the stream has a checksum of its own. LLVM's zstd frames have none.
    pub fn has_checksum(&self) -> bool {
        self.has_checksum
    }

    /// About how much memory a [`Decoder`] takes by the end of the stream.
    pub fn window_size(&self) -> u64 {
        self.window_size
    }

    /// The table of the bundle inside, for which only the start of a long stream is decoded.
    ///
    /// `None` if the contents are anything but exactly one binary bundle.
    pub fn table(&self, limits: &Limits) -> Result<Option<Bundle>> {
        let size = self.header.plain_size;
        let mut magic = [0; crate::MAGIC.len()];
        if size < magic.len() as u64 {
            return Ok(None);
        }
        let mut decoder = self.decoder()?;
        decoder.fill(&mut magic)?;
        if magic != crate::MAGIC.as_bytes() {
            return Ok(None);
        }
        let mut taken = &magic[..];
        let bundle = binary::read_table(size, limits, |buffer| {
            let (head, tail) = buffer.split_at_mut(taken.len());
            head.copy_from_slice(std::mem::take(&mut taken));
            decoder.fill(tail)
        })?;
        if self.has_checksum && size <= CHEAP_TO_CHECK {
            decoder.finish()?;
        }
        Ok((bundle.size == size).then_some(bundle))
    }

    /// The bundle inside, in memory and with the stream checked.
    pub fn expand(&self) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        let mut decoder = self.decoder()?;
        // The declared size is only a claim, so the buffer grows with what the stream really holds.
        while let left @ 1.. = self.header.plain_size - plain.len() as u64 {
            let (start, more) = (
                plain.len(),
                left.min(plain.len().max(16 << 20) as u64) as usize,
            );
            (plain.try_reserve_exact(more)).map_err(|_| Error::out_of_memory())?;
            plain.resize(start + more, 0);
            decoder.fill(&mut plain[start..])?;
        }
        decoder.finish().map(|()| plain)
    }

    /// Starts to decompress.
    pub fn decoder(&self) -> Result<Decoder<'data>> {
        Decoder::new(self.header, self.stream)
    }
}
