//! What may be done to a node, by its own format and by that of each ancestor.
//!
//! Unlike nodes, the answers keep no bytes alive, so a job can hold them for a whole tree.

use crate::error::{Location, Refusal};
use crate::format::container::{Layout, Operation};
use crate::format::container_image::is_named_as_blob;
use crate::format::image_info::Kind;
use crate::tree::whole::Whole;
use crate::tree::{Container, File, Node};

/// A container as a [`Plan`](crate::Plan) takes it.
#[derive(Clone, Debug)]
pub struct EditableContainer {
    pub(super) location: Location,
    pub(super) images: usize,
    layout: Layout,
    /// Whether it is an AMD code object that is all of a file, which can become a bundle.
    can_be_wrapped: bool,
    change: Result<(), Refusal>,
}

/// A file or a member as a [`Plan`](crate::Plan) takes it.
#[derive(Clone, Debug)]
pub struct EditableFile {
    pub(super) location: Location,
    pub(crate) removal: Result<(), Refusal>,
    pub(crate) replacement: Result<(), Refusal>,
}

impl EditableContainer {
    /// Why it cannot be changed in any way, if so.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.change.as_ref().err()
    }

    pub(super) fn allows(&self, operation: Operation) -> Result<(), Refusal> {
        self.change.clone()?;
        match operation {
            Operation::Compress(_) if self.can_be_wrapped => Layout::Bundle.allows(operation),
            _ => self.layout.allows(operation),
        }
    }

    pub(super) fn image(&self, index: usize) -> Location {
        assert!(
            index < self.images,
            "{} has no image {index}",
            self.location
        );
        self.location.with_image(index)
    }
}

impl EditableFile {
    /// Why it cannot be left out, if so.
    pub fn refusal_of_removal(&self) -> Option<&Refusal> {
        self.removal.as_ref().err()
    }
}

impl Whole {
    pub fn editable(&self) -> EditableFile {
        EditableFile {
            location: self.location.clone(),
            removal: self.removal.clone(),
            replacement: self.replacement.clone(),
        }
    }
}

impl Container {
    /// Asks what may be done to it. The first call for a linked file reads that file's code.
    pub fn editable(&self) -> EditableContainer {
        EditableContainer {
            location: self.location().clone(),
            images: self.infos().len(),
            layout: self.layout(),
            can_be_wrapped: self.layout() == Layout::Bare
                && self.location().section().is_none()
                && self.infos().iter().all(|image| image.kind == Kind::Amdgpu),
            change: self.allows_change(),
        }
    }

    fn allows_change(&self) -> Result<(), Refusal> {
        self.file().allows_replacement()?;
        if self.layout() == Layout::Kpack {
            return Err(Refusal::Kpack);
        }
        if self.is_embedded() {
            return Err(Refusal::Embedded);
        }
        let mut fixed = self.file().allowed()?.fixed.iter();
        match fixed.find(|(range, _)| range.contains(&self.start())) {
            Some((_, refusal)) if self.layout() != Layout::Sections => Err(refusal.clone()),
            _ => Ok(()),
        }
    }
}

impl File {
    /// Asks what may be done to it as a whole.
    pub fn editable(&self) -> EditableFile {
        let replacement = self.allows_replacement();
        let is_packaged = match self.parent() {
            Some(Node::File(holder)) => holder.is_directory() || holder.is_package(),
            _ => false,
        };
        let removal = is_packaged.then_some(()).ok_or(Refusal::NotInPackage);
        EditableFile {
            location: self.location().clone(),
            removal: replacement.clone().and(removal),
            replacement,
        }
    }

    /// The outermost refusal comes first, since lifting an inner one would not help.
    fn allows_replacement(&self) -> Result<(), Refusal> {
        let is_blob = || is_named_as_blob(&self.location().file_name());
        match self.parent() {
            Some(Node::File(image))
                if image.unpacked().is_some() && !self.location().is_placed() =>
            {
                Err(Refusal::PartOfImage)
            }
            Some(Node::File(_)) if self.is_directory() || is_blob() => Err(Refusal::PartOfImage),
            Some(Node::File(layout)) if layout.layout().is_some() => layout.allows_replacement(),
            Some(Node::File(directory)) if directory.is_directory() => {
                let root = directory.location().path();
                let mut way = self.location().path().ancestors();
                match way.find(|path| *path == root || path.is_symlink()) {
                    Some(path) if path != root => Err(Refusal::BehindLink),
                    _ => Ok(()),
                }
            }
            Some(Node::File(archive)) => {
                archive.allows_replacement()?;
                archive.allowed().map(drop)
            }
            Some(Node::Image(image)) => image.container().allows_change(),
            _ => Ok(()),
        }
    }
}
