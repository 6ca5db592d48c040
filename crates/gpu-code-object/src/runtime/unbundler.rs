//! The order in which LLVM's unbundler meets the entries of a compressed bundle.
//!
//! It keeps them in a hash table by ID, and goes through its buckets. Run from ROCm 6.3 on.

use xxhash_rust::xxh3::xxh3_64;

use super::table::Entry;

const FIRST_BUCKETS: usize = 16;

/// The last entry of each ID, in the order of LLVM's `StringMap`.
pub(super) fn order(entries: &[Entry]) -> Vec<&Entry> {
    let (mut buckets, mut count) = (vec![None; FIRST_BUCKETS], 0);
    for entry in entries {
        count += usize::from(insert(&mut buckets, entry).is_none());
        if count * 4 > buckets.len() * 3 {
            let larger = vec![None; buckets.len() * 2];
            for entry in std::mem::replace(&mut buckets, larger)
                .into_iter()
                .flatten()
            {
                insert(&mut buckets, entry);
            }
        }
    }
    buckets.into_iter().flatten().collect()
}

/// Returns the entry of the same ID whose place it takes.
fn insert<'a>(buckets: &mut [Option<&'a Entry>], entry: &'a Entry) -> Option<&'a Entry> {
    let id = entry.id.as_deref().unwrap_or_default();
    let (mut at, mut step) = (xxh3_64(id.as_bytes()) as u32 as usize % buckets.len(), 1);
    while buckets[at].is_some_and(|other| (&other.id, &other.label) != (&entry.id, &entry.label)) {
        at = (at + step) % buckets.len();
        step += 1;
    }
    buckets[at].replace(entry)
}
