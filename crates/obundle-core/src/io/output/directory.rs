//! A directory that is filled beside its destination and then takes its place.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::temporaries::{announce_temporary, with_temporaries};

pub struct StagedDirectory {
    /// `None` once it is in place.
    path: Option<PathBuf>,
    destination: PathBuf,
}

impl StagedDirectory {
    /// `destination` must not exist, or be an empty directory.
    pub fn create(destination: &Path) -> io::Result<StagedDirectory> {
        let is_free = match fs::read_dir(destination) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        if !is_free {
            return Err(io::Error::other(
                "it exists, and the copy of a directory must be a new one",
            ));
        }
        // A link to an empty directory is followed, as one to a file is.
        let destination =
            (destination.canonicalize()).or_else(|_| std::path::absolute(destination))?;
        let parent = destination.parent().unwrap_or(&destination);
        announce_temporary();
        let path = with_temporaries(|known| {
            let mut builder = tempfile::Builder::new();
            let path = builder
                .prefix(".obundle-")
                .suffix(".tmp")
                .tempdir_in(parent)?
                .keep();
            known.insert(path.clone());
            io::Result::Ok(path)
        })?;
        Ok(StagedDirectory {
            path: Some(path),
            destination,
        })
    }

    pub fn path(&self) -> &Path {
        self.path.as_deref().unwrap_or(&self.destination)
    }

    pub fn commit(mut self) -> io::Result<()> {
        with_temporaries(|known| {
            // Windows renames over no directory, not even an empty one.
            let _ = fs::remove_dir(&self.destination);
            fs::rename(self.path(), &self.destination)?;
            self.path.take().map(|path| known.remove(&path));
            Ok(())
        })
    }
}

impl Drop for StagedDirectory {
    fn drop(&mut self) {
        if let Some(path) = self.path.take() {
            with_temporaries(|known| {
                let _ = fs::remove_dir_all(&path);
                known.remove(&path);
            });
        }
    }
}
