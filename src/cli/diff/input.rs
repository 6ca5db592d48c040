//! One side as it was given, which can be read more than once even if it is a pipe.

use std::fs;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use obundle_core::{Bytes, Event, Inspect, Options, Walk};
use offload_bundle::Format;

use crate::cli::outcome::Outcome;
use crate::cli::reading::Reading;

pub struct Input<'a> {
    pub path: &'a PathBuf,
    pub options: &'a Options,
    piped: Option<Bytes>,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a PathBuf, options: &'a Options) -> Result<Self> {
        let is_stream = |metadata: fs::Metadata| !metadata.is_file() && !metadata.is_dir();
        let is_piped = path == Path::new("-") || path.metadata().is_ok_and(is_stream);
        let piped = is_piped.then(|| Bytes::open(path)).transpose();
        Ok(Input {
            path,
            options,
            piped: piped.with_context(|| path.display().to_string())?,
        })
    }

    /// The contents of `path`, which is this input or a file in it.
    fn bytes_of(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.piped {
            Some(bytes) => Box::new(&bytes[..]),
            None => Box::new(fs::File::open(path)?),
        })
    }

    /// The contents as UTF-8, going by their byte order mark.
    pub fn text(&self) -> io::Result<BufReader<impl Read>> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoder = decoder.utf8_passthru(true).strip_bom(true);
        Ok(BufReader::new(decoder.build(self.bytes_of(self.path)?)))
    }

    pub fn is_json(&self) -> bool {
        let first = |text: BufReader<_>| {
            text.bytes()
                .map_while(Result::ok)
                .find(|byte| !byte.is_ascii_whitespace())
        };
        self.text().ok().and_then(first) == Some(b'{')
    }

    /// Whether `path`, which is this input or a file in it, is of a kind that can hold device code.
    pub fn is_binary(&self, path: &Path) -> bool {
        let mut start = Vec::new();
        let read = (self.bytes_of(path)).and_then(|bytes| {
            bytes
                .take(Format::PREFIX_LEN as u64)
                .read_to_end(&mut start)
        });
        read.is_ok() && (Format::detect(&start).is_some() || start.starts_with(b"PK"))
    }

    /// What `--target` has not matched is left for the caller to report.
    pub fn walk<T: Send>(
        &self,
        inspect: impl Inspect<T>,
        mut deliver: impl FnMut(Event<T>) -> Result<()>,
    ) -> Result<Outcome> {
        let mut reading = Reading::new(std::slice::from_ref(self.path), self.options);
        reading.reports_misses = false;
        let piped = (self.piped.clone())
            .map(|bytes| Walk::over(&self.options.open_bytes(self.path, bytes)));
        let ((), outcome) = reading.observed(|walk, observe| {
            piped.as_ref().unwrap_or(walk).run(inspect, |event| {
                observe(&event);
                deliver(event)
            })
        })?;
        Ok(outcome)
    }
}
