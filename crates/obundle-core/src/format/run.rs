//! A file of containers that follow one another, such as a `.hipfb` or a `.fatbin`.

use std::ops::Range;

use super::scan;
use crate::error::{Cause, Refusal};
use crate::format::container;
use crate::format::file::*;
use crate::io::source::Rope;

pub struct Run;

impl FileFormat for Run {
    fn recognises(&self, prefix: &[u8]) -> bool {
        container::recognise(prefix).is_some()
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        scan::run(input, 0..input.bytes.len(), |_, _| None, sink)?;
        Ok(None)
    }

    fn allows(&self, _: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        Ok(Allowed::default())
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        let (bytes, mut rope, mut at) = (input.bytes, Rope::default(), 0);
        for slot in parts.containers {
            let (range, Some(new)) = (slot.extent.range(), slot.new) else {
                continue;
            };
            rope.push(bytes.slice(at..range.start));
            rope.append(new);
            at = range.end;
            if parts.keep_layout {
                if rope.len() > at as u64 {
                    return Err(Refusal::DoesNotFit.into());
                }
                rope.pad_to(at as u64);
            } else if at < bytes.len() {
                // What follows keeps its alignment, at which its reader may rely on finding it.
                let alignment = slot.extent.format.alignment();
                rope.pad_to(rope.len() + (at as u64).wrapping_sub(rope.len()) % alignment);
            }
        }
        rope.push(bytes.slice(at..bytes.len()));
        Ok(rope.into())
    }
}
