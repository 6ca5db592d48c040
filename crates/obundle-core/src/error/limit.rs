//! The error for an input that declares more than the limits allow.

use std::fmt;

use crate::wording::grouped;

/// One of the [`Limits`](crate::Limits).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// [`Limits::max_size`](crate::Limits::max_size)
    Size,
    /// [`Limits::max_entries`](crate::Limits::max_entries)
    Entries,
    /// [`Limits::max_depth`](crate::Limits::max_depth)
    Depth,
}

impl Limit {
    /// The limit that `error` is about, if any.
    pub fn of(error: &offload_bundle::Error) -> Option<Limit> {
        match error {
            offload_bundle::Error::TooLarge { .. } => Some(Limit::Size),
            offload_bundle::Error::TooManyEntries { .. } => Some(Limit::Entries),
            _ => None,
        }
    }
}

/// What a file's budget counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Members, containers and images.
    Entries,
    /// Kernels and device functions.
    Kernels,
    /// What images have beyond the bytes that they are stored in.
    Expansion,
    /// What has to be kept in memory or in a temporary file, such as the members of a wheel.
    Spooled,
}

/// The error for a file that, with all that is nested in it, is over a limit.
#[derive(Clone, Copy, Debug)]
pub struct OverLimit {
    /// `None` for the depth.
    pub(crate) resource: Option<Resource>,
    pub(crate) value: u64,
    /// Whether nothing more of the file can be read.
    pub(crate) is_final: bool,
}

impl OverLimit {
    /// The limit that would have to be raised.
    pub fn limit(&self) -> Limit {
        match self.resource {
            Some(Resource::Entries | Resource::Kernels) => Limit::Entries,
            Some(Resource::Expansion | Resource::Spooled) => Limit::Size,
            None => Limit::Depth,
        }
    }
}

impl fmt::Display for OverLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = grouped(self.value);
        let unit = match self.resource {
            Some(Resource::Entries) => "members, containers and images",
            Some(Resource::Kernels) => "kernels",
            Some(Resource::Expansion | Resource::Spooled) => "decompressed bytes",
            None => return write!(f, "nested deeper than the limit of {value}"),
        };
        write!(f, "the file as a whole is over the limit of {value} {unit}")
    }
}

impl std::error::Error for OverLimit {}
