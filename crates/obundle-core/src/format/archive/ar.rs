//! Static libraries, in each flavour of `ar`.

use std::ops::Range;

use offload_bundle::{Format, archive};

use crate::error::{Cause, Refusal};
use crate::format::container::Change;
use crate::format::file::*;
use crate::io::source::Rope;

pub struct Ar;

impl FileFormat for Ar {
    fn recognises(&self, prefix: &[u8]) -> bool {
        Format::detect(prefix) == Some(Format::Archive)
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        for member in archive::members(input.bytes)? {
            let member = member?;
            let name = member.name.to_vec();
            let contents = match (member.range, input.path) {
                (Some(range), _) => {
                    input.bytes.slice(range.clone()).release();
                    Contents::Stored(input.bytes.slice(range))
                }
                (None, Some(path)) => Contents::Thin {
                    archive: path.to_owned(),
                    name: name.clone(),
                },
                (None, None) => {
                    let reason = "a thin archive inside another file cannot be followed";
                    return Err(Cause::unsupported(reason));
                }
            };
            sink.member(Member { name, contents })?;
        }
        Ok(None)
    }

    fn allows(&self, input: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        if input.bytes.starts_with(b"!<thin>") {
            return Err(Refusal::ThinArchive);
        }
        Ok(Allowed::default())
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        let members = parts.map_members(|_, change| match change {
            Change::Keep => Ok(None),
            Change::Remove => Err(Refusal::NotInPackage.into()),
            Change::Replace(new) => Ok(Some(new)),
        })?;
        let contents = members
            .iter()
            .map(|new| new.as_ref().map(Rope::to_plan))
            .collect();
        let inputs = members
            .iter()
            .flatten()
            .flat_map(Rope::inputs)
            .chain([input.bytes]);
        let plan = archive::replace_members(input.bytes, contents)?;
        Ok(Rope::from_plan(&plan, inputs).into())
    }
}
