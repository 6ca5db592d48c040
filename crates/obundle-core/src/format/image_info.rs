//! What a container's table says of one image.

use std::sync::Arc;

use gpu_code_object::{CodeObject, Target, Version};
use offload_bundle::{EntryId, Method};

/// What an image holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// AMD machine code.
    Amdgpu,
    /// NVIDIA machine code.
    Cubin,
    /// NVIDIA's virtual assembly language.
    Ptx,
    /// LLVM bitcode.
    Bitcode,
    /// SPIR-V.
    Spirv,
    /// NVIDIA's input for link-time optimisation.
    LtoIr,
    /// A bundle's entry for the host.
    Host,
    /// Another container or an archive, which counts as a member of the file.
    Nested,
    /// Anything else.
    #[default]
    Other,
}

impl Kind {
    /// `amdgpu`, `cubin`, `ptx`, `bitcode`, `spirv`, `lto-ir`, `host` or `other`.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Amdgpu => "amdgpu",
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
            Kind::Bitcode => "bitcode",
            Kind::Spirv => "spirv",
            Kind::LtoIr => "lto-ir",
            Kind::Host => "host",
            Kind::Nested | Kind::Other => "other",
        }
    }

    /// The usual extension of a file of this kind.
    pub fn extension(self) -> &'static str {
        match self {
            Kind::Amdgpu => "co",
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
            Kind::Bitcode => "bc",
            Kind::Spirv => "spv",
            Kind::LtoIr => "ltoir",
            Kind::Host | Kind::Nested | Kind::Other => "bin",
        }
    }

    /// Whether a GPU runs it without a compiler.
    pub fn is_machine_code(self) -> bool {
        matches!(self, Kind::Amdgpu | Kind::Cubin)
    }

    /// Whether its kernels can be read.
    pub fn is_code_object(self) -> bool {
        self.is_machine_code() || self == Kind::Ptx
    }
}

impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The description of an [`Image`](crate::Image). It holds none of the image's bytes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImageInfo {
    /// Its number in its container.
    pub index: usize,
    /// A bundle entry's ID.
    pub id: Option<EntryId>,
    /// The GPU target that the container files it under, which is all that a runtime reads.
    pub label: Option<Target>,
    /// What to call its target: the label, or failing that the best there is. `None` for the host.
    pub target: Option<Arc<str>>,
    /// What it holds.
    pub kind: Kind,
    /// Whether it went unread, and is taken to be of the kind of its bundle's first device image.
    pub is_kind_presumed: bool,
    /// The version that its headers give: an AMD code object's, or the ISA of PTX. A fatbin does
    /// not give that of a cubin.
    pub version: Option<Version>,
    /// Where its bytes start in the file on disk. `None` if they are not there as they are, as
    /// inside compressed data.
    pub offset: Option<u64>,
    /// Its length once decompressed.
    pub size: u64,
    /// The bytes of the container that it takes, or its share of a stream.
    pub stored_size: u64,
    /// How it is compressed, on its own or with its container.
    pub compression: Option<Method>,
    /// The index of an earlier image in the container that has the same ID.
    pub duplicate_of: Option<usize>,
    /// Whether the [`Selection`](crate::Selection) admits it.
    pub is_selected: bool,
    /// The target in an AMD code object's own header.
    pub(crate) own_target: Option<Target>,
    /// Not set for the cubins of a fatbin, whose headers do not tell.
    pub(crate) is_relocatable: bool,
    /// Whether NVIDIA's driver prefers an otherwise equal cubin.
    pub(crate) loses_ties: bool,
}

impl ImageInfo {
    /// An image of `size` bytes that is stored as it is.
    pub(crate) fn labelled(label: &str, size: u64) -> ImageInfo {
        let parsed = label.parse::<Target>().ok();
        let target = (parsed.as_ref()).map_or_else(|| label.to_owned(), Target::to_string);
        ImageInfo {
            label: parsed,
            target: (!label.is_empty()).then(|| target.into()),
            size,
            stored_size: size,
            ..ImageInfo::default()
        }
    }

    pub(crate) fn names_len(&self) -> usize {
        self.id.as_ref().map_or(0, |id| id.as_str().len()) + self.target_name().len()
    }

    /// Whether it is a bundle's entry for the host.
    pub fn is_host(&self) -> bool {
        self.kind == Kind::Host
    }

    /// Whether it is code for a device, and not the host's or another container.
    pub fn is_device_code(&self) -> bool {
        !matches!(self.kind, Kind::Host | Kind::Nested)
    }

    /// Whether the container files `object`, which is this image, under a wrong target.
    pub fn is_mislabelled(&self, object: &CodeObject<'_>) -> bool {
        (self.label.as_ref()).is_some_and(|label| object.contradicts(label))
    }

    /// The [`target`](Self::target), or else `host` or `unknown`.
    pub fn target_name(&self) -> &str {
        (self.target.as_deref()).unwrap_or(if self.is_host() { "host" } else { "unknown" })
    }
}
