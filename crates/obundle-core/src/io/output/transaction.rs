//! Changes to existing files that take effect together or not at all.
//!
//! New contents are staged beside their files, and synced. A [`Journal`] then keeps the old files
//! until the last new one is in place, so that a failure, or the run after a kill, can put them back.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::attributes::{self, IfDenied};
use super::journal::{self, Journal};
use super::staged::StagedFile;
use super::temporaries::with_temporaries;
use super::{Mode, Output, Stage, Writing};
use crate::error::{Cause, Location, Result};
use crate::io::os;

/// Keeps other transactions out of a directory and all that is under it.
///
/// The directory is locked for one, and those above it are shared. Locks are taken from the top,
/// so no two runs wait for each other. The system releases them however the process ends.
pub struct Lock {
    _held: Vec<File>,
}

impl Lock {
    /// Where the system has no such locks, [`Transaction::commit`] still notices another's change.
    pub fn take(real_directory: &Path, on_wait: impl Fn(&Path)) -> Lock {
        let mut way: Vec<&Path> = real_directory.ancestors().collect();
        way.reverse();
        let lock = |path: &Path| {
            let is_own = path == real_directory;
            let file = if cfg!(windows) {
                // Windows locks no directory, so there all runs take turns.
                let mut options = File::options();
                let shared_name = is_own.then(|| std::env::temp_dir().join("obundle.lock"))?;
                options
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(shared_name)
                    .ok()?
            } else {
                File::open(path).ok()?
            };
            let attempt = if is_own {
                file.try_lock()
            } else {
                file.try_lock_shared()
            };
            if let Err(TryLockError::WouldBlock) = attempt {
                on_wait(path);
                if is_own {
                    file.lock()
                } else {
                    file.lock_shared()
                }
                .ok()?;
            }
            Some(file)
        };
        Lock {
            _held: way.into_iter().filter_map(lock).collect(),
        }
    }
}

/// What is to happen to one name.
struct Step {
    real_path: PathBuf,
    /// The file as it was before it was read.
    old: Metadata,
    /// `None` if it goes.
    new: Option<(StagedFile, Metadata)>,
    is_manifest: bool,
}

/// Threads share it. Dropping it changes nothing.
#[derive(Default)]
pub struct Transaction {
    /// By their real paths.
    steps: Mutex<HashMap<PathBuf, Step>>,
    /// New files, which do no harm if the rest fails.
    additions: Mutex<Vec<StagedFile>>,
}

/// A file that a transaction changes.
pub struct Existing<'a> {
    /// Its hard links.
    pub names: &'a [&'a Path],
    /// As it was before it was read.
    pub metadata: &'a Metadata,
    /// Whether it describes other files, so that runs on those have to learn of an unfinished change.
    pub is_manifest: bool,
}

impl Transaction {
    /// Starts the new contents of `path`, which only we can read for now.
    pub fn create(path: &Path) -> Result<Output> {
        let create = || {
            os::check_writable(path, &path.metadata()?)?;
            let mode = Mode::Exactly(0o600);
            StagedFile::create_as(path.canonicalize()?, mode, None, journal::STAGED)
        };
        Ok(Output {
            path: path.to_owned(),
            stage: Stage::File(create().writing(path)?),
        })
    }

    /// Adds what was written to an output from [`create`](Self::create) for the first name.
    pub fn replace(&self, file: &Existing<'_>, output: Output) -> Result<()> {
        let path = file.names[0];
        let Stage::File(mut staged) = output.stage else {
            return Err(io::ErrorKind::Unsupported.into()).writing(path);
        };
        attributes::copy(path, staged.file(), IfDenied::Fail).writing(path)?;
        staged.file().sync_all().writing(path)?;
        let metadata = staged.file().metadata().writing(path)?;
        for name in &file.names[1..] {
            let link = name.canonicalize().and_then(|real| staged.hard_link(real));
            self.add(file, name, Some((link.writing(name)?, metadata.clone())))?;
        }
        staged.close_if_many().writing(path)?;
        self.add(file, path, Some((staged, metadata)))
    }

