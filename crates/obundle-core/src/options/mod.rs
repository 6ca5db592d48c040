//! How files are read.

mod exclude;
pub mod select;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use crate::format::file::{Checks, Indexes};
use crate::io::limits::Limits;
use crate::io::os;
pub(crate) use exclude::{is_in_repository_store, matches_file};
use select::Selection;

/// How files are read. [`open`](Options::open) and [`Walk`](crate::Walk) take it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What a file may declare.
    pub limits: Limits,
    /// Which checksums are checked.
    pub checks: Checks,
    /// Which images are of interest.
    pub selection: Arc<Selection>,
    /// Globs for the files and members to leave out, unread. A glob matches any whole components of
    /// a path within a directory or an archive, and its `*` may stand for several.
    pub exclude: Vec<String>,
    /// The most threads to use. The default is one per core.
    pub jobs: Option<NonZeroUsize>,
    /// A directory that is not entered when met inside another, such as one that is written to.
    pub skipped_directory: Option<PathBuf>,
    /// Whether a large compressed bundle is described from its table and the start of its first
    /// device image. The other images' [kinds are presumed](crate::ImageInfo::is_kind_presumed),
    /// their versions are unknown, and damage further on goes unnoticed.
    pub skims: bool,
    /// Whether a kpack archive also lists the code that libraries in the same tree refer to.
    pub(crate) lists_whole_kpacks: bool,
    /// Whether a file in a directory is read again under each of its hard links.
    pub(crate) lists_hard_links: bool,
    /// Whether the end of each file says what the file is as a whole.
    pub(crate) describes_wholes: bool,
    /// Whether the files of version control are left out, as if they were excluded.
    pub(crate) skips_version_control: bool,
    /// Whether container images are held to their digests, whatever the [`checks`](Self::checks).
    pub(crate) checks_digests: bool,
    /// Whether a job that writes meets a file in a tar stream once, and its hard links follow.
    pub(crate) edits_all_names_alike: bool,
    /// Set by a job that writes.
    pub(crate) indexes: Option<Arc<Indexes>>,
}

impl Options {
    /// Whether the job goes by the names of files, and by the packages that own them.
    pub(crate) fn lists_every_name(&self) -> bool {
        self.lists_hard_links || self.indexes.is_some() && !self.edits_all_names_alike
    }

    pub(crate) fn threads(&self) -> usize {
        self.jobs.map_or_else(os::cores, NonZeroUsize::get)
    }
}
