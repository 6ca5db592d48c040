//! Files that are one container from their first byte to their last.

use offload_bundle::Format;

use crate::error::Cause;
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

    fn rebuild(&self, input: &Input<'_>, parts: Parts) -> Result<Rebuilt, Cause> {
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

    fn rebuild(&self, input: &Input<'_>, parts: Parts) -> Result<Rebuilt, Cause> {
        Ok(only_container(input, parts))
    }
}

fn only_container(input: &Input<'_>, parts: Parts) -> Rebuilt {
    let new = parts.containers.into_iter().find_map(|slot| slot.new);
    new.unwrap_or_else(|| input.bytes.clone().into()).into()
}
