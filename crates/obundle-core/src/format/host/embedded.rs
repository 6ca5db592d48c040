//! Searches a program's data for containers and bare code objects.
//!
//! A hit that does not parse whole is data that looks alike, as are the signatures in a library that
//! itself reads fatbins.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use gpu_code_object::{CodeObject, embedded_starts};
use offload_bundle::{Error, Format};

use crate::error::Cause;
use crate::format::container::{Extent, Handle, Size, bare};
use crate::format::file::{Input, Sink};
use crate::format::scan::{MAX_FAILURES, measure, search};

const ELF: &[u8] = b"\x7fELF";
const PTX: &[u8] = b".version";
const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8] = b"CCOB";
const FATBIN: &[u8] = b"\x50\xed\x55\xba\x01\0\x10\0";
const OFFLOAD_BINARY: &[u8] = b"\x10\xff\x10\xad";

/// One SIMD pass finds them all, and stops at the first, so a container's contents are never read.
static SIGNATURES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build([ELF, PTX, BUNDLE, COMPRESSED_BUNDLE, FATBIN, OFFLOAD_BINARY])
        .expect("six short patterns are within any limit")
});

enum Hit {
    Found(Extent),
    Damaged(Cause),
    /// Nothing, which took no longer to rule out than to find.
    Lookalike,
    /// Nothing, which may have taken a read to the end of the data to rule out.
    CostlyLookalike,
}

/// Tells `sink` all that lies in `range`.
pub fn list(input: &Input<'_>, mut range: Range<usize>, sink: &mut dyn Sink) -> Result<(), Cause> {
    let find = |data: &[u8]| SIGNATURES.find(data).map(|found| found.start());
    let mut failures = 0;
    while let Some(at) = search(input.bytes, range.clone(), find) {
        let data = &input.bytes[..range.end];
        let hit = match &data[at..] {
            rest if rest.starts_with(ELF) => elf(data, at),
            rest if rest.starts_with(PTX) => ptx(data, range.start..at),
            _ => container(input, at..range.end),
        };
        range.start = at + 1;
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
    Ok(())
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
        // As a string, the signature is followed by text or padding, and not by a count of entries.
        Some(table) => (table.first_chunk())
            .is_some_and(|count| (1..1 << 32).contains(&u64::from_le_bytes(*count))),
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
