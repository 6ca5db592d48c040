//! Changing a tree: edits name nodes, and applying them rebuilds each ancestor.

mod read_back;
mod rebuild;

use std::collections::BTreeMap;

use crate::error::{Key, Location};
use crate::format::container::Compression;
use crate::io::source::Bytes;
pub(crate) use rebuild::IN_DATA;
pub use rebuild::{Monitor, Rebuilt, Untouched};

/// What is to happen to one node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Edit {
    /// Takes an image out of its container, or a member out of its wheel.
    Remove,
    /// Gives an image or a member other contents. An image keeps its label.
    Replace(Bytes),
    /// Compresses a container's images, where that makes them smaller.
    Compress(Compression),
}

/// Edits to one or more files, which [`File::rebuild`](crate::File::rebuild) applies.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    edits: BTreeMap<Key, Edit>,
    keeps_layout: bool,
}

impl Edits {
    /// No edits.
    pub fn new() -> Edits {
        Edits::default()
    }

    /// Sets the edit for the node at `location`.
    pub fn insert(&mut self, location: &Location, edit: Edit) {
        self.edits.insert(location.key(), edit);
    }

    /// Asks that nothing in a library, an object or a file of containers moves. Freed space is
    /// filled with zeros.
    pub fn keep_layout(&mut self, keeps_layout: bool) {
        self.keeps_layout = keeps_layout;
    }

    /// The edit for the node at `location`.
    pub fn get(&self, location: &Location) -> Option<&Edit> {
        self.edits.get(&location.key())
    }

    /// The edits for the node at `location` and for those below it.
    pub fn within(&self, location: &Location) -> impl Iterator<Item = &Edit> {
        let start = location.key();
        let later = self.edits.range(start.clone()..);
        let is_below = move |(path, steps): &Key| *path == start.0 && steps.starts_with(&start.1);
        later
            .take_while(move |(key, _)| is_below(key))
            .map(|(_, edit)| edit)
    }

    fn touches(&self, location: &Location) -> bool {
        self.within(location).next().is_some()
    }

    fn only_compresses(&self, location: &Location) -> bool {
        let may_stay = |edit: &Edit| matches!(edit, Edit::Compress(how) if !how.converts_newer);
        self.within(location).all(may_stay)
    }
}
