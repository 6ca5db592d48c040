use std::io;

use zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_memory_allocation;

/// The result of reading or writing a container.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Offsets count from the start of the slice that was parsed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A structure reaches past the end of the data.
    #[error("truncated: {what} needs {size} bytes at offset {offset}, but the data ends at {end}")]
    #[non_exhaustive]
    Truncated {
        /// The structure.
        what: &'static str,
        /// Where it starts.
        offset: u64,
        /// How long it is said to be.
        size: u64,
        /// How much data there is.
        end: u64,
    },
    /// Fields contradict each other or the format.
    #[error("damaged at offset {offset}: {problem}")]
    #[non_exhaustive]
    Malformed {
        /// The contradiction.
        problem: String,
        /// Where it shows.
        offset: u64,
    },
    /// The headers of an object file or an archive cannot be read.
    #[error("damaged or truncated {format}: {problem}")]
    #[non_exhaustive]
    Host {
        /// The kind of file.
        format: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// A string is not an entry ID.
    #[error("invalid bundle id {0:?}")]
    InvalidId(String),
    /// A stored entry's name is not an entry ID.
    #[error("invalid bundle id read from the bundle: {0:?}")]
    InvalidStoredId(String),
    /// A version, method or operation that this crate does not handle.
    #[error("{0}")]
    Unsupported(String),
    /// A host file has no room for a new container.
    #[error("the new GPU code is larger than the space that the file has for it")]
    DoesNotFit,
    /// A declared size is over [`Limits::max_size`](crate::Limits::max_size).
    #[error("a decompressed size of {size} bytes is over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The size.
        size: u64,
        /// The limit.
        limit: u64,
    },
    /// A count is over [`Limits::max_entries`](crate::Limits::max_entries).
    #[error("a count of {count} entries is over the limit of {limit}")]
    #[non_exhaustive]
    TooManyEntries {
        /// The count.
        count: u64,
        /// The limit.
        limit: u64,
    },
    /// A compressed stream is damaged, fails its checksum or has another size than declared.
    #[error("Failed to decompress input: {0}")]
    Decompress(String),
    /// A compressed bundle's contents do not have the hash in its header.
    #[error("the header's hash is {stored:#018x}, but the contents hash to {actual:#018x}")]
    #[non_exhaustive]
    HashMismatch {
        /// The hash in the header.
        stored: u64,
        /// The hash of the contents.
        actual: u64,
    },
    /// The caller's reader or writer failed, or memory ran out. The input may be sound.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn malformed(offset: u64, problem: impl Into<String>) -> Self {
        let problem = problem.into();
        Error::Malformed { problem, offset }
    }

    pub(crate) fn host(format: &'static str, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Error::Host { format, problem }
    }

    pub(crate) fn zstd(code: zstd_safe::ErrorCode) -> Self {
        if code == (ZSTD_error_memory_allocation as usize).wrapping_neg() {
            return Error::out_of_memory();
        }
        Error::Decompress(zstd_safe::get_error_name(code).to_owned())
    }

    pub(crate) fn out_of_memory() -> Self {
        io::Error::new(
            io::ErrorKind::OutOfMemory,
            "not enough memory to decompress",
        )
        .into()
    }
}
