//! The copy of a directory, which is filled beside its destination and then takes its place.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::attributes::{self, IfDenied};
use super::staged::StagedFile;
use super::temporaries::{announce_temporary, with_temporaries};
use super::{Mode, Output, Stage, Writing};
use crate::error::{Locate, Location, Result};
use crate::io::os;

/// Its methods take paths in the source. Only we can enter it until it is complete.
pub struct DirectoryCopy {
    source: PathBuf,
    /// `None` once it is in place.
    staged: Option<PathBuf>,
    /// As the caller gave it, for messages.
    output: PathBuf,
    real_output: PathBuf,
    /// Parents first.
    directories: Vec<PathBuf>,
}

impl DirectoryCopy {
    /// `output` must not exist, or be an empty directory.
    pub fn create(source: &Path, output: &Path) -> io::Result<DirectoryCopy> {
        let is_free = match fs::read_dir(output) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        if !is_free {
            return Err(io::Error::other(
                "it exists, and the copy of a directory must be a new one",
            ));
        }
        // A link to an empty directory is followed, as one to a file is.
        let real_output = (output.canonicalize()).or_else(|_| std::path::absolute(output))?;
        let parent = real_output.parent().unwrap_or(&real_output);
        announce_temporary();
        let staged = with_temporaries(|known| {
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let path = builder
                .prefix(".obundle-")
                .suffix(".tmp")
                .tempdir_in(parent)?
                .keep();
            known.insert(path.clone());
            io::Result::Ok(path)
        })?;
        Ok(DirectoryCopy {
            source: source.to_owned(),
            staged: Some(staged),
            output: output.to_owned(),
            real_output,
            directories: vec![source.to_owned()],
        })
    }

    /// Adds a directory or a symbolic link, and returns whether `path` is one of those.
    pub fn add_structure(&mut self, path: &Path, metadata: &Metadata) -> Result<bool> {
        if metadata.is_dir() {
            self.at(path, fs::create_dir)?;
            self.directories.push(path.to_owned());
        } else if metadata.is_symlink() {
            self.at(path, |new| os::copy_link(path, &new))?;
        }
        Ok(metadata.is_dir() || metadata.is_symlink())
    }

    /// Adds the file with these hard links as it is. Python's caches go by the time of their source
    /// file, so that is kept.
    pub fn copy(&self, names: &[&Path]) -> Result<()> {
        let mut old = File::open(names[0]).at(&Location::of_path(names[0]))?;
        self.at(names[0], |new| {
            let mut file = File::create_new(new)?;
            io::copy(&mut old, &mut file)?;
            file.set_modified(old.metadata()?.modified()?)?;
            attributes::copy(names[0], &file, IfDenied::Narrow)
        })?;
        self.link(names)
    }

    /// Starts other contents for a file.
    pub fn create_file(&self, path: &Path) -> Result<Output> {
        let staged = self.at(path, |new| StagedFile::create(new, Mode::Usual, None))?;
        Ok(Output {
            path: self.output.join(self.inside(path)),
            stage: Stage::File(staged),
        })
    }

    /// Adds what was written to an output from [`create_file`](Self::create_file) for the first name.
    pub fn add_file(&self, names: &[&Path], output: Output) -> Result<()> {
        self.add_file_like(names[0], output)?;
        self.link(names)
    }

    /// Like [`add_file`](Self::add_file), for a file that gets the attributes of another.
    pub fn add_file_like(&self, model: &Path, output: Output) -> Result<()> {
        if let Stage::File(mut staged) = output.stage {
            attributes::copy(model, staged.file(), IfDenied::Narrow).writing(&output.path)?;
            with_temporaries(|known| staged.commit(known)).writing(&output.path)?;
        }
        Ok(())
    }

    /// Takes out what has been added.
    pub fn remove(&self, name: &Path) -> Result<()> {
        self.at(name, fs::remove_file)
    }

    /// Turns a file that has been added into a hard link to another.
    pub fn relink(&self, first: &Path, name: &Path) -> Result<()> {
        self.remove(name)?;
        self.link(&[first, name])
    }

    pub fn commit(mut self) -> Result<()> {
        // Permissions come last, since a directory may be read-only.
        for path in self.directories.iter().rev().filter(|_| cfg!(unix)) {
            self.at(path, |new| {
                attributes::copy(path, &File::open(new)?, IfDenied::Narrow)
            })?;
        }
        with_temporaries(|known| {
            // Windows renames over no directory, not even an empty one.
            let _ = fs::remove_dir(&self.real_output);
            self.at(&self.source, |staged| fs::rename(staged, &self.real_output))?;
            self.staged.take().map(|path| known.remove(&path));
            Ok(())
        })
    }

    fn link(&self, names: &[&Path]) -> Result<()> {
        let first = self.at(names[0], Ok)?;
        (names[1..].iter()).try_for_each(|name| self.at(name, |new| fs::hard_link(&first, new)))
    }

    fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.source).unwrap_or(Path::new(""))
    }

    /// Runs `work` on the place of `path` in the copy. An error has the name that it will get.
    fn at<T>(&self, path: &Path, work: impl FnOnce(PathBuf) -> io::Result<T>) -> Result<T> {
        let under = |root: &Path| {
            root.components()
                .chain(self.inside(path).components())
                .collect::<PathBuf>()
        };
        let staged = self.staged.as_ref().unwrap_or(&self.real_output);
        work(under(staged)).writing(&under(&self.output))
    }
}

impl Drop for DirectoryCopy {
    fn drop(&mut self) {
        if let Some(path) = self.staged.take() {
            with_temporaries(|known| {
                let _ = fs::remove_dir_all(&path);
                known.remove(&path);
            });
        }
    }
}
