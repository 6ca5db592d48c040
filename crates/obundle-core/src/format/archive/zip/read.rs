//! Reads a zip file's members. Only those that begin like something with device code are inflated.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::ops::Range;

use flate2::{Crc, Decompress, FlushDecompress, Status};
use offload_bundle::Format;
use rawzip::{CompressionMethod, ZipArchive};

use crate::error::{Cause, OverLimit, Resource};
use crate::format::file::{Access, Checks, Unpack};
use crate::io::source::{Bytes, CHUNK_LEN, Spool};

/// Members this small are always read whole, so that damage cannot disguise one as unwanted.
const SMALL: u64 = 64 << 10;

thread_local! {
    /// Setting one up takes as long as inflating a small member.
    static INFLATER: Cell<Option<Decompress>> = const { Cell::new(None) };
}

pub fn damaged(error: impl std::fmt::Display) -> Cause {
    Cause::Damaged(format!("damaged or truncated zip file: {error}"))
}

pub struct Entry {
    pub name: Vec<u8>,
    pub size: u64,
    pub stored_size: u64,
    pub method: CompressionMethod,
    pub local_header_at: u64,
    pub central_header_at: u64,
    zip: Bytes,
    wayfinder: rawzip::ZipArchiveEntryWayfinder,
    crc: u32,
    is_encrypted: bool,
    /// Set once the member has been held to the limits.
    reservation: Option<Result<(), OverLimit>>,
}

/// The entries of the directory, at most one more than `max_count`, and how it ended.
pub fn entries(zip: &Bytes, max_count: u64) -> (Vec<Entry>, Result<(), Cause>) {
    let mut entries = Vec::new();
    let mut read = || {
        let archive = ZipArchive::from_slice(&**zip).map_err(damaged)?;
        let (mut records, mut stored_total) = (archive.entries(), 0u64);
        while let Some(record) = records.next_entry().map_err(damaged)? {
            stored_total = stored_total.saturating_add(record.compressed_size_hint());
            if stored_total > zip.len() as u64 {
                return Err(damaged("its members overlap"));
            }
            entries.push(Entry {
                name: record.file_path().as_ref().to_vec(),
                size: record.uncompressed_size_hint(),
                stored_size: record.compressed_size_hint(),
                method: record.compression_method(),
                local_header_at: record.local_header_offset(),
                central_header_at: record.central_directory_offset(),
                zip: zip.clone(),
                wayfinder: record.wayfinder(),
                crc: record.crc32(),
                is_encrypted: record.flags().is_encrypted(),
                reservation: None,
            });
            if entries.len() as u64 > max_count {
                return Ok(());
            }
        }
        // Old writers let the count wrap at 16 bits, so it can only be a minimum.
        match entries.len() as u64 >= archive.entries_hint() {
            true => Ok(()),
            false => Err(damaged("its directory ends early")),
        }
    };
    let ending = read();
    (entries, ending)
}

impl Entry {
    /// Where the stored bytes are in the zip file.
    pub fn stored_range(&self) -> Result<Range<usize>, Cause> {
        let archive = ZipArchive::from_slice(&*self.zip).map_err(damaged)?;
        let (start, end) = archive
            .get_entry(self.wayfinder)
            .map_err(damaged)?
            .compressed_data_range();
        Ok(start as usize..end as usize)
    }

    /// Holds the member to the limits now, and not when it is unpacked.
    pub fn reserve(&mut self, access: Access<'_>) {
        if let Ok((_, prefix)) = self.start() {
            self.reservation = Some(self.charge(access, (access.is_wanted)(&prefix)));
        }
    }

    fn is_read_whole(&self, access: Access<'_>, is_wanted: bool) -> bool {
        is_wanted || self.size <= SMALL || access.checks >= Checks::Everything
    }

    /// A member that does not fit leaves room for smaller ones.
    fn charge(&self, access: Access<'_>, is_wanted: bool) -> Result<(), OverLimit> {
        if self.method == CompressionMethod::STORE || !self.is_read_whole(access, is_wanted) {
            return Ok(());
        }
        let resource = if is_wanted {
            Resource::Spooled
        } else {
            Resource::Expansion
        };
        access.budget.check_room(resource, self.size)?;
        access.budget.add(resource, self.size)
    }

