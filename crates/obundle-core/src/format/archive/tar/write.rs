//! Copies a tar stream into the same codec, with other bytes for some of its entries.

use std::io::{self, BufReader, Read, Write};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::Tar;
use super::cursor::Cursor;
use crate::error::Cause;
use crate::format::archive::codec::{Codec, Encoder};
use crate::io::source::{Bytes, CHUNK_LEN, Rope, Spool};

pub struct Written {
    pub stored: Rope,
    /// The SHA-256 of the decoded stream, as `sha256:HEX`, if that is not what is stored.
    pub digest: Option<String>,
}

/// The SHA-256, as `sha256:HEX`.
pub fn digest(contents: &Rope) -> io::Result<String> {
    let (mut hasher, len) = (Sha256::new(), contents.len().min(CHUNK_LEN as u64));
    let mut reader = BufReader::with_capacity(len as usize, contents.reader());
    io::copy(&mut reader, &mut hasher)?;
    Ok(format!("sha256:{:x}", hasher.finalize()))
}

/// Its methods take offsets in the old stream, each after the last.
pub struct Rewriter {
    old: Cursor,
    new: Output,
}

enum Piece {
    Kept(Rope),
    Spooled(Range<usize>),
}

enum Output {
    /// What is unchanged is not copied.
    Plain {
        old: Bytes,
        pieces: Vec<Piece>,
        spool: Spool,
    },
    Encoded(Box<(Encoder, Sha256)>),
}

impl Rewriter {
    pub fn new(tar: &Tar, zstd_level: i32) -> io::Result<Rewriter> {
        let new = match Codec::detect(&tar.stored) {
            Some(codec) => {
                Output::Encoded(Box::new((Encoder::new(codec, zstd_level)?, Sha256::new())))
            }
            None => Output::Plain {
                old: tar.stored.clone(),
                pieces: Vec::new(),
                spool: Spool::default(),
            },
        };
        let old = Cursor::new(&tar.stored, false)?;
        Ok(Rewriter { old, new })
    }

    pub fn copy_until(&mut self, end: u64) -> Result<(), Cause> {
        let Output::Plain { old, pieces, .. } = &mut self.new else {
            return (self.old).copy_until(end, |bytes| Ok(self.new.put(bytes)?));
        };
        let start = self.old.position() as usize;
        self.old.skip_to(end)?;
        pieces.push(Piece::Kept(
            old.slice(start..self.old.position() as usize).into(),
        ));
        Ok(())
    }

    pub fn skip_to(&mut self, position: u64) -> Result<(), Cause> {
        self.old.skip_to(position)
    }

    /// Takes old bytes out, and copies those before them.
    pub fn take(&mut self, range: Range<u64>) -> Result<Bytes, Cause> {
        self.copy_until(range.start)?;
        self.old.take_range(range)
    }

    pub fn put(&mut self, rope: &Rope) -> io::Result<()> {
        let mut buffer = vec![0; rope.len().min(CHUNK_LEN as u64) as usize];
        let mut reader = rope.reader();
        while let count @ 1.. = reader.read(&mut buffer)? {
            self.new.put(&buffer[..count])?;
        }
        Ok(())
    }

    /// Like [`put`](Self::put), for bytes that lie in files already, and may stay there.
    pub fn splice(&mut self, rope: Rope) -> io::Result<()> {
        let Output::Plain { pieces, .. } = &mut self.new else {
            return self.put(&rope);
        };
        pieces.push(Piece::Kept(rope));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Written, Cause> {
        self.copy_until(u64::MAX)?;
        Ok(match self.new {
            Output::Plain { pieces, spool, .. } => {
                let (new, mut stored) = (spool.finish()?, Rope::default());
                for piece in pieces {
                    match piece {
                        Piece::Kept(rope) => stored.append(rope),
                        Piece::Spooled(range) => stored.push(new.slice(range)),
                    }
                }
                Written {
                    stored,
                    digest: None,
                }
            }
            Output::Encoded(encoding) => Written {
                stored: encoding.0.finish()?.into(),
                digest: Some(format!("sha256:{:x}", encoding.1.finalize())),
            },
        })
    }
}

impl Output {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Output::Plain { pieces, spool, .. } => {
                let start = spool.position();
                pieces.push(Piece::Spooled(start..start + bytes.len()));
                spool.write_all(bytes)
            }
            Output::Encoded(encoding) => {
                encoding.1.update(bytes);
                encoding.0.put(bytes)
            }
        }
    }
}
