//! What a runtime makes of a container.

use std::fmt;

use super::mismatch::Mismatch;

/// What a runtime does with a container. The numbers are those of [`Entry::index`](super::Entry::index).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It loads this machine code.
    Native(usize),
    /// It compiles this PTX or SPIR-V.
    Jit(usize),
    /// It may load this image, or nothing.
    Uncertain(usize, Doubt),
    /// It loads nothing. If an image is for this GPU and fails on something else, this says why.
    Refused(Option<Mismatch>),
}

impl Outcome {
    /// The image that is loaded, or may be.
    pub fn index(&self) -> Option<usize> {
        match *self {
            Outcome::Native(index) | Outcome::Jit(index) | Outcome::Uncertain(index, _) => {
                Some(index)
            }
            Outcome::Refused(_) => None,
        }
    }
}

/// Why the rules do not settle whether an image is loaded. Prints as a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Doubt {
    /// The image or the GPU is a Jetson, and their SMs differ.
    Jetson,
    /// One of the image and the GPU is sm_101 and the other sm_110.
    Renamed,
    /// The GPU joined its generic family only lately.
    NewToFamily,
    /// The release lies between one that loads the image and one that does not, or has builds of
    /// both sorts.
    Release,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Doubt::Jetson => "a Jetson may not run the machine code of another SM, or the reverse",
            Doubt::Renamed => "sm_101 is sm_110 from CUDA 13, so it depends on the driver",
            Doubt::NewToFamily => "the runtime may not know this GPU's generic family",
            Doubt::Release => "it is not known whether this release of the runtime loads the image",
        })
    }
}

/// How a changed container compares with the original, from harmless to harmful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Each runtime loads what it did, or fails as it did.
    Same,
    /// The same, except that some runtime which failed now loads an image.
    LoadsMore,
    /// Some runtime may load another image.
    LoadsOther,
    /// Some runtime that loaded an image now fails.
    LoadsLess,
}
