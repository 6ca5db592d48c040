//! Zip files, such as wheels.

mod conda;
mod read;
mod write;

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Cause, Refusal, Resource};
use crate::format::file::*;
use conda::Conda;

pub struct Zip;

impl FileFormat for Zip {
    fn recognises(&self, prefix: &[u8]) -> bool {
        prefix.starts_with(b"PK\x03\x04") || prefix.starts_with(b"PK\x05\x06")
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        sink.begin_package();
        let budget = input.access.budget;
        let (entries, ending) = read::entries(input.bytes, budget.limit(Resource::Entries));
        if let Some(package) = Conda::open(&entries, input.access)? {
            package.list(sink)?;
            return ending.map(|()| None);
        }
        let total = entries
            .iter()
            .map(|entry| entry.size)
            .fold(0, u64::saturating_add);
        // Members are unpacked in any order. If not all can fit, the order of the table decides.
        let may_not_fit = budget.check_room(Resource::Spooled, total).is_err();
        for mut entry in entries {
            if may_not_fit {
                entry.reserve(input.access);
            }
            sink.member(Member {
                name: std::mem::take(&mut entry.name),
                contents: Contents::Packed {
                    size: entry.size,
                    stored_size: entry.stored_size,
                    unpack: Arc::new(entry),
                },
            })?;
        }
        ending.map(|()| None)
    }

    fn allows(&self, input: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        let refusal = |cause: Cause| cause.refusal().unwrap_or(Refusal::UnknownBytes);
        write::check_allowed(input.bytes).map_err(refusal)?;
        Ok(Allowed::default())
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        match Conda::open(&read::entries(input.bytes, u64::MAX).0, input.access)? {
            Some(package) => package.rebuild(input, parts),
            None => write::rebuild(input, parts),
        }
    }
}