    /// A reader that has read as much as tells the member's format, and those bytes.
    fn start(&self) -> Result<(Reader, Vec<u8>), Cause> {
        let inflater = match self.method {
            _ if self.is_encrypted => return Err(Cause::unsupported("it is encrypted")),
            CompressionMethod::STORE => None,
            CompressionMethod::DEFLATE => {
                let used = INFLATER.take().map(|mut inflater| {
                    inflater.reset(false);
                    inflater
                });
                Some(used.unwrap_or_else(|| Decompress::new(false)))
            }
            other => {
                let reason = format!("zip compression method {other} is not supported");
                return Err(Cause::Unsupported(reason));
            }
        };
        let mut reader = Reader {
            rest: self.zip.slice(self.stored_range()?),
            inflater,
            has_ended: false,
        };
        let mut prefix = vec![0; Format::PREFIX_LEN];
        let mut filled = 0;
        while let count @ 1.. = reader.read(&mut prefix[filled..]).map_err(damaged)? {
            filled += count;
        }
        prefix.truncate(filled);
        Ok((reader, prefix))
    }

    /// Copies all of the member, and checks its size and its CRC.
    fn copy(&self, prefix: &[u8], mut reader: Reader, mut out: impl Write) -> Result<(), Cause> {
        let declared = self.size;
        let mut buffer = vec![0; declared.saturating_add(1).min(CHUNK_LEN as u64) as usize];
        let (mut crc, mut size, mut chunk) = (Crc::new(), 0, prefix);
        while !chunk.is_empty() {
            size += chunk.len() as u64;
            if size > declared {
                return Err(damaged(format!(
                    "the member outgrows its declared {declared} bytes"
                )));
            }
            crc.update(chunk);
            out.write_all(chunk)?;
            let count = reader.read(&mut buffer).map_err(damaged)?;
            chunk = &buffer[..count];
        }
        if size < declared {
            return Err(damaged(format!(
                "the member has {size} bytes, not the declared {declared}"
            )));
        }
        match crc.sum() == self.crc {
            true => Ok(()),
            false => Err(damaged("the member fails its CRC")),
        }
    }
}

impl Unpack for Entry {
    fn unpack(&self, access: Access<'_>) -> Result<Bytes, Cause> {
        let (reader, prefix) = self.start()?;
        let is_wanted = (access.is_wanted)(&prefix);
        if !self.is_read_whole(access, is_wanted) {
            reader.rest.release();
            return Ok(prefix.into());
        }
        self.reservation
            .unwrap_or_else(|| self.charge(access, is_wanted))?;
        if self.method == CompressionMethod::STORE {
            self.copy(&prefix, reader, io::sink())?;
            return Ok(self.zip.slice(self.stored_range()?));
        }
        if !is_wanted {
            return self
                .copy(&prefix, reader, io::sink())
                .map(|()| prefix.into());
        }
        let mut spool = Spool::expecting(self.size);
        self.copy(&prefix, reader, &mut spool)?;
        Ok(spool.finish()?)
    }
}

/// Reads a member without leaving the zip file resident.
struct Reader {
    rest: Bytes,
    inflater: Option<Decompress>,
    has_ended: bool,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended || buffer.is_empty() {
            return Ok(0);
        }
        let (consumed, count) = match &mut self.inflater {
            Some(inflater) => {
                let before = (inflater.total_in(), inflater.total_out());
                let status = inflater.decompress(&self.rest, buffer, FlushDecompress::None)?;
                self.has_ended = status == Status::StreamEnd;
                let consumed = (inflater.total_in() - before.0) as usize;
                (consumed, (inflater.total_out() - before.1) as usize)
            }
            None => (&self.rest[..]).read(buffer).map(|count| (count, count))?,
        };
        self.rest.slice(0..consumed).release();
        self.rest = self.rest.slice(consumed..self.rest.len());
        Ok(count)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(inflater) = self.inflater.take() {
            INFLATER.set(Some(inflater));
        }
    }
}
