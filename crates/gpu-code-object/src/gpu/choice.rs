//! Which image of a bundle or fatbin a GPU's runtime loads.
//!
//! The choice is made afresh for each container. Where runtimes differ or the
//! sources disagree, the answer is [`Choice::Uncertain`] and not a guess.

use std::cmp::Reverse;
use std::fmt;

use super::Gpu;
use crate::amdgpu::processor;
use crate::target::{Kind, Suffix, sign};
use crate::{Target, Vendor};

/// NVIDIA's systems on a chip. sm_101 became sm_110 in CUDA 13.
const JETSON_SMS: [u32; 7] = [32, 53, 62, 72, 87, 101, 110];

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
    /// The offset in the bundle at which this entry's row of the table ends.
    /// Matters to [`Lookup::PlainBundle`].
    pub table_end: u64,
}

impl Candidate {
    /// An ordinary image: not empty, with the usual ID, early in its table.
    pub fn new(target: Target, form: Form) -> Self {
        Candidate {
            target,
            form,
            is_empty: false,
            has_unusual_id: false,
            table_end: 0,
        }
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
        })
    }
}

/// Why a GPU cannot use an image. Prints as a clause that names the image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    image: Target,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Vendor,
    Processor,
    NotInFamily,
    Feature(&'static str, bool),
    NewerSm,
    OlderMajor,
    ExactSm,
    FamilySm,
    NeedsLinking,
    UnusualId,
    PastTableLimit,
    Empty,
}

impl Mismatch {
    /// Whether the image is for this GPU's processor and fails on something
    /// else, which makes it the one to tell a user about.
    pub fn is_near_miss(&self) -> bool {
        use Cause::*;
        matches!(
            self.cause,
            Feature(..) | NeedsLinking | UnusualId | PastTableLimit | Empty
        )
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mismatch { image, cause } = self;
        write!(f, "{image} ")?;
        match *cause {
            Cause::Vendor => write!(f, "is for {} GPUs", image.vendor()),
            Cause::Processor => f.write_str("is for another processor"),
            Cause::NotInFamily => f.write_str("does not cover this processor"),
            Cause::Feature(name, on) => write!(f, "needs a GPU with {name}{}", sign(on)),
            Cause::NewerSm => f.write_str("needs a newer GPU"),
            Cause::OlderMajor => f.write_str("is machine code for an older major version"),
            Cause::ExactSm => write!(f, "runs only on {} itself", image.processor()),
            Cause::FamilySm => f.write_str("runs only within its own major version"),
            Cause::NeedsLinking => f.write_str("must be linked before it can be loaded"),
            Cause::UnusualId => f.write_str("has an entry ID that HIP does not look for"),
            Cause::PastTableLimit => {
                let limit = Lookup::MAX_PLAIN_TABLE;
                write!(f, "is listed past the {limit} bytes that HIP reads")
            }
            Cause::Empty => f.write_str("is empty"),
        }
    }
}

/// The steps of a runtime's search, in order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Native,
    Generic,
    Jit,
}

/// When a runtime would try an image, and whether it is sure to accept it.
type Fit = (Step, Option<Doubt>);

