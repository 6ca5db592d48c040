//! Static libraries, in each flavour of `ar`.

use offload_bundle::{Format, archive};

use crate::error::Cause;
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

    fn rebuild(&self, input: &Input<'_>, parts: Parts) -> Result<Rebuilt, Cause> {
        let (mut contents, mut inputs) = (Vec::new(), vec![input.bytes]);
        for change in &parts.members {
            contents.push(match change {
                Change::Keep => None,
                Change::Remove => {
                    return Err(Cause::unsupported(
                        "a member of a static library cannot be removed",
                    ));
                }
                Change::Replace(new) => {
                    inputs.extend(new.inputs());
                    Some(new.to_plan())
                }
            });
        }
        let plan = archive::replace_members(input.bytes, contents)?;
        Ok(Rope::from_plan(&plan, inputs).into())
    }
}
