//! Files that are one container from their first byte to their last.

use std::ops::Range;

use offload_bundle::Format;

use crate::error::{Cause, Refusal};
use crate::format::container::{Extent, bare, bundle};
use crate::format::file::*;

pub struct CodeObject;

impl FileFormat for CodeObject {
    fn recognises(&self, data: &[u8]) -> bool {
        super::code_format(data).is_some()
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        sink.container(Extent::whole(&bare::Bare, input.bytes))?;
        Ok(None)
    }

    fn allows(&self, input: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        match bare::has_other_data(input.bytes) {
            Some(true) => Err(Refusal::UnknownBytes),
            _ => Ok(Allowed::default()),
        }
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        Ok(only_container(input, parts))
    }
}

pub struct TextBundle;

impl FileFormat for TextBundle {
    fn recognises(&self, prefix: &[u8]) -> bool {
        matches!(Format::detect(prefix), Some(Format::Text(_)))
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        sink.container(Extent::whole(&bundle::Text, input.bytes))?;
        Ok(None)
    }

    fn allows(&self, _: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        Ok(Allowed::default())
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        Ok(only_container(input, parts))
    }
}

fn only_container(input: &Input<'_>, parts: Parts<'_>) -> Rebuilt {
    let new = parts.containers.into_iter().find_map(|slot| slot.new);
    new.unwrap_or_else(|| input.bytes.clone().into()).into()
}
