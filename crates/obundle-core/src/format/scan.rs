//! Finds the containers in a range of a file.

use std::ops::Range;

use offload_bundle::Format;

use crate::error::Cause;
use crate::format::container::{self, Extent};
use crate::format::file::{Input, Sink};
use crate::io::source::Bytes;

/// A range with more damaged containers than this is not worth searching on.
pub const MAX_FAILURES: usize = 100;
/// Long searches go in steps, after each of which the pages can be given back.
const WINDOW: usize = 4 << 20;
const LONGEST_SIGNATURE: usize = 24;

pub type Find = fn(&[u8]) -> Option<usize>;

/// Finds an image without a container at the start of a range.
pub type Bare = fn(&Input<'_>, Range<usize>) -> Option<Extent>;

/// The first offset in `range` that `find` picks.
pub fn search(bytes: &Bytes, range: Range<usize>, find: Find) -> Option<usize> {
    range.clone().step_by(WINDOW).find_map(|at| {
        let end = range.end.min(at + WINDOW + LONGEST_SIGNATURE);
        let found = find(&bytes[at..end]).map(|offset| at + offset);
        bytes.slice(at..found.unwrap_or(end)).release();
        found
    })
}

/// The offset of the first byte in `range` that is not padding.
pub fn skip_zeros(bytes: &Bytes, range: Range<usize>) -> Option<usize> {
    search(bytes, range, |data| {
        let is_blank = |block: &&[u8]| block.iter().fold(0, |bits, byte| bits | byte) == 0;
        let blank: usize = data.chunks(256).take_while(is_blank).map(<[u8]>::len).sum();
        Some(blank + data[blank..].iter().position(|byte| *byte != 0)?)
    })
}

pub fn measure(input: &Input<'_>, range: Range<usize>) -> Result<Extent, Cause> {
    let limits = input.access.budget.container_limits();
    let extent = container::measure(&input.bytes[..range.end], range.start, &limits)?;
    input.bytes.slice(extent.range()).release();
    Ok(extent)
}

/// Reads containers that follow one another with only zeros between them. It goes by their declared
/// sizes, since a payload can hold a signature, and searches only after one whose end is unknown.
///
/// Returns whether there was anything but zeros.
pub fn run(
    input: &Input<'_>,
    range: Range<usize>,
    bare: Bare,
    sink: &mut dyn Sink,
) -> Result<bool, Cause> {
    let (bytes, end) = (input.bytes, range.end);
    let mut next = skip_zeros(bytes, range);
    let has_contents = next.is_some();
    let (mut failures, mut is_in_sound_container) = (0, false);
    while let Some(at) = next.filter(|_| failures < MAX_FAILURES) {
        match measure(input, at..end).or_else(|cause| bare(input, at..end).ok_or(cause)) {
            Ok(extent) => {
                next = skip_zeros(bytes, extent.range().end..end);
                is_in_sound_container = false;
                sink.container(extent)?;
            }
            Err(cause) => {
                failures += 1;
                next = search(bytes, at + 1..end, Format::find);
                // Signatures inside a container that is only too new or too large are no damage.
                if !(is_in_sound_container && cause.damage().is_some()) {
                    is_in_sound_container = cause.damage().is_none();
                    sink.bad_container(at, cause)?;
                }
            }
        }
    }
    Ok(has_contents)
}
