//! Debian packages: an `ar` archive with the files in `data.tar`, which may be compressed.

use offload_bundle::archive;

use super::ar;
use crate::error::Cause;
use crate::format::file::*;

pub struct Deb;

impl FileFormat for Deb {
    fn recognises(&self, data: &[u8]) -> bool {
        data.starts_with(b"!<arch>\ndebian-binary")
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        sink.begin_package();
        ar::Ar.list(input, sink)?;
        let mut members = archive::members(input.bytes)?.flatten();
        match members.find(|member| member.name.starts_with(b"data.tar")) {
            None => Err(Cause::Damaged("the package has no data.tar".into())),
            // A bare LZMA stream has no signature, and would pass for a file without device code.
            Some(data) if data.name.ends_with(b".lzma") => {
                Ok(Some(Absence::Unopened("a Debian package in bare LZMA")))
            }
            Some(_) => Ok(None),
        }
    }
}
