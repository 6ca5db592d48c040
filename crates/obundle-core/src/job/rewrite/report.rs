//! What a job did.

use std::path::PathBuf;

use gpu_code_object::{Needs, Target};
use serde::{Serialize, Serializer};

use crate::error::{FileName, Location};

/// What a job did, or with [`Destination::DryRun`](crate::Destination::DryRun) would do.
///
/// Pairs are the old and the new value.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What was written.
    #[serde(serialize_with = "lossy_path")]
    pub output: Option<PathBuf>,
    /// The device images that stay.
    pub kept: u64,
    /// Those that are gone.
    pub dropped: u64,
    /// The length of the file, or of all files of a directory.
    pub length: [u64; 2],
    /// The same without holes.
    pub size_on_disk: [u64; 2],
    /// What was left as it is, by reason.
    pub untouched: Vec<UntouchedReport>,
    /// The libraries and other files that changed, on disk or in a wheel.
    pub files: Vec<FileReport>,
    /// The code objects and kpack archives that were left out of a wheel or a directory.
    pub removed: Vec<FileName>,
    /// The oldest runtimes that load the result.
    #[serde(serialize_with = "crate::kernel::rows::needs")]
    pub needs: Needs,
    /// The PTX that is gone, so that GPUs which compiled it no longer can.
    #[serde(serialize_with = "as_texts")]
    pub ptx_dropped: Vec<Target>,
    /// The targets of the images that stay, in words.
    #[serde(skip)]
    pub kept_targets: String,
    /// The images that were to be dropped, and had to stay.
    #[serde(skip)]
    pub undropped: u64,
    /// The containers that have no device code any more.
    #[serde(skip)]
    pub emptied: usize,
    /// The images that stay only so that a check still shows that kernels are missing.
    #[serde(skip)]
    pub kept_for_check: usize,
    /// What else a user should know.
    #[serde(skip)]
    pub notes: Vec<(Location, String)>,
}

/// Containers that were left as they are, for one reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UntouchedReport {
    /// Why.
    pub reason: String,
    /// How many.
    pub containers: usize,
    /// Their stored bytes.
    pub size: u64,
    /// The files that they are in.
    pub files: Vec<FileName>,
}

/// A file that changed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// Which.
    #[serde(flatten)]
    pub file: FileName,
    /// Its length. One that was left out has 0.
    pub length: [u64; 2],
}

impl Report {
    pub(super) fn add_untouched(
        &mut self,
        location: &Location,
        reason: &str,
        containers: usize,
        size: u64,
    ) {
        let position = self.untouched.iter().position(|item| item.reason == reason);
        let index = position.unwrap_or_else(|| {
            self.untouched.push(UntouchedReport {
                reason: reason.to_owned(),
                containers: 0,
                size: 0,
                files: Vec::new(),
            });
            self.untouched.len() - 1
        });
        let item = &mut self.untouched[index];
        (item.containers, item.size) = (item.containers + containers, item.size + size);
        if item
            .files
            .last()
            .is_none_or(|last| last.0.key() != location.file().key())
        {
            item.files.push(FileName(location.file()));
        }
    }
}

fn lossy_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref()
        .map(|path| path.to_string_lossy())
        .serialize(serializer)
}

fn as_texts<S: Serializer>(targets: &[Target], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(targets.iter().map(Target::to_string))
}
