//! A code object that is in no container, seen as a container of one image.

use std::num::NonZeroU32;

use encoding_rs::{Encoding, UTF_8};
use gpu_code_object::CodeObject;
use gpu_code_object::runtime::entry_id;
use offload_bundle::binary;

use super::bundle;
use super::interface::*;
use crate::error::{Cause, Refusal};
use crate::format::image_info::ImageInfo;
use crate::io::source::{Bytes, Rope};

/// The empty entry that comes first when a code object is put into a bundle, as Tensile does it.
pub const HOST_ID: &str = "host-x86_64-unknown-linux-gnu-";

const PAGE: NonZeroU32 = NonZeroU32::new(bundle::ALIGNMENT as u32).unwrap();

/// One that is a file of its own.
pub struct Bare;

impl ContainerFormat for Bare {
    fn open(&self, bytes: &Bytes, _: &Opening<'_>) -> Result<Table, Cause> {
        let payload = match Encoding::for_bom(bytes).filter(|(encoding, _)| *encoding != UTF_8) {
            Some((encoding, _)) => encoding.decode(bytes).0.into_owned().into_bytes().into(),
            None => bytes.clone(),
        };
        let mut table = single(&CodeObject::parse(&payload)?.target().to_string(), &payload);
        table.entries[0].info.stored_size = bytes.len() as u64;
        Ok(table)
    }
}

/// Whether anything but zeros follows the machine code at the start of `file`, if its end is known.
/// Code objects that follow one another are read as the first of them.
pub fn has_other_data(file: &Bytes) -> Option<bool> {
    let end = CodeObject::parse(file).ok()?.extent()?;
    Some(file[end..].iter().any(|byte| *byte != 0))
}

/// One that lies amid a program's data.
pub struct Embedded;

impl ContainerFormat for Embedded {
    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause> {
        Ok(Table {
            layout: Layout::Embedded,
            ..Bare.open(bytes, context)?
        })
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
        images: &[ImageInfo],
        changes: &[Change<Bytes>],
        compression: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        let code = match &changes[0] {
            Change::Keep => &self.0,
            Change::Remove => return Err(Refusal::LastImage.into()),
            Change::Replace(new) => new,
        };
        if let (Some(compression), Some(label)) = (compression, &images[0].label) {
            let id = entry_id(label, images[0].version);
            let plain = binary::write(&[(HOST_ID, &[][..]), (&id, code)], PAGE)?;
            let compressed = bundle::compress(&Rope::from_plan(&plain, [code]), compression, None)?;
            if compressed.len() < code.len() as u64 && !bundle::has_inner_magic(&compressed)? {
                return Ok(Some(compressed));
            }
        }
        Ok((!changes[0].is_keep()).then(|| code.clone().into()))
    }
}
