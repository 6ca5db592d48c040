//! An entry's headers. They are changed where they must be, and otherwise keep their bytes, so
//! that owners, modes, times and extended attributes stay.

use std::ops::Range;

use tar::{EntryType, Header};

use super::BLOCK_LEN;
use crate::error::Cause;
use crate::format::archive::codec::damaged;
use crate::io::source::Rope;

const NAME: Range<usize> = 0..100;
const LINK_NAME: Range<usize> = 157..257;
/// In the ustar format, the first part of the name.
const NAME_PREFIX: Range<usize> = 345..500;
/// In GNU's format, the map of holes and the size with them.
const SPARSE_MAP: Range<usize> = 386..495;

#[derive(Clone)]
pub struct Headers {
    /// Those for long names and pax records, each with its contents.
    extensions: Vec<(Header, Vec<u8>)>,
    main: Header,
}

impl Headers {
    pub fn parse(mut raw: &[u8]) -> Result<Headers, Cause> {
        let cut = || damaged("a header ends early");
        let mut extensions = Vec::new();
        loop {
            let (block, rest) = raw.split_at_checked(BLOCK_LEN).ok_or_else(cut)?;
            let main = Header::from_byte_slice(block).clone();
            if !matches!(main.entry_type().as_byte(), b'x' | b'L' | b'K') {
                return Ok(Headers { extensions, main });
            }
            let len = main.entry_size().map_err(damaged)? as usize;
            extensions.push((main, rest.get(..len).ok_or_else(cut)?.to_vec()));
            raw = (rest.get(len.next_multiple_of(BLOCK_LEN)..)).ok_or_else(cut)?;
        }
    }

    pub fn renamed(mut self, name: &[u8]) -> Headers {
        if self.main.as_ustar().is_some() {
            self.main.as_mut_bytes()[NAME_PREFIX].fill(0);
        }
        self.set_text(NAME, EntryType::GNULongName, "path", name);
        self
    }

    /// The entry as a regular file with these contents.
    pub fn file(mut self, contents: Rope) -> Rope {
        self.set_kind(EntryType::Regular, contents.len(), b"");
        let mut rope = self.into_rope();
        rope.append(contents);
        rope.pad_to(rope.len().next_multiple_of(BLOCK_LEN as u64));
        rope
    }

    pub fn hard_link(mut self, target: &[u8]) -> Rope {
        self.set_kind(EntryType::Link, 0, target);
        self.into_rope()
    }

    pub fn symlink(mut self, target: &[u8]) -> Rope {
        self.set_kind(EntryType::Symlink, 0, target);
        self.into_rope()
    }

    /// The records that give a file its owner, its mode and its extended attributes.
    pub fn access_rights(&self) -> Vec<u8> {
        let mut rights = self.main.as_bytes()[100..124].to_vec();
        let is_pax = |(header, _): &&(Header, Vec<u8>)| header.entry_type() == EntryType::XHeader;
        for (_, text) in self.extensions.iter().filter(is_pax) {
            rights.extend(records(text, |key| {
                !["path", "size", "mtime", "atime", "ctime"].contains(&key)
            }));
        }
        rights
    }

    fn set_kind(&mut self, kind: EntryType, size: u64, target: &[u8]) {
        if self.main.entry_type().is_gnu_sparse() {
            self.main.as_mut_bytes()[SPARSE_MAP].fill(0);
        }
        if self.main.entry_type() != kind {
            self.main.set_entry_type(kind);
        }
        self.main.set_size(size);
        self.remove_record("size");
        self.set_text(LINK_NAME, EntryType::GNULongLink, "linkpath", target);
    }

    /// A long text goes into GNU's kind of header, since dpkg takes no pax records.
    fn set_text(&mut self, field: Range<usize>, long: EntryType, key: &str, text: &[u8]) {
        self.remove_record(key);
        self.extensions.retain(|(it, _)| it.entry_type() != long);
        let (field, len) = (&mut self.main.as_mut_bytes()[field], text.len());
        field.fill(0);
        field[..len.min(NAME.end)].copy_from_slice(&text[..len.min(NAME.end)]);
        if len > NAME.end {
            let header = blank(long, b"././@LongLink");
            self.extensions.push((header, [text, b"\0"].concat()));
        }
    }

    fn remove_record(&mut self, key: &str) {
        self.extensions.retain_mut(|(header, text)| {
            if header.entry_type() == EntryType::XHeader {
                *text = records(text, |it| it != key);
            }
            !text.is_empty()
        });
    }

    fn into_rope(mut self) -> Rope {
        let mut bytes = Vec::new();
        for (mut header, text) in self.extensions {
            header.set_size(text.len() as u64);
            header.set_cksum();
            bytes.extend(header.as_bytes());
            bytes.extend(text);
            bytes.resize(bytes.len().next_multiple_of(BLOCK_LEN), 0);
        }
        self.main.set_cksum();
        bytes.extend(self.main.as_bytes());
        let mut rope = Rope::default();
        rope.push(bytes);
        rope
    }
}

/// The pax records whose keys are wanted. They go by their lengths, since a value may hold any byte.
fn records(mut text: &[u8], is_wanted: impl Fn(&str) -> bool) -> Vec<u8> {
    let mut kept = Vec::new();
    while !text.is_empty() {
        let mut words = text.splitn(3, |byte| matches!(byte, b' ' | b'='));
        let mut word = || str::from_utf8(words.next()?).ok();
        let len = word().and_then(|it| it.parse().ok()).filter(|len| *len > 0);
        let key = word().unwrap_or_default();
        let (record, rest) =
            (len.and_then(|len| text.split_at_checked(len))).unwrap_or((text, &[]));
        if is_wanted(key) {
            kept.extend(record);
        }
        text = rest;
    }
    kept
}

fn blank(kind: EntryType, name: &[u8]) -> Header {
    let mut header = Header::new_gnu();
    header.as_mut_bytes()[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// The entry that hides the files of lower layers that are called `name`.
pub fn whiteout(name: &[u8]) -> Rope {
    let start = name
        .iter()
        .rposition(|it| *it == b'/')
        .map_or(0, |it| it + 1);
    let headers = Headers {
        extensions: Vec::new(),
        main: blank(EntryType::Regular, b""),
    };
    let name = [&name[..start], b".wh.", &name[start..]].concat();
    headers.renamed(&name).file(Rope::default())
}
