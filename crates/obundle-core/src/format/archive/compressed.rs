//! A file in gzip, xz, zstd or bzip2: a tar archive, or any one file that was compressed.

use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

use super::codec::{Codec, damaged, decode, prefix};
use super::tarball::Tarball;
use super::unread;
use crate::error::{Cause, Refusal, Resource};
use crate::format::file::*;
use crate::io::source::{Bytes, CHUNK_LEN, Spool};

pub struct Compressed;

impl FileFormat for Compressed {
    fn recognises(&self, data: &[u8]) -> bool {
        Codec::detect(data).is_some()
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let (mut rest, access) = (decode(input.bytes)?, input.access);
        let is_verified = access.checks >= Checks::Everything;
        let prefix = match prefix(&mut rest) {
            // Python packages come with broken archives as test data.
            Err(_) if input.place.is_among_data() && !is_verified => {
                return Ok(Some(Absence::Unopened("a damaged compressed file")));
            }
            started => started?,
        };
        if Tarball.recognises(&prefix) {
            drop(rest);
            return Tarball.list(input, sink);
        }
        let name = input.place.file_name();
        let name = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
        let is_wanted = (access.is_wanted)(&prefix);
        let (mut spool, mut buffer) = (Spool::default(), Vec::new());
        let mut stream = prefix.as_slice().chain(rest);
        if is_wanted || is_verified {
            buffer.resize(CHUNK_LEN, 0);
        }
        while !buffer.is_empty()
            && let count @ 1.. = stream.read(&mut buffer).map_err(damaged)?
        {
            if is_wanted {
                access.budget.add(Resource::Spooled, count as u64)?;
                spool.write_all(&buffer[..count])?;
            } else {
                access.budget.add(Resource::Expansion, count as u64)?;
            }
        }
        if !is_wanted {
            return Ok(unread::describe(&prefix, name, false));
        }
        let size = spool.position() as u64;
        sink.member(Member {
            name: name.into(),
            contents: Contents::Packed {
                size,
                stored_size: size.min(input.bytes.len() as u64),
                unpack: Arc::new(Unpacked(spool.finish()?)),
            },
        })?;
        Ok(None)
    }

    fn allows(&self, input: &Input<'_>, ranges: &[Range<usize>]) -> Result<Allowed, Refusal> {
        let start = decode(input.bytes).ok().and_then(|it| prefix(it).ok());
        if !start.is_some_and(|start| Tarball.recognises(&start)) {
            return Err(Refusal::ReadOnlyArchive);
        }
        Tarball.allows(input, ranges)
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        Tarball.rebuild(input, parts)
    }
}

struct Unpacked(Bytes);

impl Unpack for Unpacked {
    fn unpack(&self, _: Access<'_>) -> Result<Bytes, Cause> {
        Ok(self.0.clone())
    }
}
