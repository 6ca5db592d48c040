//! Zip files and wheels. Only members that begin like something with device code are inflated.

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use flate2::Crc;
use flate2::bufread::DeflateDecoder;
use offload_bundle::Format;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};

use super::content::Content;
use super::discover::Discovery;
use super::outcome::NotDamage;
use super::{Depth, Place, Problem};
use crate::input::{Bytes, CHUNK_LEN, Spool};
use crate::sys::mapping;
use crate::usage::Resource;

/// Members this small are always read whole, so that damage cannot disguise one as uninteresting.
const SMALL: u64 = 64 << 10;

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("damaged or truncated zip file: {error}")
}

impl Discovery<'_> {
    pub fn zip(&mut self, place: &Arc<Place>, bytes: &Bytes) -> Result<()> {
        let archive = match ZipArchive::from_slice(&**bytes) {
            Ok(archive) => archive,
            Err(error) => return self.problem(Problem::new(place, damaged(error))),
        };
        let mut entries = archive.entries();
        let (mut count, mut stored_total) = (0, 0u64);
        loop {
            let record = match entries.next_entry() {
                Ok(Some(record)) => record,
                // Old writers let the count wrap at 16 bits, so it can only be a minimum.
                Ok(None) if count >= archive.entries_hint() => return Ok(()),
                Ok(None) => {
                    return self.problem(Problem::new(place, damaged("its directory ends early")));
                }
                Err(error) => return self.problem(Problem::new(place, damaged(error))),
            };
            let (stored, size) = (
                record.compressed_size_hint(),
                record.uncompressed_size_hint(),
            );
            (count, stored_total) = (count + 1, stored_total.saturating_add(stored));
            if stored_total > bytes.len() as u64 {
                return self.problem(Problem::new(place, damaged("its members overlap")));
            }
            let name = record.file_path();
            if !self.may_go_on(place, name.as_ref().len())? {
                return Ok(());
            }
            let inner = place.member(name.as_ref(), stored, size);
            match self.member(place, &archive, &record, bytes) {
                Ok(contents) => self.file(inner, contents, 0, size.saturating_sub(stored))?,
                Err(error) => self.problem(Problem::new(&inner, error))?,
            }
        }
    }

    /// The member, or only its start if that shows it to be of no interest.
    fn member(
        &self,
        place: &Place,
        archive: &ZipSliceArchive<&[u8]>,
        record: &ZipFileHeaderRecord<'_>,
        bytes: &Bytes,
    ) -> Result<Bytes> {
        let entry = archive.get_entry(record.wayfinder()).map_err(damaged)?;
        let (start, end) = entry.compressed_data_range();
        let (stream, size) = (
            bytes.slice(start as usize..end as usize),
            record.uncompressed_size_hint(),
        );
        let is_stored = match record.compression_method() {
            _ if record.flags().is_encrypted() => bail!(NotDamage("it is encrypted".into())),
            CompressionMethod::STORE => true,
            CompressionMethod::DEFLATE => false,
            other => bail!(NotDamage(format!(
                "zip compression method {other} is not supported"
            ))),
        };
        let mut reader = Member {
            rest: &stream,
            inflater: (!is_stored).then(|| DeflateDecoder::new(&stream[..])),
        };
        let mut prefix = Vec::new();
        reader
            .by_ref()
            .take(Format::PREFIX_LEN as u64)
            .read_to_end(&mut prefix)
            .map_err(damaged)?;
        let is_wanted = !matches!(
            Content::detect(&prefix),
            Content::Other | Content::Unopened(_)
        );
        if !is_wanted && size > SMALL && self.walk.depth < Depth::Everything {
            mapping::done_with(&stream);
            return Ok(prefix.into());
        }

        let charged = match (is_stored, is_wanted) {
            (true, _) => Ok(()),
            (false, true) => place.usage.try_add(Resource::Spooled, size),
            (false, false) => place.usage.try_add(Resource::Expansion, size),
        };
        // Each member that is left out is named.
        charged.map_err(|error| NotDamage(error.to_string()))?;
        let whole = prefix.chain(reader);
        if is_stored || !is_wanted {
            copy_checked(whole, record, io::sink())?;
            return Ok(if is_stored {
                stream.clone()
            } else {
                prefix.into()
            });
        }
        let mut spool = Spool::default();
        copy_checked(whole, record, &mut spool)?;
        Ok(spool.finish()?)
    }
}

/// Reads a member without leaving the zip file resident.
struct Member<'a> {
    rest: &'a [u8],
    inflater: Option<DeflateDecoder<&'a [u8]>>,
}

impl Read for Member<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let before = self.rest;
        let count = match &mut self.inflater {
            Some(inflater) => inflater
                .read(buffer)
                .inspect(|_| self.rest = inflater.get_ref())?,
            None => self.rest.read(buffer)?,
        };
        mapping::done_with(&before[..before.len() - self.rest.len()]);
        Ok(count)
    }
}

fn copy_checked(
    mut member: impl Read,
    record: &ZipFileHeaderRecord<'_>,
    mut out: impl Write,
) -> Result<()> {
    let declared = record.uncompressed_size_hint();
    let mut buffer = vec![0; declared.saturating_add(1).min(CHUNK_LEN as u64) as usize];
    let (mut crc, mut size) = (Crc::new(), 0);
    while let count @ 1.. = member.read(&mut buffer).map_err(damaged)? {
        size += count as u64;
        ensure!(
            size <= declared,
            damaged(format!("the member outgrows its declared {declared} bytes"))
        );
        crc.update(&buffer[..count]);
        out.write_all(&buffer[..count])?;
    }
    ensure!(
        size == declared,
        damaged(format!(
            "the member has {size} bytes, not the declared {declared}"
        ))
    );
    ensure!(
        crc.sum() == record.crc32(),
        damaged("the member fails its CRC")
    );
    Ok(())
}
