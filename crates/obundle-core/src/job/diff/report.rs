//! The result of a comparison.

use serde::{Serialize, Serializer};

use super::change::Row;
use super::{Change, Class, Instance, LostTarget, TargetName};
use crate::job::Remarks;

/// The result of [`diff`](super::diff). Kernels count once for each target.
#[derive(Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The targets that only the new side has.
    pub targets_added: Vec<TargetName>,
    /// The targets that only the old side has.
    pub targets_removed: Vec<TargetName>,
    /// The targets that one file has lost while others keep them.
    pub lost_in_files: Vec<LostTarget>,
    /// The kernels that only the new side has.
    pub added: Vec<Unmatched>,
    /// The kernels that only the old side has.
    pub removed: Vec<Unmatched>,
    /// The most serious first.
    pub changed: Vec<Change>,
    /// The number of the other kernels.
    pub unchanged: usize,
    /// The bytes of all files on each side.
    pub length: Length,
    /// Whether all was read, and the request accepts the differences.
    pub passes: bool,
    /// Errors, notes and warnings.
    #[serde(flatten)]
    pub remarks: Remarks,
}

impl Report {
    /// Whether no target and no kernel differs.
    pub fn is_empty(&self) -> bool {
        self.targets_added.is_empty()
            && self.targets_removed.is_empty()
            && self.lost_in_files.is_empty()
            && self.added.is_empty()
            && self.removed.is_empty()
            && self.changed.is_empty()
    }

    /// Whether a target is lost, or a kernel that is not allowed to has got worse or is new and spills.
    pub fn has_regression(&self) -> bool {
        !self.targets_removed.is_empty()
            || !self.lost_in_files.is_empty()
            || self
                .added
                .iter()
                .any(|it| it.is_regression && !it.is_allowed)
            || self
                .changed
                .first()
                .is_some_and(|it| it.class() == Class::Regression)
    }
}

/// It serializes as `[old, new]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Length {
    /// `None` for a baseline.
    pub old: Option<u64>,
    /// `None` for a baseline.
    pub new: Option<u64>,
}

impl Serialize for Length {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.old, self.new].serialize(serializer)
    }
}

/// A kernel that only one side has.
#[non_exhaustive]
pub struct Unmatched {
    /// One of its copies.
    pub kernel: Instance,
    /// Whether that side is the new one.
    pub is_added: bool,
    /// Whether it is added and spills, on a target that the old side has too.
    pub is_regression: bool,
    /// Whether it is a regression that the request accepts.
    pub is_allowed: bool,
}

impl Unmatched {
    /// A row with the same keys.
    pub fn blank() -> impl Serialize {
        Row::default()
    }
}

impl Serialize for Unmatched {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let place = &self.kernel.origin.place;
        let row = Row {
            target: self.kernel.target().as_str(),
            name: self.kernel.name.as_str(),
            old: (!self.is_added).then_some(place),
            new: self.is_added.then_some(place),
            regression: self.is_regression,
            allowed: self.is_allowed,
        };
        row.serialize(serializer)
    }
}