    /// Adds what was written to an output from [`create`](Self::create) for `model`, as a new file.
    pub fn add_beside(&self, model: &Path, path: &Path, output: Output) -> Result<()> {
        let Stage::File(mut staged) = output.stage else {
            return Err(io::ErrorKind::Unsupported.into()).writing(path);
        };
        attributes::copy(model, staged.file(), IfDenied::Fail).writing(path)?;
        staged.file().sync_all().writing(path)?;
        staged.destination = path.to_owned();
        let mut additions = self
            .additions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        additions.push(staged);
        Ok(())
    }

    pub fn remove(&self, file: &Existing<'_>) -> Result<()> {
        (file.names.iter()).try_for_each(|name| self.add(file, name, None))
    }

    /// Removes a symbolic link, and not what it leads to.
    pub fn remove_link(&self, link: &Path, metadata: &Metadata) -> Result<()> {
        let directory = link.with_file_name(".").canonicalize().writing(link)?;
        self.insert(Step {
            real_path: directory.join(link.file_name().unwrap_or_default()),
            old: metadata.clone(),
            new: None,
            is_manifest: false,
        });
        Ok(())
    }

    /// Turns `file` into a hard link to what `first` is about to be, whatever was to become of it.
    pub fn relink(&self, first: &Path, file: &Existing<'_>) -> Result<()> {
        let link = |name: &Path| {
            let (first, name) = (first.canonicalize()?, name.canonicalize()?);
            io::Result::Ok(
                match self.steps().get_mut(&first).and_then(|it| it.new.as_mut()) {
                    Some((staged, metadata)) => (staged.hard_link(name)?, metadata.clone()),
                    None => (
                        StagedFile::link_to(&first, name, journal::STAGED)?,
                        first.metadata()?,
                    ),
                },
            )
        };
        (file.names.iter())
            .try_for_each(|name| self.add(file, name, Some(link(name).writing(name)?)))
    }

    fn add(
        &self,
        file: &Existing<'_>,
        name: &Path,
        new: Option<(StagedFile, Metadata)>,
    ) -> Result<()> {
        self.insert(Step {
            real_path: name.canonicalize().writing(name)?,
            old: file.metadata.clone(),
            new,
            is_manifest: file.is_manifest,
        });
        Ok(())
    }

    fn insert(&self, step: Step) {
        self.steps().insert(step.real_path.clone(), step);
    }

    fn steps(&self) -> MutexGuard<'_, HashMap<PathBuf, Step>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Inputs must have been dropped by now, since Windows will not replace a mapped file.
    pub fn commit(self) -> Result<()> {
        let mut steps: Vec<Step> = self.steps().drain().map(|(_, step)| step).collect();
        steps.sort_by(|a, b| (a.is_manifest, &a.real_path).cmp(&(b.is_manifest, &b.real_path)));
        for step in &mut steps {
            step.check_unchanged()?;
            if let Some((staged, _)) = &mut step.new {
                staged.close().writing(&step.real_path)?;
            }
        }
        // A signal waits until this is done.
        let additions = self.additions.into_inner();
        with_temporaries(|known| {
            for mut staged in additions.unwrap_or_else(PoisonError::into_inner) {
                staged.commit(known).writing(&staged.destination)?;
            }
            if let [
                Step {
                    new: Some((staged, _)),
                    real_path,
                    ..
                },
            ] = &mut steps[..]
            {
                return staged.commit(known).writing(real_path);
            }
            let manifests = steps.iter().filter(|step| step.is_manifest);
            let witnesses = manifests.chain(steps.first()).map(|step| &*step.real_path);
            let changes =
                (steps.iter()).map(|it| (&*it.real_path, it.new.as_ref().map(|new| &new.1)));
            let journal = Journal::new(changes, witnesses);
            journal.run(|index| match &mut steps[index].new {
                Some((staged, _)) => staged.commit(known),
                None => Ok(()),
            })
        })
    }
}

impl Step {
    fn check_unchanged(&self) -> Result<()> {
        let path = &self.real_path;
        let now = fs::symlink_metadata(path).writing(path)?;
        let describe = |it: &Metadata| (os::identity(path, it).ok(), it.len(), it.modified().ok());
        if describe(&now) != describe(&self.old) {
            let has_shrunk = now.len() < self.old.len();
            return Err(Cause::Changed { has_shrunk }.at(&Location::of_path(path)));
        }
        Ok(())
    }
}
