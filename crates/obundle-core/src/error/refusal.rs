//! Why something is left as it is.

use std::fmt;

use serde::{Serialize, Serializer};

/// Why a change is not made. The input may well be sound.
///
/// Its text follows a count of containers or files in a report.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// A change would break a signature.
    Signed,
    /// The archive only names its members.
    ThinArchive,
    /// It lies in a compressed file that is no archive.
    ReadOnlyArchive,
    /// It is a part of a container image that was not named as a whole, or lies beside the layers.
    PartOfImage,
    /// It lies in a kpack archive.
    Kpack,
    /// It is reached only through a symbolic link that leads out of the directory.
    BehindLink,
    /// It lies amid a program's data.
    Embedded,
    /// The file has bytes that are no part of its format.
    UnknownBytes,
    /// The file is text, which someone may have written by hand.
    Text,
    /// Only a directory or a package can do without a file.
    NotInPackage,
    /// The container's format needs at least one image.
    LastImage,
    /// The container's format does not have this compression.
    NoSuchCompression,
    /// The container's format cannot hold this kind of image.
    NoSuchKind,
    /// Pruning would leave the file with no device code.
    NothingToKeep,
    /// A GPU that was dropped would still pass a check.
    HidesLoss,
    /// A GPU would load another image afterwards.
    ChoiceChanges,
    /// A runtime or a linker that has to be served would not take the result, for this reason.
    Runtime(&'static str),
    /// The new kernels, named here, take other arguments than host code passes.
    OtherArguments(String),
    /// The new container is larger than the old one. This shows only once it has been built.
    DoesNotFit,
    /// The package would be larger than before. This shows only once it has been built.
    WouldGrow,
    /// What the reader or the writer of a format has to say.
    Format(String),
}

impl Refusal {
    /// What can be done instead, if the refusal is of a whole file and there is a way around it.
    pub fn advice(&self) -> Option<&'static str> {
        match self {
            Refusal::Signed => Some("change it before signing"),
            Refusal::ThinArchive => Some("name its members"),
            Refusal::ReadOnlyArchive => Some("unpack it first"),
            Refusal::PartOfImage => Some("name the image's own directory or archive"),
            Refusal::Kpack => {
                Some("prune can leave whole archives out of the directory that holds them")
            }
            Refusal::BehindLink => Some("name the files that they lead to"),
            _ => None,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Refusal::Signed => "in signed files, where a change would break the signature",
            Refusal::ThinArchive => "in a thin archive, which only names its members",
            Refusal::ReadOnlyArchive => "in single compressed files, which obundle does not write",
            Refusal::PartOfImage => "in files that a container image may hold by their hashes",
            Refusal::Kpack => "in kpack archives, which obundle does not write",
            Refusal::BehindLink => "behind symbolic links that lead out of the directory",
            Refusal::Embedded => "in data sections, where their owner may index into them",
            Refusal::UnknownBytes => "in files that hold other data too",
            Refusal::Text => "in text files, which may be source code",
            Refusal::NotInPackage => "in files that are not part of a directory or a package",
            Refusal::LastImage => "of a kind that cannot be left without images",
            Refusal::NoSuchCompression => "of a kind that does not have this compression",
            Refusal::NoSuchKind => "of a kind that cannot hold such an image",
            Refusal::NothingToKeep => "in files that have nothing for the kept GPUs",
            Refusal::HidesLoss => "in files that lack so many kernels for a kept GPU that, once pruned, they would pass for a dropped one",
            Refusal::ChoiceChanges => "in which a kept GPU would pick another image",
            Refusal::Runtime(reason) => reason,
            Refusal::OtherArguments(kernels) => {
                return write!(f, "its replacement takes other arguments in {kernels}");
            }
            Refusal::DoesNotFit => "the new GPU code is larger than the space that the file has for it",
            Refusal::WouldGrow => {
                "the package would grow, since its own compression does better; shrink it once installed"
            }
            Refusal::Format(reason) => reason,
        })
    }
}

impl std::error::Error for Refusal {}

impl Serialize for Refusal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
