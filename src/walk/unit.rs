//! A container whose extent is known, and which has yet to be opened.
//!
//! Its headers are read once to find its end and again by the worker that opens it. Keeping what
//! was parsed would tie up memory for every container that waits.

use anyhow::{Result, bail};
use offload_bundle::compressed::Compressed;
use offload_bundle::fatbin::{self, Fatbin};
use offload_bundle::{Format, Limits, binary};

use super::Packaging;
use super::reader::MAX_IMAGE_IN_MEMORY;
use super::table::records;
use crate::input::Bytes;

pub(super) struct Unit {
    pub packaging: Packaging,
    pub bytes: Bytes,
    /// The bytes that reading all of it yields.
    pub plain_size: u64,
    /// About how much memory reading it takes.
    pub memory: u64,
}

impl Unit {
    pub fn plain(packaging: Packaging, bytes: Bytes) -> Unit {
        let size = bytes.len() as u64;
        Unit {
            packaging,
            bytes,
            plain_size: size,
            memory: size / 4,
        }
    }

    /// Finds the end of the container at the start of `rest`.
    pub fn measure(rest: &Bytes, limits: &Limits) -> Result<Unit> {
        let unit = |packaging, size: u64| Unit::plain(packaging, rest.slice(0..size as usize));
        Ok(match Format::detect(rest) {
            Some(Format::Binary) => unit(Packaging::Binary, binary::parse(rest, limits)?.size()),
            Some(Format::Compressed) => {
                let bundle = Compressed::parse(rest, limits)?;
                let header = bundle.header();
                Unit {
                    plain_size: header.plain_size,
                    memory: bundle.window_size() + MAX_IMAGE_IN_MEMORY.min(header.plain_size / 8),
                    ..unit(Packaging::Compressed, header.total_size)
                }
            }
            Some(Format::Fatbin) => {
                let fatbin = Fatbin::parse(rest, limits)?;
                let sizes = || fatbin.entries().iter().map(fatbin::Entry::plain_size);
                Unit {
                    plain_size: sizes().fold(0, u64::saturating_add),
                    memory: sizes().max().unwrap_or(0),
                    ..unit(Packaging::Fatbin, fatbin.size())
                }
            }
            Some(Format::OffloadBinary) => {
                let (start, last) = records(rest, limits)?
                    .pop()
                    .expect("there is a first record");
                unit(Packaging::OffloadBinary, start as u64 + last.size())
            }
            _ => bail!("these bytes are not a bundle, a fatbin or an offload binary"),
        })
    }
}
