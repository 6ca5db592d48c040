//! What can be wrong with a code object.

/// The result of reading a code object.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a code object could not be read. Offsets count from its first byte.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are in none of the [formats](crate::Format) that this crate reads.
    #[error("not an AMDGPU code object, a cubin or PTX")]
    UnknownFormat,

    /// The bytes may be sound, but are in a variant that this crate does not read.
    #[error("{what} is not supported")]
    #[non_exhaustive]
    Unsupported {
        /// The variant.
        what: &'static str,
    },

    /// A structure ends after the input does, as when a file is cut short.
    #[error("{what} at offset {offset:#x} runs past the end of the code object ({len} bytes)")]
    #[non_exhaustive]
    OutOfBounds {
        /// The structure.
        what: &'static str,
        /// Where it is said to start.
        offset: u64,
        /// The length of the input.
        len: u64,
    },

    /// A structure does not follow its format.
    #[error("malformed {what} at offset {offset:#x}")]
    #[non_exhaustive]
    Malformed {
        /// The structure.
        what: &'static str,
        /// Where reading stopped.
        offset: u64,
    },

    /// An AMD kernel has metadata but no descriptor, or the reverse.
    #[error("kernel {name:?} has no {what}")]
    #[non_exhaustive]
    IncompleteKernel {
        /// The kernel's mangled name.
        name: String,
        /// The missing part.
        what: &'static str,
    },

    /// Tables refer to the same bytes so often that following them would take
    /// quadratic time. No compiler writes such a file.
    #[error("names or sections overlap far more than in any real code object")]
    ExcessiveOverlap,
}

impl Error {
    pub(crate) fn malformed(what: &'static str, offset: usize) -> Self {
        let offset = offset as u64;
        Error::Malformed { what, offset }
    }
}

/// Part of a code object, with the offset that an error in it should give.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'data> {
    pub bytes: &'data [u8],
    pub offset: usize,
}
