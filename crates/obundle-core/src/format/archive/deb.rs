//! Debian packages: an `ar` archive with the files in `data.tar`, and their list in `control.tar`.

use std::ops::Range;
use std::path::Path;

use offload_bundle::archive;

use super::stack::Stack;
use super::tar::{Headers, Rewriter, Tar};
use crate::error::{Cause, Refusal};
use crate::format::file::*;
use crate::io::os::{path_from_bytes, within_root};
use crate::io::source::{Bytes, Rope};

/// That of Ubuntu's packages.
const ZSTD_LEVEL: i32 = 19;

pub struct Deb;

/// The position among the archive's members, the name and the bytes.
type Part = (usize, String, Bytes);

fn find(deb: &Bytes, start: &str) -> Result<Option<Part>, Cause> {
    for (position, member) in archive::members(deb)?.enumerate() {
        let member = member?;
        let name = String::from_utf8_lossy(member.name);
        if let Some(range) = member.range.filter(|_| name.starts_with(start)) {
            return Ok(Some((position, name.into(), deb.slice(range))));
        }
    }
    Ok(None)
}

/// With the position of each layer in the archive, and any damage.
type Opened = (Stack, Vec<usize>, Result<(), Cause>);

/// The files come first, so that their hashes are known when the list is written.
fn open(input: &Input<'_>) -> Result<Opened, Cause> {
    let (mut layers, mut positions, mut endings) = (Vec::new(), Vec::new(), Ok(()));
    for (start, root) in [("data.tar", ""), ("control.tar", "DEBIAN")] {
        let Some((position, name, bytes)) = find(input.bytes, start)? else {
            if layers.is_empty() {
                return Err(Cause::Damaged("the package has no data.tar".into()));
            }
            continue;
        };
        let (tar, ending) = Tar::open(&bytes, input.access, false);
        input.access.budget.check()?;
        endings = endings.and(ending);
        layers.push((tar, Some(name), root));
        positions.push(position);
    }
    Ok((Stack::of(layers, input.access), positions, endings))
}

impl FileFormat for Deb {
    fn recognises(&self, data: &[u8]) -> bool {
        data.starts_with(b"!<arch>\ndebian-binary")
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        sink.begin_package();
        // A bare LZMA stream has no signature, and would pass for a damaged tar.
        if find(input.bytes, "data.tar.lzma")?.is_some() {
            return Ok(Some(Absence::Unopened("a Debian package in bare LZMA")));
        }
        let (stack, _, ending) = open(input)?;
        stack.list(sink)?;
        ending.map(|()| None)
    }

    fn allows(&self, input: &Input<'_>, _: &[Range<usize>]) -> Result<Allowed, Refusal> {
        match find(input.bytes, "_gpg") {
            Ok(None) => Ok(Allowed::default()),
            _ => Err(Refusal::Signed),
        }
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        let (stack, positions, ending) = open(input)?;
        ending?;
        let new = stack.rebuild(&parts, 0, ZSTD_LEVEL)?;
        let mut members = vec![None; archive::members(input.bytes)?.count()];
        for (position, written) in positions.iter().zip(new.layers) {
            members[*position] = written.map(|it| it.stored);
        }
        if let Some((position, _, old)) = find(input.bytes, "control.tar")?
            && new.growth_in_kib != 0
        {
            let control = members[position].as_ref().map_or(Ok(old), Rope::to_bytes)?;
            members[position] = Some(resize(&control, new.growth_in_kib, input.access)?);
        }
        let contents = members.iter().map(|it| it.as_ref().map(Rope::to_plan));
        let plan = archive::replace_members(input.bytes, contents.collect())?;
        let inputs = members.iter().flatten().flat_map(Rope::inputs);
        Ok(Rebuilt {
            rope: Rope::from_plan(&plan, inputs.chain([input.bytes])),
            remarks: new.remarks,
        })
    }
}

/// `control.tar` with so much added to `Installed-Size`.
fn resize(control: &Bytes, growth_in_kib: i64, access: Access<'_>) -> Result<Rope, Cause> {
    let (tar, ending) = Tar::open(control, access, false);
    ending?;
    let mut rewriter = Rewriter::new(&tar, ZSTD_LEVEL)?;
    for (position, entry) in tar.entries().iter().enumerate() {
        if entry.is_file() && within_root(&path_from_bytes(&entry.name)) == Path::new("control") {
            let headers = Headers::parse(&rewriter.take(entry.start..entry.data.start)?)?;
            let text = crate::package::dpkg::resized(&tar.read(position)?, growth_in_kib);
            rewriter.put(&headers.file(Bytes::from(text).into()))?;
            rewriter.skip_to(entry.end())?;
        }
    }
    Ok(rewriter.finish()?.stored)
}
