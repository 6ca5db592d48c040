//! `.conda` packages: a zip file with one tar stream for `info/`, and one for the other files.

use super::{read, write};
use crate::error::Cause;
use crate::format::archive::stack::Stack;
use crate::format::archive::tar::Tar;
use crate::format::container::Change;
use crate::format::file::*;

/// That of conda's own tools.
const ZSTD_LEVEL: i32 = 19;

pub struct Conda {
    /// The position of each layer in the zip file.
    positions: Vec<usize>,
    entry_count: usize,
    stack: Stack,
}

impl Conda {
    /// `None` if the zip file with these entries is no such package.
    pub fn open(entries: &[read::Entry], access: Access<'_>) -> Result<Option<Conda>, Cause> {
        let is_half = |name: &[u8], start| name.starts_with(start) && name.ends_with(b".tar.zst");
        let find = |start| entries.iter().position(|it| is_half(&it.name, start));
        let is_known = |(position, entry): (usize, &read::Entry), halves: [usize; 2]| {
            halves.contains(&position) || entry.name == b"metadata.json"
        };
        let (Some(files), Some(info)) = (find(&b"pkg-"[..]), find(b"info-")) else {
            return Ok(None);
        };
        if !entries
            .iter()
            .enumerate()
            .all(|it| is_known(it, [files, info]))
        {
            return Ok(None);
        }
        let mut layers = Vec::new();
        // The files come first, so that their hashes are known when `info/` is written.
        for entry in [&entries[files], &entries[info]] {
            let (tar, ending) = Tar::open(&entry.unpack(access)?, access, false);
            ending?;
            layers.push((tar, Some(String::from_utf8_lossy(&entry.name).into()), ""));
        }
        Ok(Some(Conda {
            positions: vec![files, info],
            entry_count: entries.len(),
            stack: Stack::of(layers, access),
        }))
    }

    pub fn list(&self, sink: &mut dyn Sink) -> Result<(), Cause> {
        self.stack.list(sink)
    }

    pub fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        // conda links files itself, and patches some under each name.
        let parts = Parts {
            may_link: &|_| false,
            ..parts
        };
        let new = self.stack.rebuild(&parts, 0, ZSTD_LEVEL)?;
        let member = |position| {
            let layer = self.positions.iter().position(|it| *it == position);
            let written = layer.and_then(|layer| new.layers[layer].as_ref());
            Ok(written.map_or(Change::Keep, |it| Change::Replace(it.stored.clone())))
        };
        let halves = Parts {
            member_count: self.entry_count,
            member: &member,
            ..parts
        };
        Ok(Rebuilt {
            rope: write::rebuild(input, halves)?.rope,
            remarks: new.remarks,
        })
    }
}