impl Gpu {
    /// Applies the runtime's rules (ROCm 7's, for AMD) to the images of one
    /// container, given in the container's order.
    ///
    /// ```
    /// use gpu_code_object::{Candidate, Choice, Form, Gpu, Lookup};
    ///
    /// let fatbin = [
    ///     Candidate::new("sm_80".parse()?, Form::MachineCode),
    ///     Candidate::new("compute_80".parse()?, Form::Ptx),
    /// ];
    /// let on = |gpu: Gpu| gpu.choose(&fatbin, Lookup::Fatbin);
    /// assert_eq!(on("RTX 4090".parse()?), Choice::Native(0));
    /// assert_eq!(on("H100".parse()?), Choice::Jit(1));
    /// assert_eq!(on("T4".parse()?), Choice::None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn choose(&self, candidates: &[Candidate], lookup: Lookup) -> Choice {
        let mut fallback = Choice::None;
        for step in [Step::Native, Step::Generic, Step::Jit] {
            let fitting = candidates
                .iter()
                .enumerate()
                .filter_map(|(index, candidate)| {
                    let (when, doubt) = self.fit(candidate, lookup).ok()?;
                    (when == step).then_some((index, candidate, doubt))
                });
            // An empty entry can win, and then it hides the others.
            match winner(fitting, lookup).filter(|(_, candidate, _)| !candidate.is_empty) {
                Some((index, _, None)) if step == Step::Jit => return Choice::Jit(index),
                Some((index, _, None)) => return Choice::Native(index),
                Some((index, _, Some(doubt))) if fallback == Choice::None => {
                    fallback = Choice::Uncertain(index, doubt);
                }
                _ => {}
            }
        }
        fallback
    }

    /// Whether a library needs an image for this GPU in each of its containers.
    ///
    /// HIP does. NVIDIA's libraries have a container per architecture for one kernel,
    /// and others with no kernel at all, so there it is the kernels that count.
    pub fn needs_every_container(&self) -> bool {
        self.vendor() == Vendor::Amd
    }

    /// Why this GPU cannot use an image, or `None` if it can or might.
    pub fn mismatch(&self, candidate: &Candidate, lookup: Lookup) -> Option<Mismatch> {
        let cause = self.fit(candidate, lookup).err();
        let cause = cause.or(candidate.is_empty.then_some(Cause::Empty))?;
        let image = match candidate.form {
            Form::Ptx => candidate.target.to_virtual(),
            _ => candidate.target.clone(),
        };
        Some(Mismatch { image, cause })
    }

    fn fit(&self, candidate: &Candidate, lookup: Lookup) -> Result<Fit, Cause> {
        if candidate.target.vendor() != self.vendor() {
            return Err(Cause::Vendor);
        }
        let fit = match (self.target.kind, candidate.target.kind) {
            (Kind::Nvidia { sm: gpu, .. }, Kind::Nvidia { sm, suffix, .. }) => {
                nvidia_fit(gpu, sm, suffix, candidate.form == Form::Ptx)?
            }
            (_, Kind::Spirv) => (Step::Jit, None),
            _ if candidate.form == Form::Spirv => (Step::Jit, None),
            _ => self.amd_fit(&candidate.target, lookup)?,
        };
        let is_searched_in_place = self.vendor() == Vendor::Amd && lookup == Lookup::PlainBundle;
        if candidate.form == Form::NeedsLinking {
            Err(Cause::NeedsLinking)
        } else if is_searched_in_place && candidate.has_unusual_id && fit.0 != Step::Jit {
            Err(Cause::UnusualId)
        } else if is_searched_in_place && candidate.table_end > Lookup::MAX_PLAIN_TABLE {
            Err(Cause::PastTableLimit)
        } else {
            Ok(fit)
        }
    }

    fn amd_fit(&self, image: &Target, lookup: Lookup) -> Result<Fit, Cause> {
        let features = self.target.features();
        let fit = if image.processor() == self.target.processor() {
            (Step::Native, None)
        } else {
            let generic = processor::by_name(image.processor()).filter(|it| it.is_generic());
            let generic = generic.ok_or(Cause::Processor)?;
            let member = processor::by_name(self.target.processor())
                .filter(|member| member.generic == Some(generic.name))
                .ok_or(Cause::NotInFamily)?;
            // HIP asks for the generic name with the GPU's own features attached.
            let doubt = if member.has_sramecc() && !generic.has_sramecc() {
                Some(Doubt::GenericLacksSramecc)
            } else if lookup == Lookup::CompressedBundle && features != image.features() {
                Some(Doubt::GenericInCompressedBundle)
            } else {
                member.is_new_to_family().then_some(Doubt::NewToFamily)
            };
            (Step::Generic, doubt)
        };
        for ((name, needed), (_, actual)) in
            image.features().named().into_iter().zip(features.named())
        {
            if let Some(on) = needed.filter(|&on| actual != Some(on)) {
                return Err(Cause::Feature(name, on));
            }
        }
        Ok(fit)
    }
}

fn nvidia_fit(gpu: u32, image: u32, suffix: Suffix, is_ptx: bool) -> Result<Fit, Cause> {
    let step = if is_ptx { Step::Jit } else { Step::Native };
    if image == gpu || (is_ptx && suffix == Suffix::None && image < gpu) {
        Ok((step, None))
    } else if matches!((gpu, image), (101, 110) | (110, 101)) {
        Ok((step, Some(Doubt::Renamed)))
    } else if image > gpu {
        Err(Cause::NewerSm)
    } else if suffix == Suffix::Exact {
        Err(Cause::ExactSm)
    } else if image / 10 != gpu / 10 {
        Err(if is_ptx {
            Cause::FamilySm
        } else {
            Cause::OlderMajor
        })
    } else {
        let involves_jetson = JETSON_SMS.contains(&gpu) || JETSON_SMS.contains(&image);
        Ok((step, involves_jetson.then_some(Doubt::Jetson)))
    }
}

type Contender<'a> = (usize, &'a Candidate, Option<Doubt>);

/// Which of several images that fit at the same step is taken.
fn winner<'a>(
    mut fitting: impl Iterator<Item = Contender<'a>>,
    lookup: Lookup,
) -> Option<Contender<'a>> {
    match lookup {
        Lookup::PlainBundle => fitting.next(),
        // The last of those that name the fewest features.
        Lookup::CompressedBundle => fitting.max_by_key(|(_, candidate, doubt)| {
            let named = candidate.target.features().named();
            (
                doubt.is_none(),
                named.iter().filter(|(_, on)| on.is_none()).count(),
            )
        }),
        // The first of those that are closest to the GPU.
        Lookup::Fatbin => fitting.min_by_key(|(_, candidate, doubt)| {
            (
                candidate.is_empty,
                doubt.is_some(),
                Reverse(&candidate.target),
            )
        }),
    }
}
