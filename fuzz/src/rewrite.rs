//! The property that the targets for rewriting host files share.

use std::hint::black_box;
use std::ops::Range;

use offload_bundle::host::{Layout, Object, Slot};
use offload_bundle::{Format, Plan};

/// Replaces a host file's containers, and then those of the result. Whatever is planned must pass
/// the read-back. The file's last bytes choose the new contents.
pub fn rewrite_containers(data: &[u8]) {
    let choices = &data[data.len().saturating_sub(8)..];
    if let Some(once) = rewrite_once(data, choices.iter().rev().copied().cycle()) {
        rewrite_once(&once, [2].into_iter().cycle());
    }
}

fn rewrite_once(data: &[u8], mut choices: impl Iterator<Item = u8>) -> Option<Vec<u8>> {
    let object = Object::parse(data).ok()?;
    black_box(object.needed_libraries());
    let mut ranges = Vec::new();
    for section in (object.sections().iter()).filter(|s| s.holds_containers() || s.is_data) {
        let Range { mut start, end } = section.range.clone().unwrap_or_default();
        while let Some(found) = Format::find(&data[start..end]).filter(|_| ranges.len() < 50) {
            let first = start + found;
            start = Format::find(&data[first + 1..end]).map_or(end, |next| first + 1 + next);
            let len = data[first..start].iter().rposition(|byte| *byte != 0)? + 1;
            ranges.push(first..first + len);
        }
    }
    ranges.sort_by_key(|range| range.start);
    let layout = match choices.next()? {
        0xff => Layout::Kept,
        _ => Layout::Shortest,
    };
    let slots = ranges.iter().zip(choices).map(|(range, choice)| {
        let old = &data[range.clone()];
        let contents = match choice % 8 {
            3 => None,
            4 => Some(old.repeat(2)),
            5 => Some(Vec::new()),
            choice => Some(old[..old.len().min(200 - 50 * usize::from(choice % 4))].to_vec()),
        };
        Slot::new(range.clone(), contents.map(Plan::of))
    });
    let slots: Vec<_> = slots.collect();
    let rewritten = object.replace_containers(slots.clone(), layout).ok()?;
    let new = rewritten.plan.to_vec();
    assert!(layout != Layout::Kept || new.len() == data.len());
    assert_eq!(slots.len(), rewritten.ranges.len());
    for (slot, range) in slots.into_iter().zip(&rewritten.ranges) {
        let expected = (slot.contents).unwrap_or_else(|| Plan::of(&data[slot.range]));
        assert_eq!(new[range.clone()], expected.to_vec());
    }
    let moves: Vec<_> = ranges.into_iter().zip(rewritten.ranges).collect();
    object.check_rewritten(&new, &moves).unwrap();
    Some(new)
}

// Most of a host file is payload and padding, and a change of length ruins all its offsets. So
// most changes are to a few bytes of its tables, in place.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    const WINDOW: usize = 8;
    let is_table = |bytes: &&mut [u8]| bytes.iter().any(|byte| *byte != bytes[0]);
    let len = size.min(max_size);
    let count = data[..len]
        .chunks_exact_mut(WINDOW)
        .filter(is_table)
        .count();
    if count == 0 || seed.is_multiple_of(16) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let index = seed as usize / 16 % count;
    let window = match seed % 16 {
        1 => data[..len].rchunks_exact_mut(WINDOW).next(),
        _ => (data[..len].chunks_exact_mut(WINDOW).filter(is_table)).nth(index),
    };
    if let Some(window) = window {
        libfuzzer_sys::fuzzer_mutate(window, WINDOW, WINDOW);
    }
    len
});
