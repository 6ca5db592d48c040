//! Why a GPU cannot use an image.

use std::fmt;

use super::candidate::Lookup;
use crate::target::{Target, sign};
use crate::version::{DriverVersion, RocmVersion};

/// Why a GPU cannot use an image. Prints as a clause that names the image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub(super) image: Target,
    pub(super) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cause {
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
    NoSuchTarget,
    HugeFatbin,
    HeaderVersion(u16),
    OldCodeObject,
    HoldsOther(Target),
    OldRocm(RocmVersion),
    OldDriver(DriverVersion),
}

impl Mismatch {
    /// Whether the image is for this GPU's processor and fails on something
    /// else, which makes it the one to tell a user about.
    pub fn is_near_miss(&self) -> bool {
        use Cause::*;
        !matches!(
            self.cause,
            Vendor | Processor | NotInFamily | NewerSm | OlderMajor | ExactSm | FamilySm
        )
    }

    /// Whether a newer ROCm or driver would cure it, so that no rebuild is needed.
    pub fn is_runtime_too_old(&self) -> bool {
        matches!(self.cause, Cause::OldRocm(_) | Cause::OldDriver(_))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mismatch { image, cause } = self;
        write!(f, "{image} ")?;
        match cause {
            Cause::Vendor => write!(f, "is for {} GPUs", image.vendor()),
            Cause::Processor => f.write_str("is for another processor"),
            Cause::NotInFamily => f.write_str("does not cover this processor"),
            Cause::Feature(name, on) => write!(f, "needs a GPU with {name}{}", sign(*on)),
            Cause::NewerSm => f.write_str("needs a newer GPU"),
            Cause::OlderMajor => f.write_str("is machine code for an older major version"),
            Cause::ExactSm => write!(f, "runs only on {} itself", image.processor()),
            Cause::FamilySm => f.write_str("runs only within its own major version"),
            Cause::NeedsLinking => f.write_str("must be linked before it can be loaded"),
            Cause::UnusualId => f.write_str("has an entry ID that HIP does not look for"),
            Cause::PastTableLimit => {
                let limit = Lookup::MAX_PLAIN_TABLE;
                write!(
                    f,
                    "is in a table longer than the {limit} bytes that HIP reads"
                )
            }
            Cause::Empty => f.write_str("is empty"),
            Cause::NoSuchTarget => f.write_str("is a target that no GPU has"),
            Cause::HugeFatbin => f.write_str("is in a fatbin of 2 GiB or more"),
            Cause::HeaderVersion(version) => write!(
                f,
                "is in a compressed bundle of version {version}, which HIP does not load"
            ),
            Cause::OldCodeObject => f.write_str("is a code object before V4, which ROCm 7 refuses"),
            Cause::HoldsOther(own) => write!(f, "is the label on code for {own}"),
            Cause::OldRocm(needed) => write!(f, "needs ROCm {needed}"),
            Cause::OldDriver(needed) => write!(f, "needs driver {needed}"),
        }
    }
}
