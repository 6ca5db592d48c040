//! A code object that is a file of its own, seen as a container of one image.

use gpu_code_object::CodeObject;

use super::interface::*;
use crate::error::Cause;
use crate::image_info::ImageInfo;
use crate::source::{Bytes, Rope};

pub struct Bare;

impl ContainerFormat for Bare {
    fn open(&self, bytes: &Bytes, _: &Opening<'_>) -> Result<Table, Cause> {
        let label = CodeObject::parse(bytes)?.target().to_string();
        Ok(single(&label, bytes))
    }
}

pub fn single(label: &str, payload: &Bytes) -> Table {
    let entry = Entry {
        info: ImageInfo::labelled(label, payload.len() as u64),
        architecture: Some(String::new()),
    };
    Table {
        layout: Layout::Bare,
        header: None,
        entries: vec![entry],
        payloads: Box::new(Single(payload.clone())),
    }
}

struct Single(Bytes);

impl Payloads for Single {
    fn get(&self, _: usize) -> Result<Bytes, Cause> {
        Ok(self.0.clone())
    }

    fn rebuild(
        &self,
        _: &[ImageInfo],
        changes: &[Change<Bytes>],
        _: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        match &changes[0] {
            Change::Keep => Ok(None),
            Change::Remove => Err(Cause::unsupported("its only image cannot be taken out")),
            Change::Replace(new) => Ok(Some(new.clone().into())),
        }
    }
}
