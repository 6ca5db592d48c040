//! Why a GPU cannot use an image.

use std::fmt;

use super::rocm::MAX_PLAIN_TABLE;
use crate::Defect;
use crate::target::{Target, sign};
use crate::version::{DriverVersion, RocmVersion};

/// Why a GPU cannot use an image. Prints as a clause that names the image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The image's label.
    pub image: Target,
    /// What stands in the way.
    pub obstacle: Obstacle,
}

/// What keeps a runtime from loading an image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// It is for the other vendor's GPUs.
    Vendor,
    /// It is for another AMD processor.
    Processor,
    /// It is generic code for another family.
    NotInFamily,
    /// It is for a newer SM.
    NewerSm,
    /// It is a cubin for an older major version.
    OlderMajor,
    /// It has the suffix `a`, and is for another SM.
    ExactSm,
    /// It has the suffix `f`, and is for another major version.
    FamilySm,
    /// It is a cubin for a Jetson.
    Jetson,
    /// It needs this feature to be on or off.
    Feature(&'static str, bool),
    /// It is generic code that lacks sramecc, which the GPU reports.
    GenericLacksSramecc,
    /// It is yet to be linked.
    NeedsLinking,
    /// HIP does not look for an ID of that spelling.
    UnusualId,
    /// This ID, which is another entry's, makes HIP refuse the whole bundle.
    ShortId(String),
    /// The table is longer than HIP reads.
    LongTable,
    /// It has no bytes.
    Empty,
    /// Its SM has no such suffix.
    NoSuchTarget,
    /// Its fatbin is too large for the driver.
    HugeFatbin,
    /// No HIP reads a compressed bundle with this version and method.
    Header(u16),
    /// It is a code object of a version that HIP no longer loads.
    OldCodeObject,
    /// Its label is wrong, and the code is for this target.
    HoldsOther(Target),
    /// The loader refuses it.
    Defect(Defect),
    /// It needs this ROCm or a later one.
    OldRocm(RocmVersion),
    /// It needs this driver or a later one.
    OldDriver(DriverVersion),
}

impl Mismatch {
    /// Whether the image is for this GPU's processor and fails on something else, which makes it
    /// the one to tell a user about.
    pub fn is_near_miss(&self) -> bool {
        use Obstacle::*;
        !matches!(
            self.obstacle,
            Vendor | Processor | NotInFamily | NewerSm | OlderMajor | ExactSm | FamilySm | Jetson
        )
    }

    /// Whether a newer ROCm or driver would cure it, so that no rebuild is needed.
    pub fn is_runtime_too_old(&self) -> bool {
        matches!(self.obstacle, Obstacle::OldRocm(_) | Obstacle::OldDriver(_))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mismatch { image, obstacle } = self;
        write!(f, "{image} ")?;
        match obstacle {
            Obstacle::Vendor => write!(f, "is for {} GPUs", image.vendor()),
            Obstacle::Processor => f.write_str("is for another processor"),
            Obstacle::NotInFamily => f.write_str("does not cover this processor"),
            Obstacle::NewerSm => f.write_str("needs a newer GPU"),
            Obstacle::OlderMajor => f.write_str("is machine code for an older major version"),
            Obstacle::ExactSm => write!(f, "runs only on {} itself", image.processor()),
            Obstacle::FamilySm => f.write_str("runs only within its own major version"),
            Obstacle::Jetson => f.write_str("is machine code for a Jetson"),
            Obstacle::Feature(name, on) => write!(f, "needs a GPU with {name}{}", sign(*on)),
            Obstacle::GenericLacksSramecc => {
                f.write_str("is not found from ROCm 7.2 on, because this GPU reports sramecc")
            }
            Obstacle::NeedsLinking => f.write_str("must be linked before it can be loaded"),
            Obstacle::UnusualId => f.write_str("has an entry ID that HIP does not look for"),
            Obstacle::ShortId(id) => write!(
                f,
                "is in a compressed bundle that ROCm 7 refuses, because the ID '{id}' has too few fields"
            ),
            Obstacle::LongTable => write!(
                f,
                "is in a table longer than the {MAX_PLAIN_TABLE} bytes that HIP reads"
            ),
            Obstacle::Empty => f.write_str("is empty"),
            Obstacle::NoSuchTarget => f.write_str("is a target that no GPU has"),
            Obstacle::HugeFatbin => f.write_str("is in a fatbin of 2 GiB or more"),
            Obstacle::Header(version) => write!(
                f,
                "is in a compressed bundle of version {version}, which HIP does not load"
            ),
            Obstacle::OldCodeObject => {
                f.write_str("is a code object before V4, which ROCm refuses from 7.2 on")
            }
            Obstacle::HoldsOther(own) => write!(f, "is the label on code for {own}"),
            Obstacle::Defect(Defect::Stripped) => {
                f.write_str("has lost its .strtab section, without which HIP does not load it")
            }
            Obstacle::Defect(Defect::Undefined(name)) => {
                write!(f, "refers to {name}, which was never linked in")
            }
            Obstacle::OldRocm(needed) => write!(f, "needs ROCm {needed}"),
            Obstacle::OldDriver(needed) => write!(f, "needs driver {needed}"),
        }
    }
}
