//! The images of a container as a runtime sees them, and what it may decide.

use std::fmt;

use crate::needs::Needs;
use crate::target::Target;
use crate::version::Version;

/// One image in a container, as far as the choice depends on it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// The target on the container's label, which is all that a runtime reads.
    pub target: Target,
    /// What sort of code it is.
    pub form: Form,
    /// Whether the payload has no bytes.
    pub is_empty: bool,
    /// Whether a bundle entry's ID is other than `hip`, `hipv4` or `hcc`, then
    /// `-amdgcn-amd-amdhsa--`, then the target. Matters to [`Lookup::PlainBundle`].
    pub has_unusual_id: bool,
    /// Whether the ID's kind is not HIP's or its triple has three fields. Matters
    /// to [`Lookup::CompressedBundle`]. [`set_id`](Self::set_id) sets both flags.
    pub has_legacy_id: bool,
    /// The offset in the bundle at which this entry's row of the table ends.
    /// Matters to [`Lookup::PlainBundle`].
    pub table_end: u64,
    /// The version in the header of the compressed bundle that holds it.
    pub header_version: Option<u16>,
    /// The payload's [version](crate::CodeObject::version), if known. A fatbin
    /// entry's header gives that of PTX.
    pub version: Option<Version>,
    /// The payload's [own target](crate::CodeObject::target), if known. The loader
    /// checks it after the choice is made.
    pub own_target: Option<Target>,
    /// Whether it is a fatbin entry compressed with zstd.
    pub is_zstd: bool,
    /// Whether it is a fatbin entry with flag 0x1000000, which loses to an equal
    /// cubin without it.
    pub loses_ties: bool,
    /// The size that the header of its fatbin states.
    pub fatbin_size: u64,
}

impl Candidate {
    /// An ordinary image: not empty, with the usual ID, early in its table.
    pub fn new(target: Target, form: Form) -> Self {
        Candidate {
            target,
            form,
            is_empty: false,
            has_unusual_id: false,
            has_legacy_id: false,
            table_end: 0,
            header_version: None,
            version: None,
            own_target: None,
            is_zstd: false,
            loses_ties: false,
            fatbin_size: 0,
        }
    }

    /// Records how a bundle entry's ID is spelled, given the whole ID.
    pub fn set_id(&mut self, id: &str) {
        let (kind, rest) = id.split_once('-').unwrap_or((id, ""));
        let is_hip = matches!(kind, "hip" | "hipv4" | "hcc");
        let after_triple = rest.splitn(4, '-').nth(3).unwrap_or_default();
        self.has_unusual_id = !is_hip || !rest.starts_with("amdgcn-amd-amdhsa--");
        self.has_legacy_id = !is_hip || after_triple.starts_with("gfx");
    }

    /// The oldest runtime that is sure to find and load this image, as far as its
    /// fields tell. A report should give the needs of the image that is chosen.
    pub fn needs(&self) -> Needs {
        let is_generic = self.target.processor().ends_with("-generic");
        let is_spirv = self.form == Form::Spirv || self.target.is_spirv();
        let parts = [
            self.version.map(Needs::from),
            self.header_version.and_then(Needs::compressed_bundle),
            self.is_zstd.then_some(Needs::ZSTD_FATBIN_ENTRY),
            (is_generic || is_spirv).then_some(Needs::of_rocm(6, 4)),
            (is_generic && self.header_version.is_some()).then_some(Needs::of_rocm(7, 0)),
        ];
        parts
            .into_iter()
            .flatten()
            .fold(Needs::default(), Needs::max)
    }
}

/// What must happen to an image before it can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// A finished code object or cubin.
    MachineCode,
    /// PTX, which the driver compiles.
    Ptx,
    /// SPIR-V, which the HIP runtime compiles.
    Spirv,
    /// Bitcode, LTO-IR or a relocatable object, which no runtime loads.
    NeedsLinking,
}

/// The kind of container, each of which is searched by different code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Lookup {
    /// An uncompressed offload bundle. Also right for a bare AMDGPU code object.
    PlainBundle,
    /// A compressed offload bundle.
    CompressedBundle,
    /// An NVIDIA fatbin. Also right for a bare cubin or PTX file.
    Fatbin,
}

impl Lookup {
    /// How many bytes of a plain bundle HIP shows to the function that searches its table.
    pub const MAX_PLAIN_TABLE: u64 = 4096;
}

/// What a runtime does with a container. Indices are into the candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// It loads this machine code.
    Native(usize),
    /// It can compile this PTX or SPIR-V, and has no machine code that surely runs.
    Jit(usize),
    /// It may load this image, or nothing.
    Uncertain(usize, Doubt),
    /// It finds nothing that it can use.
    None,
}

impl Choice {
    /// The image that is loaded, or may be.
    pub fn index(self) -> Option<usize> {
        match self {
            Choice::Native(index) | Choice::Jit(index) | Choice::Uncertain(index, _) => Some(index),
            Choice::None => None,
        }
    }
}

/// Why the rules do not settle whether an image is used. Prints as a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Doubt {
    /// The image or the GPU is a Jetson, and their SMs differ.
    Jetson,
    /// One of the image and the GPU is sm_101 and the other sm_110.
    Renamed,
    /// The GPU reports sramecc, which its generic processor does not have.
    GenericLacksSramecc,
    /// The image is generic, the bundle is compressed and the GPU has features.
    GenericInCompressedBundle,
    /// The GPU joined its generic family only lately.
    NewToFamily,
    /// The ROCm release lies between one that loads such an image and one that does not.
    RocmRelease,
    /// The image is a V2 or V3 code object, and the ROCm release may be too new for it.
    OldCodeObject,
    /// The driver prefers another image, which it is too old to load.
    DriverFallback,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Doubt::Jetson => "a Jetson may not run the machine code of another SM, or the reverse",
            Doubt::Renamed => "sm_101 is sm_110 from CUDA 13, so it depends on the driver",
            Doubt::GenericLacksSramecc => {
                "HIP probably misses generic code on this GPU, because it reports sramecc"
            }
            Doubt::GenericInCompressedBundle => {
                "only newer runtimes find generic code for this GPU in a compressed bundle"
            }
            Doubt::NewToFamily => "the runtime may not know this GPU's generic family",
            Doubt::RocmRelease => "it is not known whether this ROCm release loads the image",
            Doubt::OldCodeObject => "current ROCm releases refuse code objects before V4",
            Doubt::DriverFallback => {
                "the driver is too old for the image that it prefers, and may not try another"
            }
        })
    }
}
