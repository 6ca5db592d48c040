use std::ops::Range;

use crate::EntryId;

/// The table of contents of one bundle.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) entries: Vec<Entry>,
    pub(crate) size: u64,
}

impl Bundle {
    /// The entries in stored order, repeats included.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entries, without the rest.
    pub fn into_entries(self) -> Vec<Entry> {
        self.entries
    }

    /// The number of bytes from the bundle's start to its end. Another bundle may follow.
    pub fn size(&self) -> u64 {
        self.size
    }
}

/// One payload and its ID. The payload was checked to lie within the bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// What the payload is for.
    pub id: EntryId,
    /// Where the payload starts, counted from the start of the (decompressed) bundle.
    pub offset: u64,
    /// The payload's length.
    pub size: u64,
}

impl Entry {
    /// The payload's place in the slice that was parsed.
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..(self.offset + self.size) as usize
    }
}
