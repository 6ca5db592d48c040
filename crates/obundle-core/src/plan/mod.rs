//! Changing a tree. A [`Plan`] takes only the edits that each format on the way allows, and
//! applying it rebuilds each ancestor of what is edited.

mod editable;
mod read_back;
mod rebuild;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use offload_bundle::host::Strip;

use crate::error::{Key, Location, Refusal};
use crate::format::container::{Compression, Operation};
use crate::format::image_info::Kind;
use crate::io::source::Bytes;
pub use editable::{EditableContainer, EditableFile};
pub use rebuild::{Monitor, Outcome, Rebuilt};

/// What is to happen to one node.
#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Remove,
    Replace(Bytes),
    Compress(Compression),
    Strip(Strip),
    LinkDuplicates,
}

/// Edits to one or more files, which [`File::rebuild`](crate::File::rebuild) applies.
///
/// Each edit is accepted or refused at once. A refused one leaves the plan as it was.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    edits: BTreeMap<Key, Edit>,
    keeps_layout: bool,
    links_duplicates: bool,
    /// The members of streams that were read back as they were rebuilt, with their new hashes.
    checked: Arc<Mutex<HashSet<(Key, u128)>>>,
}

impl Plan {
    /// No edits.
    pub fn new() -> Plan {
        Plan::default()
    }

    /// Asks that nothing in a library, an object or a file of containers moves. Freed space is
    /// filled with zeros.
    pub fn keep_layout(&mut self, keeps_layout: bool) {
        self.keeps_layout = keeps_layout;
    }

    /// Takes the images with these numbers out of their container.
    ///
    /// # Panics
    ///
    /// If the container has no such image.
    pub fn remove_images(
        &mut self,
        container: &EditableContainer,
        indices: &[usize],
    ) -> Result<(), Refusal> {
        let mut stays: Vec<bool> = (0..container.images)
            .map(|index| !self.removes(&container.image(index)))
            .collect();
        for &index in indices {
            stays[index] = false;
        }
        let leaves_none = !stays.contains(&true);
        container.allows(Operation::Remove { leaves_none })?;
        for &index in indices {
            self.insert(&container.image(index), Edit::Remove);
        }
        Ok(())
    }

    /// Gives an image other contents. It keeps its label and its compression.
    ///
    /// # Panics
    ///
    /// If the container has no such image.
    pub fn replace_image(
        &mut self,
        container: &EditableContainer,
        index: usize,
        contents: Bytes,
    ) -> Result<(), Refusal> {
        container.allows(Operation::Replace(Kind::of(&contents)))?;
        self.insert(&container.image(index), Edit::Replace(contents));
        Ok(())
    }

    /// Compresses a container's images, where that makes them smaller. An AMD code object that is
    /// a file of its own becomes a bundle.
    pub fn compress(
        &mut self,
        container: &EditableContainer,
        compression: Compression,
    ) -> Result<(), Refusal> {
        container.allows(Operation::Compress(compression.method))?;
        self.insert(&container.location, Edit::Compress(compression));
        Ok(())
    }

    /// Leaves a file out of its directory or package, whose manifests follow.
    pub fn remove_file(&mut self, file: &EditableFile) -> Result<(), Refusal> {
        file.removal.clone()?;
        self.insert(&file.location, Edit::Remove);
        Ok(())
    }

    /// Gives a file or a member other contents. Manifests follow.
    pub fn replace_file(&mut self, file: &EditableFile, contents: Bytes) -> Result<(), Refusal> {
        file.replacement.clone()?;
        self.insert(&file.location, Edit::Replace(contents));
        Ok(())
    }

    /// Takes `what` out of a host file, if it has any. Edits of its containers apply as well.
    pub fn strip_file(&mut self, file: &EditableFile, what: Strip) -> Result<(), Refusal> {
        file.replacement.clone()?;
        self.insert(&file.location, Edit::Strip(what));
        Ok(())
    }

    /// Takes the debug data out of an image of machine code, if it has any.
    ///
    /// # Panics
    ///
    /// If the container has no such image.
    pub fn strip_image(
        &mut self,
        container: &EditableContainer,
        index: usize,
    ) -> Result<(), Refusal> {
        container.allows(Operation::Replace(Kind::Cubin))?;
        let what = Strip {
            debug: true,
            symbols: false,
        };
        self.insert(&container.image(index), Edit::Strip(what));
        Ok(())
    }

    /// Leaves a symbolic link out of its directory, if what it leads to goes too.
    pub(crate) fn remove_link(&mut self, link: &Location) {
        self.insert(link, Edit::Remove);
    }

    /// Asks that the files of a directory that end up equal become hard links.
    pub(crate) fn link_duplicates(&mut self, links_duplicates: bool) {
        self.links_duplicates = links_duplicates;
    }

    /// Asks the same of the members of the archive or the container image at `location`.
    pub(crate) fn link_members(&mut self, location: &Location) {
        self.insert(location, Edit::LinkDuplicates);
    }

    pub(crate) fn links_duplicates(&self) -> bool {
        self.links_duplicates
    }

    /// Whether the node at `location` is to go, by itself or with what it lies in.
    pub(crate) fn leaves_out(&self, location: &Location) -> bool {
        (location.keys_on_way()).any(|key| matches!(self.edits.get(&key), Some(Edit::Remove)))
    }

    /// Whether there is an edit for the node at `location`, or for one below it.
    pub fn touches(&self, location: &Location) -> bool {
        self.within(location).next().is_some()
    }

    /// Whether there is an edit for the very node at `location`.
    pub(crate) fn edits(&self, location: &Location) -> bool {
        self.get(location).is_some()
    }

    /// Whether the very node at `location` is to go.
    pub fn removes(&self, location: &Location) -> bool {
        matches!(self.get(location), Some(Edit::Remove))
    }

    fn insert(&mut self, location: &Location, edit: Edit) {
        self.edits.insert(location.key(), edit);
        if Arc::strong_count(&self.checked) > 1
            || self.checked.lock().is_ok_and(|it| !it.is_empty())
        {
            self.checked = Arc::default();
        }
    }

    fn get(&self, location: &Location) -> Option<&Edit> {
        self.edits.get(&location.key())
    }

    fn within(&self, location: &Location) -> impl Iterator<Item = &Edit> {
        let start = location.key();
        let later = self.edits.range(start.clone()..);
        let is_below = move |(path, steps): &Key| *path == start.0 && steps.starts_with(&start.1);
        later
            .take_while(move |(key, _)| is_below(key))
            .map(|(_, edit)| edit)
    }

    /// Whether there is an edit below the node at `location`.
    fn touches_parts(&self, location: &Location) -> bool {
        let own = usize::from(self.edits(location));
        self.within(location).nth(own).is_some()
    }

    fn only_compresses(&self, location: &Location) -> bool {
        let may_stay = |edit: &Edit| matches!(edit, Edit::Compress(how) if !how.converts_newer);
        self.within(location).all(may_stay)
    }
}
