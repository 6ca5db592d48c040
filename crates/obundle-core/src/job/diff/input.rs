//! One side as it was given, which can be read more than once even if it is a pipe.

use std::fs;
use std::io::{self, BufRead, Read};
use std::path::Path;

use offload_bundle::Format;

use crate::error::{Cause, Error, Locate, Location, Result};
use crate::io::source::Bytes;
use crate::io::text;
use crate::options::Options;
use crate::plan::Monitor;
use crate::tree::walk::Walk;

pub struct Input<'a> {
    pub path: &'a Path,
    pub options: &'a Options,
    pub monitor: &'a dyn Monitor,
    piped: Option<Bytes>,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path, options: &'a Options, monitor: &'a dyn Monitor) -> Result<Self> {
        let is_stream = |metadata: fs::Metadata| !metadata.is_file() && !metadata.is_dir();
        let is_piped = path == Path::new("-") || path.metadata().is_ok_and(is_stream);
        let piped = is_piped.then(|| Bytes::open(path).at(&Location::of_path(path)));
        Ok(Input {
            path,
            options,
            monitor,
            piped: piped.transpose()?,
        })
    }

    pub fn location(&self) -> Location {
        Location::of_path(self.path)
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Cause::unsupported(problem).at(&self.location())
    }

    /// The contents of `path`, which is this input or a file in it.
    fn bytes_of(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.piped {
            Some(bytes) => Box::new(&bytes[..]),
            None => Box::new(fs::File::open(path)?),
        })
    }

    pub fn text(&self) -> io::Result<impl BufRead> {
        self.bytes_of(self.path).map(text::reader)
    }

    pub fn is_json(&self) -> bool {
        self.text().is_ok_and(|text| {
            let mut bytes = text.bytes().map_while(Result::ok);
            bytes.find(|byte| !byte.is_ascii_whitespace()) == Some(b'{')
        })
    }

    /// Whether `path`, which is this input or a file in it, is of a kind that can hold device code.
    pub fn is_binary(&self, path: &Path) -> bool {
        let (mut start, len) = (Vec::new(), Format::PREFIX_LEN as u64);
        let read = self
            .bytes_of(path)
            .and_then(|bytes| bytes.take(len).read_to_end(&mut start));
        read.is_ok() && (Format::detect(&start).is_some() || start.starts_with(b"PK"))
    }

    pub fn walk(&self) -> Walk {
        match &self.piped {
            Some(bytes) => Walk::over(&self.options.open_bytes(self.path, bytes.clone())),
            None => Walk::new(&[self.path], self.options),
        }
    }
}
