//! The one walk under every reading command.
//!
//! Directories, archives and host files are opened on the calling thread, from headers alone. Each
//! container found there goes to a worker, which runs the command's inspector on it. Results come
//! back in input order, whatever the number of threads.

mod container;
mod content;
mod discover;
mod files;
mod image;
mod kpack;
mod outcome;
mod place;
mod reader;
mod schedule;
mod sections;
mod select;
mod table;
mod unit;

mod worker;
mod zip;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::input::Bytes;
use crate::limits::Limits;
pub use container::{Container, Packaging};
pub use content::is_zip;
pub use image::{Image, Kind};
pub use outcome::{Absence, FileEnd, Outcome, Problem};
pub use place::{Location, Place, Site};
pub use reader::Reader;
use select::Selection;

/// What most reading commands read.
#[derive(clap::Args)]
#[group(skip)]
pub struct Inputs {
    /// Files, directories, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Inputs {
    pub fn walk(&self, depth: Depth) -> Result<Walk<'_>> {
        Walk::new(&self.paths, &self.options, depth)
    }

    pub fn selects_targets(&self) -> bool {
        !self.options.targets.is_empty()
    }
}

/// The options that every reading command has.
#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {
    /// Only images for these targets: gfx908, gfx908:xnack-, sm_90a, an entry ID, a glob such as 'gfx11*', or a GPU's name for its processor
    #[arg(short, long = "target", value_name = "TARGET", value_delimiter = ',')]
    pub targets: Vec<String>,
    /// Use at most N threads [default: one per core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<usize>,
}

/// How much a command reads, which decides how the work is spread and what is checked on the way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Headers,
    /// Payloads too. A stream's own checksum is checked, a compressed bundle's slow hash is not.
    Payloads,
    Hashes,
    /// The checksums of a wheel's other files too. Damage is then the command's result to report.
    Everything,
}

pub enum Event<T> {
    /// What the inspector emitted.
    Item(T),
    Problem(Problem),
    /// All results for a file or a member have been delivered.
    FileEnd(FileEnd),
}

/// Runs on a worker for each container, and passes its results to the last argument.
pub trait Inspect<T>: Fn(&Container, &mut Reader, &mut dyn FnMut(T)) + Sync {}
impl<T, F: Fn(&Container, &mut Reader, &mut dyn FnMut(T)) + Sync> Inspect<T> for F {}

enum Roots<'a> {
    Paths(&'a [PathBuf]),
    Opened(Arc<Place>, Bytes),
}

pub struct Walk<'a> {
    roots: Roots<'a>,
    jobs: Option<usize>,
    depth: Depth,
    limits: Limits,
    selection: Selection,
    skipped_directory: Option<PathBuf>,
    /// Whether to say what `--target` has not matched when the walk ends.
    reports_misses: bool,
}

impl<'a> Walk<'a> {
    pub fn new(paths: &'a [PathBuf], options: &Options, depth: Depth) -> Result<Self> {
        let always_hash = depth == Depth::Payloads && crate::limits::hashes_are_demanded();
        Ok(Walk {
            roots: Roots::Paths(paths),
            jobs: options.jobs.filter(|jobs| *jobs > 0),
            depth: if always_hash { Depth::Hashes } else { depth },
            limits: Limits::from_environment()?,
            selection: Selection::new(&options.targets),
            skipped_directory: None,
            reports_misses: true,
        })
    }

    /// Walks a file that is already open, in place of the paths.
    pub fn over(mut self, path: PathBuf, bytes: Bytes) -> Self {
        self.roots = Roots::Opened(Place::root(path, true, self.limits.container), bytes);
        self
    }

    /// Calls `visit` with a walk of each path. `--target` need match in only one of them.
    pub fn pair<T>(
        paths: [&'a PathBuf; 2],
        options: &Options,
        depth: Depth,
        visit: impl Fn(&Walk<'_>) -> Result<T>,
    ) -> Result<[T; 2]> {
        let [first, second] = paths.map(std::slice::from_ref);
        let mut walk = Walk::new(first, options, depth)?;
        walk.reports_misses = false;
        let first = visit(&walk)?;
        (walk.roots, walk.reports_misses) = (Roots::Paths(second), true);
        Ok([first, visit(&walk)?])
    }

    /// Stays out of a directory that is being written to.
    pub fn skipping(mut self, directory: PathBuf) -> Self {
        self.skipped_directory = Some(directory);
        self
    }

    /// Problems are printed and counted here; `deliver` sees them too. Its error ends the walk.
    pub fn run<T: Send>(
        &self,
        inspect: impl Inspect<T>,
        mut deliver: impl FnMut(Event<T>) -> Result<()>,
    ) -> Result<Outcome> {
        let mut outcome = Outcome::new(self.depth == Depth::Everything);
        schedule::run(self, &inspect, &mut |event| {
            if let Event::FileEnd(end) = &event
                && let Some(problem) = outcome.end_file(end)
            {
                outcome.add(&problem);
                deliver(Event::Problem(problem))?;
            }
            if let Event::Problem(problem) = &event {
                outcome.add(problem);
            }
            deliver(event)
        })?;
        outcome.nothing_matched = self.reports_misses && !self.selection.report_misses();
        Ok(outcome)
    }

    /// Like [`run`](Self::run), for a command that wants only its own items.
    pub fn items<T: Send>(
        &self,
        inspect: impl Inspect<T>,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<Outcome> {
        self.run(inspect, |event| match event {
            Event::Item(item) => take(item),
            Event::Problem(_) | Event::FileEnd(_) => Ok(()),
        })
    }
}
