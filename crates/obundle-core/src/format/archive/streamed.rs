//! Members that can only be read in order. Those that may hold device code are kept in one spool,
//! and of the others only the start.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use offload_bundle::Format;

use crate::error::{Cause, Resource};
use crate::format::file::*;
use crate::format::shares::Shares;
use crate::io::source::{Bytes, CHUNK_LEN, Spool};

/// Enough to say what kind of file went unread.
pub const KEPT_OF_UNWANTED: usize = 512;

/// Reads bytes without leaving them resident.
pub struct Reading(pub Bytes);

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.0[..]).read(buffer)?;
        self.0.slice(0..count).release();
        self.0 = self.0.slice(count..self.0.len());
        Ok(count)
    }
}

/// A stream that can be started again.
#[derive(Clone)]
pub struct Source {
    pub bytes: Bytes,
    pub decode: fn(&Bytes) -> io::Result<Box<dyn Read>>,
}

impl Source {
    /// As much as tells the format of the contents, and a reader for the rest.
    pub fn start(&self) -> Result<(Vec<u8>, Box<dyn Read>), Cause> {
        let mut stream = (self.decode)(&self.bytes)?;
        Ok((prefix(&mut stream)?, stream))
    }
}

pub fn damaged(error: impl std::fmt::Display) -> Cause {
    Cause::Damaged(format!("damaged or truncated archive: {error}"))
}

fn prefix(stream: impl Read) -> Result<Vec<u8>, Cause> {
    let mut prefix = Vec::with_capacity(Format::PREFIX_LEN);
    let mut start = stream.take(Format::PREFIX_LEN as u64);
    start.read_to_end(&mut prefix).map_err(damaged)?;
    Ok(prefix)
}

/// Reads all of the member at some position of a source again.
pub type Reread = fn(&Source, usize) -> Result<Bytes, Cause>;

/// What an archive says of a member.
#[derive(Clone, Copy)]
pub struct Declared {
    pub position: usize,
    pub size: u64,
}

struct Collected {
    name: Vec<u8>,
    declared: Declared,
    kept: Result<Range<usize>, &'static str>,
}

pub struct Collector<'a> {
    access: Access<'a>,
    spool: Spool,
    buffer: Vec<u8>,
    members: Vec<Collected>,
}

impl<'a> Collector<'a> {
    pub fn new(access: Access<'a>) -> Self {
        Collector {
            access,
            spool: Spool::default(),
            buffer: Vec::new(),
            members: Vec::new(),
        }
    }

    /// Reads `stream` to its end, and returns its length.
    fn copy(&mut self, mut stream: impl Read, resource: Resource) -> Result<u64, Cause> {
        self.buffer.resize(CHUNK_LEN, 0);
        let mut size = 0;
        while let count @ 1.. = stream.read(&mut self.buffer).map_err(damaged)? {
            self.access.budget.add(resource, count as u64)?;
            if resource == Resource::Spooled {
                self.spool.write_all(&self.buffer[..count])?;
            }
            size += count as u64;
        }
        Ok(size)
    }

    pub fn skip(&mut self, stream: impl Read) -> Result<u64, Cause> {
        self.copy(stream, Resource::Expansion)
    }

    pub fn add(
        &mut self,
        name: Vec<u8>,
        mut stream: impl Read,
        declared: Option<Declared>,
    ) -> Result<(), Cause> {
        let prefix = prefix(&mut stream)?;
        let (start, is_wanted) = (self.spool.position(), (self.access.is_wanted)(&prefix));
        let resource = match is_wanted {
            true => Resource::Spooled,
            false => Resource::Expansion,
        };
        let expected = declared.map(|declared| declared.size);
        (self.access.budget).check_room(resource, expected.unwrap_or(0))?;
        let size = self.copy(prefix.as_slice().chain(stream), resource)?;
        if expected.is_some_and(|expected| expected != size) {
            return Err(damaged("it ends within a member"));
        }
        if !is_wanted {
            (self.spool).write_all(&prefix[..prefix.len().min(KEPT_OF_UNWANTED)])?;
        }
        self.members.push(Collected {
            name,
            declared: declared.unwrap_or(Declared { position: 0, size }),
            kept: Ok(start..self.spool.position()),
        });
        Ok(())
    }

    /// Adds a member that cannot be read, for `reason`.
    pub fn refuse(&mut self, name: Vec<u8>, declared: Declared, reason: &'static str) {
        self.members.push(Collected {
            name,
            declared,
            kept: Err(reason),
        });
    }

    /// Each member is taken to be as well compressed as all of them together.
    pub fn finish(
        self,
        source: &Source,
        reread: Option<Reread>,
        sink: &mut dyn Sink,
    ) -> Result<(), Cause> {
        let spooled = self.spool.finish()?;
        let sizes = self.members.iter().map(|member| member.declared.size);
        let mut shares = Shares::new(source.bytes.len() as u64, sizes);
        for member in self.members {
            let size = member.declared.size;
            let unpack = Arc::new(Streamed {
                kept: member.kept.map(|range| spooled.slice(range)),
                declared: member.declared,
                again: reread.map(|reread| (source.clone(), reread)),
            });
            sink.member(Member {
                name: member.name,
                contents: Contents::Packed {
                    size,
                    stored_size: shares.take(size).min(size),
                    unpack,
                },
            })?;
        }
        Ok(())
    }
}

struct Streamed {
    kept: Result<Bytes, &'static str>,
    declared: Declared,
    again: Option<(Source, Reread)>,
}

impl Unpack for Streamed {
    fn unpack(&self, access: Access<'_>) -> Result<Bytes, Cause> {
        let kept = self.kept.clone().map_err(Cause::unsupported)?;
        match &self.again {
            Some((source, reread))
                if (kept.len() as u64) < self.declared.size && (access.is_wanted)(&kept) =>
            {
                access.budget.add(Resource::Spooled, self.declared.size)?;
                reread(source, self.declared.position)
            }
            _ => Ok(kept),
        }
    }
}
