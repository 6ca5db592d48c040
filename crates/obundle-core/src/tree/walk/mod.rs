//! Reads a tree on all cores.
//!
//! The calling thread goes down to the containers. Members are unpacked and listed ahead of it on
//! the workers, and each container goes to a worker, which runs the caller's inspector on it.
//! Results come back in input order, whatever the number of threads.

mod descent;
mod event;
mod pool;
mod prefetch;
mod schedule;
mod worker;

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::io::os;
use crate::options::Options;
use crate::tree::{Child, File};
use descent::Descent;
pub use event::{Event, FileEnd};
use pool::Stopped;
use schedule::Schedule;
pub use worker::{Inspect, Reader};

/// Runs an inspector on every container of some files, in parallel and within a memory budget.
///
/// ```
/// use obundle_core::{Container, Event, Options, Reader, Walk};
///
/// let ptx = b".version 8.0 .target sm_80 .entry k() { ret; }".to_vec();
/// let file = Options::default().open_bytes("k.ptx", ptx);
/// let inspect = |container: &Container, _: &mut Reader, emit: &mut dyn FnMut(usize)| {
///     emit(container.infos().len())
/// };
/// let mut images = 0;
/// Walk::over(&file).run(inspect, |event| match event {
///     Event::Item(count) => Ok(images += count),
///     Event::Error(error) => Err(error),
///     _ => Ok(()),
/// })?;
/// assert_eq!(images, 1);
/// # Ok::<(), obundle_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Walk {
    roots: Vec<File>,
    options: Options,
    reads_payloads: bool,
    /// Whether a directory leaves out the files that an earlier path has.
    counts_once: bool,
}

impl Walk {
    /// A walk of files and directories. `-` is standard input.
    pub fn new(paths: &[impl AsRef<Path>], options: &Options) -> Walk {
        Walk {
            roots: paths
                .iter()
                .map(|path| File::named(path.as_ref(), options))
                .collect(),
            options: options.clone(),
            reads_payloads: true,
            counts_once: true,
        }
    }

    /// A walk of one file that is already open, with the options that it was opened with.
    pub fn over(file: &File) -> Walk {
        Walk {
            roots: vec![file.clone()],
            options: file.options().clone(),
            reads_payloads: true,
            counts_once: true,
        }
    }

    /// Says that the inspector reads no image, so that threads are started only for decompressing.
    #[must_use]
    pub fn headers_only(mut self) -> Walk {
        self.reads_payloads = false;
        self
    }

    /// The same walk, in which a file is read under each of its hard links. Environments and their
    /// packages share files so, and each needs a verdict of its own.
    pub(crate) fn with_every_name(&self) -> Walk {
        let mut options = self.options.clone();
        options.lists_hard_links = true;
        Walk {
            roots: self.roots.iter().map(|it| it.restarted(&options)).collect(),
            options,
            counts_once: false,
            ..*self
        }
    }

    /// The same walk, which also describes each file as a whole.
    pub(crate) fn with_wholes(&self) -> Walk {
        let mut options = self.options.clone();
        options.describes_wholes = true;
        Walk {
            roots: self.roots.iter().map(|it| it.restarted(&options)).collect(),
            options,
            ..*self
        }
    }

    /// The files and directories that it starts from.
    pub(crate) fn roots(&self) -> &[File] {
        &self.roots
    }

    /// The options that it reads with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Calls `inspect` for each container, and `deliver` on this thread for each event. Only an
    /// error from `deliver` ends the walk.
    pub fn run<T: Send, E>(
        &self,
        inspect: impl Inspect<T>,
        mut deliver: impl FnMut(Event<T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut failure, mut last_error) = (None, None);
        let is_stopped = AtomicBool::new(false);
        let mut deliver = |mut event: Event<T>| {
            let error = match &mut event {
                Event::Error(error) if error.repeats(&mut last_error) => return Ok(()),
                Event::FileEnd(end) => end.close(),
                _ => None,
            };
            let delivered = error
                .into_iter()
                .map(Event::Error)
                .chain([event])
                .try_for_each(&mut deliver);
            delivered.map_err(|error| {
                failure = Some(error);
                is_stopped.store(true, Ordering::Relaxed);
                Stopped
            })
        };
        pool::with_pool(&self.options, &is_stopped, |pool| {
            let mut schedule = Schedule::new(pool, &inspect, self.reads_payloads, &mut deliver);
            let mut add = |step| schedule.add(step);
            self.descend(&mut Descent::new(Some(pool), &mut add))?;
            schedule.finish()
        });
        failure.map_or(Ok(()), Err)
    }

    /// No file is entered twice through directories, but each path that was given is read.
    fn descend(&self, descent: &mut Descent<'_, '_, '_>) -> Result<(), Stopped> {
        let mut seen = HashSet::new();
        // Opening a pipe can wait, so it is not opened ahead of its turn.
        let is_plain_file = |root: &File| root.cost_to_list().0 > 0;
        for roots in self
            .roots
            .chunk_by(|a, b| is_plain_file(a) && is_plain_file(b))
        {
            if let [directory] = roots
                && directory.is_directory()
            {
                if !self.counts_once {
                    seen.clear();
                }
                descent.file(directory, directory.list_directory(&mut seen))?;
                continue;
            }
            for path in roots.iter().map(|root| root.location().path()) {
                seen.extend(
                    path.metadata()
                        .and_then(|metadata| os::identity(path, &metadata)),
                );
            }
            let again = |root: &File| Child::File(root.restarted(&self.options));
            descent.children(roots.iter().map(again).collect())?;
        }
        Ok(())
    }
}
