//! One entry of any container, described from headers alone.

use std::sync::Arc;

use gpu_code_object::{CodeObject, Format, Target};
use offload_bundle::{EntryId, Method};

use super::content::Content;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Amdgpu,
    Cubin,
    Ptx,
    Bitcode,
    Spirv,
    LtoIr,
    Host,
    /// Another container or an archive, which the walk enters as a member.
    Nested,
    Other,
}

impl Kind {
    pub fn of(payload: &[u8]) -> Kind {
        match (Content::detect(payload), payload) {
            (Content::CodeObject, _) => match Format::detect(payload) {
                Some(Format::Amdgpu) => Kind::Amdgpu,
                Some(Format::Cubin) => Kind::Cubin,
                Some(Format::Ptx) => Kind::Ptx,
                _ => Kind::Other,
            },
            // An ELF file among the images is code for some other device, or for the host's CPU.
            (Content::Known(offload_bundle::Format::Object), _) => Kind::Other,
            (Content::Known(_) | Content::Zip, _) => Kind::Nested,
            (_, [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..]) => Kind::Bitcode,
            (_, [0x03, 0x02, 0x23, 0x07, ..]) => Kind::Spirv,
            _ => Kind::Other,
        }
    }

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

    pub fn is_machine_code(self) -> bool {
        matches!(self, Kind::Amdgpu | Kind::Cubin)
    }

    /// Whether `gpu_code_object` reads it.
    pub fn is_code_object(self) -> bool {
        self.is_machine_code() || self == Kind::Ptx
    }
}

#[derive(Clone, Default)]
pub struct Image {
    pub index: usize,
    /// A bundle entry's ID.
    pub id: Option<EntryId>,
    /// The GPU target that the container files it under, which is all that a runtime reads.
    pub label: Option<Target>,
    /// What to call its target: the label, or failing that the best there is. `None` for the host.
    pub target: Option<Arc<str>>,
    /// `None` if only decompressing would tell.
    pub kind: Option<Kind>,
    /// Where it starts in its container's decompressed bytes. Not used in a fatbin.
    pub offset: u64,
    pub size: u64,
    /// The bytes of the container that it takes, or its share of a stream.
    pub stored_size: u64,
    pub compression: Option<Method>,
    /// The index of an earlier image in the container that has the same ID.
    pub duplicate_of: Option<usize>,
    pub is_selected: bool,
}

impl Image {
    pub(super) fn labelled(label: &str) -> Image {
        let parsed = label.parse::<Target>().ok();
        let target = parsed
            .as_ref()
            .map_or_else(|| label.to_owned(), Target::to_string);
        Image {
            label: parsed,
            target: (!label.is_empty()).then(|| target.into()),
            ..Image::default()
        }
    }

    pub(super) fn names_len(&self) -> usize {
        self.id.as_ref().map_or(0, |id| id.as_str().len()) + self.target_name().len()
    }

    pub fn is_host(&self) -> bool {
        self.kind == Some(Kind::Host)
    }

    pub fn is_selected_device(&self) -> bool {
        self.may_be(|kind| !matches!(kind, Kind::Host | Kind::Nested))
    }

    /// Whether it is selected and is, or may turn out to be, of a kind that `accept`s.
    pub fn may_be(&self, accept: impl Fn(Kind) -> bool) -> bool {
        self.is_selected && self.kind.is_none_or(accept)
    }

    /// Whether the container files `object`, which is this image, under a wrong target.
    pub fn is_mislabelled(&self, object: &CodeObject<'_>) -> bool {
        self.label
            .as_ref()
            .is_some_and(|label| object.contradicts(label))
    }

    pub fn target_name(&self) -> &str {
        self.target
            .as_deref()
            .unwrap_or(if self.is_host() { "host" } else { "unknown" })
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.offset as usize..(self.offset + self.size) as usize
    }
}
