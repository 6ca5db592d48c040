//! What can go wrong, and where.

mod limit;
mod location;
mod refusal;

use std::sync::Arc;
use std::{fmt, io};

pub use limit::{Limit, OverLimit, Resource};
pub(crate) use location::Key;
pub use location::{FileName, Location};
pub use refusal::Refusal;

/// The result of reading or rebuilding.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A [`Cause`] and the [`Location`] at which it was met.
#[derive(Clone, Debug)]
pub struct Error(Arc<Details>);

#[derive(Debug)]
struct Details {
    location: Location,
    offset: Option<u64>,
    cause: Cause,
}

/// What went wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An input or a temporary file could not be read.
    #[error("{}", without_code(.0))]
    Read(io::Error),
    /// An output could not be written.
    #[error("{}", without_code(.0))]
    Write(io::Error),
    /// Another program changed the file while it was open.
    #[error("the file {} while it was being read", if *has_shrunk { "shrank" } else { "changed" })]
    #[non_exhaustive]
    Changed {
        /// Whether it is shorter now.
        has_shrunk: bool,
    },
    /// A container, a host file or an archive could not be read or written.
    #[error(transparent)]
    Container(#[from] offload_bundle::Error),
    /// A code object could not be read.
    #[error(transparent)]
    CodeObject(#[from] gpu_code_object::Error),
    /// Other damage.
    #[error("{0}")]
    Damaged(String),
    /// The file may be sound, but this cannot be done with it.
    #[error("{0}")]
    Unsupported(String),
    /// A change that was asked for is not made.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The file as a whole is over one of the [`Limits`](crate::Limits).
    #[error(transparent)]
    OverLimit(#[from] OverLimit),
    /// A rebuilt file did not read back as it should have, and was discarded.
    #[error("the result does not read back correctly: {0}")]
    BadResult(String),
    /// Something that was to be kept has no code in the file, so nothing was written.
    #[error("it has no code for {what}, so nothing was written: {reason}")]
    #[non_exhaustive]
    NoCode {
        /// The GPU or the glob.
        what: String,
        /// What the file has instead.
        reason: String,
    },
    /// The caller asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Cause::Read(error)
    }
}

/// A system error as `strerror` has it.
pub fn without_code(error: &dyn fmt::Display) -> String {
    let mut text = error.to_string();
    if let Some((rest, code)) = (text.strip_suffix(')')).and_then(|t| t.rsplit_once(" (os error "))
        && code.parse::<i32>().is_ok()
    {
        text.truncate(rest.len());
    }
    text
}

impl Cause {
    pub(crate) fn unsupported(reason: impl Into<String>) -> Cause {
        Cause::Unsupported(reason.into())
    }

    /// The error that this is at `location`.
    pub fn at(self, location: &Location) -> Error {
        self.at_offset(location, None)
    }

    pub(crate) fn at_offset(self, location: &Location, offset: Option<u64>) -> Error {
        Error(Arc::new(Details {
            location: location.clone(),
            offset,
            cause: self,
        }))
    }

    /// A stable word for the kind of damage: `truncated`, `bad-stream`, `hash-mismatch`,
    /// `bad-code-object` or `malformed`. `None` if the file itself may be sound.
    pub fn damage(&self) -> Option<&'static str> {
        use offload_bundle::Error::*;
        match self {
            Cause::Container(Truncated { .. }) => Some("truncated"),
            Cause::Container(Decompress(_)) => Some("bad-stream"),
            Cause::Container(HashMismatch { .. }) => Some("hash-mismatch"),
            Cause::Container(
                Unsupported(_) | DoesNotFit | TooLarge { .. } | TooManyEntries { .. } | Io(_),
            )
            | Cause::CodeObject(gpu_code_object::Error::Unsupported { .. }) => None,
            Cause::CodeObject(_) => Some("bad-code-object"),
            Cause::Container(_) | Cause::Damaged(_) => Some("malformed"),
            _ => None,
        }
    }

    /// The limit that would have to be raised, if that is the cause.
    pub fn limit(&self) -> Option<Limit> {
        match self {
            Cause::Container(error) => Limit::of(error),
            Cause::OverLimit(over) => Some(over.limit()),
            _ => None,
        }
    }

    /// The reason, if the input is sound and only cannot be handled.
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        match self {
            Cause::Refused(refusal) => Some(refusal.clone()),
            Cause::Container(offload_bundle::Error::DoesNotFit) => Some(Refusal::DoesNotFit),
            Cause::Unsupported(reason)
            | Cause::Container(offload_bundle::Error::Unsupported(reason)) => {
                Some(Refusal::Format(reason.clone()))
            }
            _ => None,
        }
    }
}

impl Error {
    /// Where it happened.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// What happened.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// Where a damaged container starts in its file or member, if not at 0. Offsets in the cause
    /// count from there.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// Whether this says again that a file is over a limit, as every part of it that is left does.
    /// `last` is the latest error of that kind.
    pub(crate) fn repeats(&self, last: &mut Option<Error>) -> bool {
        let is_final = matches!(self.cause(), Cause::OverLimit(over) if over.is_final);
        let is_same_file = |last: Error| last.location().has_same_root(self.location());
        is_final && last.replace(self.clone()).is_some_and(is_same_file)
    }

    /// All but the location.
    pub fn message(&self) -> String {
        match self.offset() {
            Some(offset) => format!("from file offset {offset}: {}", self.cause()),
            None => self.cause().to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause() {
            Cause::Write(_) | Cause::Changed { .. } => {
                write!(f, "'{}': {}", self.location(), self.message())
            }
            _ => write!(f, "{}: {}", self.location(), self.message()),
        }
    }
}

impl std::error::Error for Error {}

/// Adds the location to any result whose error is a [`Cause`].
pub(crate) trait Locate<T> {
    fn at(self, location: &Location) -> Result<T>;
}

impl<T, E: Into<Cause>> Locate<T> for Result<T, E> {
    fn at(self, location: &Location) -> Result<T> {
        self.map_err(|cause| cause.into().at(location))
    }
}
