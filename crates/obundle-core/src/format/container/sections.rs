//! A bundle that is stored as sections of a host object.

use std::ops::Range;

use offload_bundle::host::{self, Object};

use super::bundle;
use super::interface::*;
use crate::error::Cause;
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::source::{Bytes, Rope};

pub struct Sections;

impl ContainerFormat for Sections {
    fn open(&self, bytes: &Bytes, _: &Opening<'_>) -> Result<Table, Cause> {
        let entries = Object::parse(bytes)?.entries()?;
        let ranges = entries.iter().map(offload_bundle::Entry::range).collect();
        Ok(Table {
            layout: Layout::Sections,
            header: None,
            entries: entries.into_iter().map(bundle::describe).collect(),
            payloads: Box::new(FatObject {
                object: bytes.clone(),
                ranges,
            }),
        })
    }
}

struct FatObject {
    object: Bytes,
    ranges: Vec<Range<usize>>,
}

impl Payloads for FatObject {
    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        Ok(self.object.slice(self.ranges[index].clone()))
    }

    /// The host's section is only a placeholder for the object itself.
    fn as_file(&self, kind: Kind, payload: &Bytes) -> Result<Rope, Cause> {
        if kind != Kind::Host {
            return Ok(payload.clone().into());
        }
        let plan = Object::parse(&self.object)?.retain_entries(|_| false)?;
        Ok(Rope::from_plan(&plan, [&self.object]))
    }

    fn rebuild(
        &self,
        _: &[ImageInfo],
        changes: &[Change<Bytes>],
        _: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        if changes.iter().all(Change::is_keep) {
            return Ok(None);
        }
        let mut inputs = vec![&self.object];
        let changes = changes.iter().map(|change| match change {
            Change::Keep => host::Change::Keep,
            Change::Remove => host::Change::Remove,
            Change::Replace(new) => {
                inputs.push(new);
                host::Change::Replace(offload_bundle::Plan::of(&**new))
            }
        });
        let plan = Object::parse(&self.object)?.replace_entries(changes.collect())?;
        Ok(Some(Rope::from_plan(&plan, inputs)))
    }
}
