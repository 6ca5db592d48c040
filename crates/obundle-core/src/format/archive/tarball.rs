//! A tar file, which may be a saved container image.

use std::ops::Range;

use ::tar::Header;

use super::codec::ZSTD_LEVEL;
use super::image::{self, Store};
use super::stack::Stack;
use super::tar::{BLOCK_LEN, Tar};
use crate::error::{Cause, Refusal};
use crate::format::file::*;
use crate::io::source::Rope;

pub struct Tarball;

impl FileFormat for Tarball {
    fn recognises(&self, data: &[u8]) -> bool {
        // The magic alone could be a word in a text. The oldest format has only the checksum.
        (data.get(..BLOCK_LEN)).is_some_and(|block| {
            let header = Header::from_byte_slice(block);
            let is_right = |stated| {
                let mut summed = header.clone();
                summed.set_cksum();
                summed.cksum().is_ok_and(|sum| sum == stated)
            };
            (header.cksum())
                .is_ok_and(|stated| block[257..].starts_with(b"ustar") || is_right(stated))
        })
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    /// The members before any damage are still listed.
    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let (tar, ending) = Tar::open(input.bytes, input.access, false);
        input.access.budget.check()?;
        sink.begin_package();
        match Store::in_archive(&tar, input.access)? {
            Some(store) => ending.and_then(|()| image::list(&store, input.access, sink))?,
            None => {
                Stack::of(vec![(tar, None, "")], input.access).list(sink)?;
                ending?;
            }
        }
        Ok(None)
    }

    fn allows(&self, _: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        Ok(Allowed::default())
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        let (tar, ending) = Tar::open(input.bytes, input.access, false);
        ending?;
        if let Some(store) = Store::in_archive(&tar, input.access)? {
            let edits = image::rebuild(&store, input.access, &parts)?;
            return Ok(Rebuilt {
                rope: edits.apply_to_archive(&tar)?,
                remarks: edits.remarks,
            });
        }
        let stack = Stack::of(vec![(tar, None, "")], input.access);
        let mut new = stack.rebuild(&parts, 0, ZSTD_LEVEL)?;
        let unchanged = || Rope::from(input.bytes.clone());
        Ok(Rebuilt {
            rope: new.layers.remove(0).map_or_else(unchanged, |it| it.stored),
            remarks: new.remarks,
        })
    }
}
