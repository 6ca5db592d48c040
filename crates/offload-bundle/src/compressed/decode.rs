use std::{fmt, io};

use flate2::{Decompress, FlushDecompress, Status};
use zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::{Header, truncated_md5};
use crate::{Error, Method, Result};

enum Codec {
    Zstd(DCtx<'static>),
    Zlib(Decompress),
}

/// Decompresses a bundle front to back, holding it to the size in its header.
///
/// Nothing is known to be intact until [`finish`](Self::finish) has succeeded.
pub struct Decoder<'data> {
    header: Header,
    codec: Codec,
    stream: &'data [u8],
    consumed: usize,
    position: u64,
    ended: bool,
    hasher: Option<fast_md5::Md5>,
}

impl<'data> Decoder<'data> {
    pub(super) fn new(header: Header, stream: &'data [u8]) -> Result<Self> {
        let codec = if header.method == Method::Zstd {
            let mut context = DCtx::create();
            // LLVM's frames can use a window as large as the bundle.
            let widest = if cfg!(target_pointer_width = "64") {
                31
            } else {
                30
            };
            context
                .set_parameter(DParameter::WindowLogMax(widest))
                .map_err(Error::zstd)?;
            Codec::Zstd(context)
        } else {
            Codec::Zlib(Decompress::new(true))
        };
        Ok(Decoder {
            header,
            codec,
            stream,
            consumed: 0,
            position: 0,
            ended: false,
            hasher: None,
        })
    }

    /// Makes [`finish`](Self::finish) check the header's hash too, which is slower than
    /// decompressing. Call it before reading anything.
    #[must_use]
    pub fn checking_hash(mut self) -> Self {
        self.hasher = Some(fast_md5::Md5::new());
        self
    }

    /// How many decompressed bytes have been read or skipped.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The part of the compressed stream that is no longer needed.
    pub fn consumed(&self) -> &'data [u8] {
        &self.stream[..self.consumed]
    }

    /// Reads exactly enough to fill `buffer`.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.ended {
                return Err(Error::Decompress(format!(
                    "the stream ends after {} bytes, but the header declares {}",
                    self.position + filled as u64,
                    self.header.plain_size
                )));
            }
            filled += self.step(&mut buffer[filled..])?;
        }
        self.position += filled as u64;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(buffer);
        }
        Ok(())
    }

    /// Discards bytes up to `position`. It is an error if that has been passed.
    pub fn skip_to(&mut self, position: u64) -> Result<()> {
        if position < self.position {
            let problem = format!("cannot go back from byte {} to {position}", self.position);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem).into());
        }
        let left =
            |decoder: &Self| position.saturating_sub(decoder.position).min(128 << 10) as usize;
        let mut discarded = vec![0; left(self)];
        while self.position < position {
            let size = left(self);
            self.fill(&mut discarded[..size])?;
        }
        Ok(())
    }

    /// Decodes the rest, and checks the sizes, the stream's checksum and, if asked, the hash.
    pub fn finish(mut self) -> Result<()> {
        self.check_end()
    }

    fn check_end(&mut self) -> Result<()> {
        let unused = self.stream.len() - self.find_end()?;
        if self.stream[self.consumed..].iter().any(|byte| *byte != 0) {
            return Err(Error::Decompress(format!(
                "the header's total size covers {unused} bytes after the stream's end"
            )));
        }
        match self.hasher.take().map(truncated_md5) {
            Some(actual) if actual != self.header.hash => Err(Error::HashMismatch {
                stored: self.header.hash,
                actual,
            }),
            _ => Ok(()),
        }
    }

    /// Decodes the rest and returns the stream's length.
    pub(super) fn find_end(&mut self) -> Result<usize> {
        let declared = self.header.plain_size;
        self.skip_to(declared.max(self.position))?;
        while !self.ended || self.position > declared {
            if self.position > declared || self.step(&mut [0])? > 0 {
                let problem =
                    format!("the stream outgrows the {declared} bytes that the header declares");
                return Err(Error::Decompress(problem));
            }
        }
        Ok(self.consumed)
    }

    fn step(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let stream = &self.stream[self.consumed..];
        let (read, written) = match &mut self.codec {
            Codec::Zstd(context) => {
                let (mut input, mut output) = (InBuffer::around(stream), OutBuffer::around(buffer));
                let wanted = context.decompress_stream(&mut output, &mut input);
                self.ended = wanted.map_err(Error::zstd)? == 0;
                (input.pos(), output.pos())
            }
            Codec::Zlib(inflater) => {
                let before = (inflater.total_in(), inflater.total_out());
                let status = inflater.decompress(stream, buffer, FlushDecompress::None);
                let status = status.map_err(|error| Error::Decompress(error.to_string()))?;
                self.ended = status == Status::StreamEnd;
                (
                    (inflater.total_in() - before.0) as usize,
                    (inflater.total_out() - before.1) as usize,
                )
            }
        };
        self.consumed += read;
        if read == 0 && written == 0 && !self.ended {
            return Err(Error::Decompress("the stream is truncated".into()));
        }
        Ok(written)
    }
}

/// Reaching the end makes the checks of [`finish`](Decoder::finish). Damage is `InvalidData`.
impl io::Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.header.plain_size.saturating_sub(self.position);
        let len = left.min(buffer.len() as u64) as usize;
        let result = match left {
            0 => self.check_end(),
            _ => self.fill(&mut buffer[..len]),
        };
        result.map(|()| len).map_err(|error| match error {
            Error::Io(error) => error,
            error => io::Error::new(io::ErrorKind::InvalidData, error),
        })
    }
}

impl fmt::Debug for Decoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Decoder").field("header", &self.header))
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
