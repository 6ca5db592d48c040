//! Images that SYCL's and OpenMP's wrappers put into a linked file with no container around them.

use std::ops::Range;

use gpu_code_object::CodeObject;
use offload_bundle::Format;
use offload_bundle::host::{self, Object, Section};
use zstd::zstd_safe;

use super::embedded;
use crate::error::Cause;
use crate::format::container::scattered::single;
use crate::format::container::{self, Extent};
use crate::format::file::*;
use crate::format::image_info::Kind;
use crate::format::scan;

/// A file whose entry sections hold finished images, and not the input of a device link.
pub struct Wrapped {
    /// Where each image starts, and its size. In file order.
    table: Vec<(usize, u64)>,
}

/// Whether the section is named like an entry of a bundle. PE cuts the name to eight bytes.
pub fn is_for_images(section: &Section<'_>) -> bool {
    section.is_entry() || section.name == b"__CLANG_"
}

impl Wrapped {
    pub fn of(object: &Object<'_>) -> Option<Wrapped> {
        let mut table = object.image_table()?;
        let is_loaded = |section: &Section<'_>| is_for_images(section) && section.is_data;
        table.sort_unstable();
        table.dedup_by_key(|(start, _)| *start);
        (object.sections().iter().any(is_loaded)).then_some(Wrapped { table })
    }

    /// Lists a section that [is for images](is_for_images).
    pub fn list(
        &self,
        input: &Input<'_>,
        name: &str,
        range: Range<usize>,
        sink: &mut dyn Sink,
    ) -> Result<(), Cause> {
        let id = name.strip_prefix(&host::section_name("")).unwrap_or("");
        if id.starts_with("host-") {
            return Ok(());
        }
        let architecture = id.split('-').nth(1).unwrap_or_default();
        let position = |offset| self.table.partition_point(|(start, _)| *start < offset);
        let listed = &self.table[position(range.start)..position(range.end)];
        if listed.is_empty() {
            return list_without_table(input, architecture, range, sink);
        }
        let ends = listed.iter().skip(1).map(|(start, _)| *start);
        for (&(start, size), end) in listed.iter().zip(ends.chain([range.end])) {
            match image(input, architecture, start..end, size) {
                Ok(extent) => sink.container(extent)?,
                Err(cause) => sink.bad_container(start, cause)?,
            }
        }
        Ok(())
    }
}

fn list_without_table(
    input: &Input<'_>,
    architecture: &str,
    range: Range<usize>,
    sink: &mut dyn Sink,
) -> Result<(), Cause> {
    let Some(start) = scan::skip_zeros(input.bytes, range.clone()) else {
        return Ok(());
    };
    let (range, data) = (start..range.end, &input.bytes[start..range.end]);
    if container::recognise(data).is_some() || crate::format::code_format(data).is_some() {
        return embedded::list(input, range, sink).map(drop);
    }
    sink.container(single(input.bytes, architecture, range, None))
}

/// The image of `size` bytes at the start of `room`.
fn image(
    input: &Input<'_>,
    architecture: &str,
    room: Range<usize>,
    size: u64,
) -> Result<Extent, Cause> {
    let (start, data) = (room.start, &input.bytes[room.clone()]);
    // For a compressed image, the table has the size of what is inside.
    if data.starts_with(&zstd_safe::MAGICNUMBER.to_le_bytes()) {
        let stored = zstd_safe::find_frame_compressed_size(data).map_err(|code| {
            offload_bundle::Error::Decompress(zstd_safe::get_error_name(code).into())
        })?;
        let declared = zstd_safe::get_frame_content_size(data).ok().flatten();
        let size = Some(declared.unwrap_or(size));
        return Ok(single(
            input.bytes,
            architecture,
            start..start + stored,
            size,
        ));
    }
    if size > data.len() as u64 {
        let problem = "the image table gives an image more bytes than it has";
        return Err(Cause::Damaged(problem.into()));
    }
    let range = start..start + size as usize;
    match container::recognise(data) {
        Some(_) => scan::measure(input, range).map(|extent| Extent {
            is_embedded: true,
            ..extent
        }),
        None => Ok(single(input.bytes, architecture, range, None)),
    }
}

/// The bare image at the start of `room`, if there is one. Unless it is a code object, which knows
/// its length, it reaches to the next container.
pub fn bare(input: &Input<'_>, room: Range<usize>) -> Option<Extent> {
    let data = &input.bytes[room.clone()];
    let end = match Kind::of(data) {
        kind if kind.is_code_object() => room.start + CodeObject::parse_embedded(data)?.len(),
        Kind::Other if !data.starts_with(b"\x7fELF") => return None,
        Kind::Nested => return None,
        _ => scan::search(input.bytes, room.clone(), Format::find).unwrap_or(room.end),
    };
    (end > room.start).then(|| single(input.bytes, "", room.start..end, None))
}
