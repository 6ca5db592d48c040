//! Searches a program's data for containers and bare code objects.
//!
//! A hit that does not parse whole is data that looks alike, as are the signatures in a library that
//! itself reads fatbins.

use std::io::Read;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use gpu_code_object::{CodeObject, embedded_starts};
use offload_bundle::{Error, Format};
use zstd::zstd_safe;

use crate::error::Cause;
use crate::format::container::{Extent, Handle, Size, bare, scattered};
use crate::format::file::{Input, Sink};
use crate::format::scan::{MAX_FAILURES, measure, search};

const ELF: &[u8] = b"\x7fELF";
const PTX: &[u8] = b".version";
const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8] = b"CCOB";
const FATBIN: &[u8] = b"\x50\xed\x55\xba\x01\0\x10\0";
const OFFLOAD_BINARY: &[u8] = b"\x10\xff\x10\xad";
/// cuBLASLt stores some cubins as bare frames.
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// How IREE starts an executable for HIP or CUDA.
const IREE: [&[u8]; 2] = [b"HIP1", b"CDA1"];

/// One SIMD pass finds them all, and stops at the first, so a container's contents are never read.
static SIGNATURES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build([
            ELF,
            PTX,
            BUNDLE,
            COMPRESSED_BUNDLE,
            FATBIN,
            OFFLOAD_BINARY,
            ZSTD,
        ])
        .expect("seven short patterns are within any limit")
});

enum Hit {
    Found(Extent),
    Damaged(Cause),
    /// Nothing, which took no longer to rule out than to find.
    Lookalike,
    /// Nothing, which may have taken a read to the end of the data to rule out.
    CostlyLookalike,
}

/// Whether a file is a cache entry or a module that has device code behind a short header.
pub fn wraps_code(data: &[u8]) -> bool {
    let start = &data[..data.len().min(Format::PREFIX_LEN)];
    let is_code = |at: usize| match &start[at..] {
        rest if rest.starts_with(ELF) => gpu_code_object::Format::detect(rest).is_some(),
        rest => rest.starts_with(FATBIN) || rest.strip_prefix(BUNDLE).is_some_and(is_count),
    };
    IREE.iter().any(|magic| start.starts_with(magic))
        || SIGNATURES
            .find_iter(start)
            .any(|found| is_code(found.start()))
}

/// As a string, a bundle's signature is followed by text or padding, and not by a count of entries.
fn is_count(table: &[u8]) -> bool {
    (table.first_chunk()).is_some_and(|count| (1..1 << 32).contains(&u64::from_le_bytes(*count)))
}

/// Tells `sink` all that lies in `range`, and returns how many things those are.
pub fn list(
    input: &Input<'_>,
    mut range: Range<usize>,
    sink: &mut dyn Sink,
) -> Result<usize, Cause> {
    let find = |data: &[u8]| SIGNATURES.find(data).map(|found| found.start());
    let (mut found, mut failures) = (0, 0);
    while let Some(at) = search(input.bytes, range.clone(), find) {
        let data = &input.bytes[..range.end];
        let hit = match &data[at..] {
            rest if rest.starts_with(ELF) => elf(data, at),
            rest if rest.starts_with(PTX) => ptx(data, range.start..at),
            rest if rest.starts_with(ZSTD) => {
                frame(input, at..range.end).map_or(Hit::Lookalike, Hit::Found)
            }
            _ => container(input, at..range.end),
        };
        range.start = at + 1;
        found += usize::from(matches!(hit, Hit::Found(_) | Hit::Damaged(_)));
        match hit {
            Hit::Found(mut extent) => {
                (range.start, extent.is_embedded) = (extent.range().end, true);
                input.bytes.slice(extent.range()).release();
                sink.container(extent)?;
            }
            Hit::Damaged(cause) => {
                failures += 1;
                sink.bad_container(at, cause)?;
            }
            Hit::Lookalike => {}
            Hit::CostlyLookalike => failures += 1,
        }
        if failures == MAX_FAILURES {
            let problem = format!("{failures} things in it begin like a container and are none");
            return Err(Cause::Damaged(problem));
        }
    }
    Ok(found)
}

/// The zstd frame at the start of `room`, if it states its length and holds a code object.
fn frame(input: &Input<'_>, room: Range<usize>) -> Option<Extent> {
    let (data, mut start) = (&input.bytes[room.clone()], [0; 64]);
    let size = zstd_safe::get_frame_content_size(data).ok()??;
    zstd::Decoder::with_buffer(data)
        .ok()?
        .read_exact(&mut start)
        .ok()?;
    gpu_code_object::Format::detect(&start).filter(|_| start.starts_with(ELF))?;
    let end = room.start + zstd_safe::find_frame_compressed_size(data).ok()?;
    Some(scattered::single(
        input.bytes,
        "",
        room.start..end,
        Some(size),
    ))
}

fn code_object(data: &[u8], start: usize) -> Option<Hit> {
    let object = CodeObject::parse_embedded(&data[start..])?;
    Some(Hit::Found(Extent {
        format: Handle::Shared(&bare::Embedded),
        start,
        size: Size::plain(object.len() as u64),
        is_embedded: true,
    }))
}

fn elf(data: &[u8], at: usize) -> Hit {
    match gpu_code_object::Format::detect(&data[at..]) {
        Some(_) => code_object(data, at).unwrap_or(Hit::CostlyLookalike),
        None => Hit::Lookalike,
    }
}

/// `before` ends at a `.version`, and may hold the comments that open the module.
fn ptx(data: &[u8], before: Range<usize>) -> Hit {
    const VERSION_LINE_LEN: usize = 32;
    let after_nul = memchr::memrchr(0, &data[before.clone()]).map_or(0, |nul| nul + 1);
    let text = before.start + after_nul..data.len().min(before.end + VERSION_LINE_LEN);
    let start = embedded_starts(&data[text.clone()]).next();
    (start.map(|start| text.start + start))
        .filter(|start| *start <= before.end)
        .and_then(|start| code_object(data, start))
        .unwrap_or(Hit::Lookalike)
}

fn container(input: &Input<'_>, range: Range<usize>) -> Hit {
    let rest = &input.bytes[range.clone()];
    let is_plausible = match rest.strip_prefix(BUNDLE) {
        Some(table) => is_count(table),
        None => Format::find(&rest[..rest.len().min(8)]) == Some(0),
    };
    if !is_plausible {
        return Hit::Lookalike;
    }
    match measure(input, range) {
        Ok(extent) => Hit::Found(extent),
        Err(_) if !rest.starts_with(FATBIN) => Hit::CostlyLookalike,
        Err(cause) if is_past_first_entry(&cause) => Hit::Damaged(cause),
        Err(_) => Hit::Lookalike,
    }
}

/// A sound header and first entry are too much to be chance.
fn is_past_first_entry(cause: &Cause) -> bool {
    const FIRST_ENTRY: u64 = 16;
    match cause {
        Cause::Container(Error::Malformed { offset, .. } | Error::Truncated { offset, .. }) => {
            *offset > FIRST_ENTRY
        }
        _ => true,
    }
}
