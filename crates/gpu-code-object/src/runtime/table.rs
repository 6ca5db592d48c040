//! A container as a runtime sees it.

use crate::{CodeObject, Defect, Format, Target, Version};

/// The entries of one container, and how they are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    /// What decides which of a runtime's searches is used.
    pub packing: Packing,
    /// In stored order, with the host's.
    pub entries: Vec<Entry>,
}

/// The kinds of container, each of which a runtime searches with different code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Packing {
    /// An image that is handed to the loader as it is.
    Bare,
    /// An uncompressed offload bundle.
    PlainBundle,
    /// A compressed offload bundle.
    CompressedBundle {
        /// The version of its header.
        header: u16,
        /// Whether the method is zstd, and not zlib.
        is_zstd: bool,
    },
    /// The code objects of one unit in ROCm's kpack archives.
    Kpack,
    /// An NVIDIA fatbin.
    Fatbin {
        /// Its length in bytes.
        size: u64,
    },
    /// Any other container, of which only the labels count.
    Other,
}

/// One image in a container, as far as loading depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Entry {
    /// The number by which an [`Outcome`](super::Outcome) names it.
    pub index: usize,
    /// A bundle entry's whole ID.
    pub id: Option<String>,
    /// The GPU target that the container files it under. `None` for the host.
    pub label: Option<Target>,
    /// What sort of code it is.
    pub form: Form,
    /// Whether the payload has no bytes.
    pub is_empty: bool,
    /// The payload's [version](crate::CodeObject::version), if known.
    pub version: Option<Version>,
    /// The payload's [own target](crate::CodeObject::target), if known.
    pub own_target: Option<Target>,
    /// The payload's [defect](crate::CodeObject::defect), if one is known.
    pub defect: Option<Defect>,
    /// Whether it is a fatbin entry compressed with zstd.
    pub is_zstd: bool,
    /// Whether it is a fatbin entry with flag 0x1000000, which loses to an equal cubin without it.
    pub loses_ties: bool,
}

/// What must happen to an image before it can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// Nothing: it is a finished code object or cubin.
    #[default]
    MachineCode,
    /// The driver compiles it.
    Ptx,
    /// The HIP runtime compiles it.
    Spirv,
    /// It is bitcode, LTO-IR or a relocatable object, which no runtime loads.
    NeedsLinking,
}

impl Entry {
    /// An ordinary image: not empty, and with the ID that clang would give it.
    pub fn new(index: usize, label: Target, form: Form) -> Entry {
        Entry {
            index,
            label: Some(label),
            form,
            ..Entry::default()
        }
    }

    /// Takes from the payload all that it tells.
    pub fn describe(&mut self, object: &CodeObject<'_>) {
        self.form = match object.format() {
            Format::Ptx => Form::Ptx,
            _ => Form::MachineCode,
        };
        self.is_empty = false;
        self.version = object.version();
        self.own_target = Some(object.target().clone());
        self.defect = object.defect();
    }
}

impl Table {
    /// The entry with this [`index`](Entry::index).
    pub fn entry(&self, index: usize) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.index == index)
    }

    /// The entries that are for a GPU, with their labels.
    pub fn labelled(&self) -> impl DoubleEndedIterator<Item = (&Entry, &Target)> {
        (self.entries.iter()).filter_map(|entry| Some((entry, entry.label.as_ref()?)))
    }

    /// The table with only this entry.
    #[must_use]
    pub fn alone(&self, entry: &Entry) -> Table {
        Table {
            packing: self.packing,
            entries: vec![entry.clone()],
        }
    }

    /// The table with only the entries that `keep` accepts.
    #[must_use]
    pub fn filtered(&self, keep: impl Fn(&Entry) -> bool) -> Table {
        Table {
            packing: self.packing,
            entries: self.entries.iter().filter(|it| keep(it)).cloned().collect(),
        }
    }
}
