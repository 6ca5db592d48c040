//! A file that is written beside its destination and then takes its place.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::temporaries::{announce_temporary, with_temporaries};
use super::{MAX_OPEN, Mode};
use crate::io::os::{create_new, create_unnamed, inherit, link};

/// The file has no name for as long as the system allows, so that not even SIGKILL leaves it behind.
pub struct StagedFile {
    file: Option<File>,
    name: Option<PathBuf>,
    extension: &'static str,
    pub destination: PathBuf,
}

/// The staged files that exist, in all threads and batches.
static LIVE: AtomicUsize = AtomicUsize::new(0);

impl StagedFile {
    pub fn create(destination: PathBuf, mode: Mode, old: Option<&Metadata>) -> io::Result<Self> {
        Self::create_as(destination, mode, old, "tmp")
    }

    /// If the file needs a name while it waits, that has this extension.
    pub fn create_as(
        destination: PathBuf,
        mode: Mode,
        old: Option<&Metadata>,
        extension: &'static str,
    ) -> io::Result<Self> {
        // `new/` would otherwise fail only when other outputs are already in place.
        let name = destination
            .file_name()
            .unwrap_or_default()
            .as_encoded_bytes();
        if !destination.as_os_str().as_encoded_bytes().ends_with(name) {
            return Err(io::Error::other("Is a directory"));
        }
        let bits = match mode {
            Mode::Usual => 0o666,
            Mode::Exactly(bits) => bits,
        };
        let mut staged = StagedFile::without_file(destination, extension);
        let file = match create_unnamed(staged.directory(), bits) {
            Some(file) => file,
            None => {
                with_temporaries(|known| staged.claim_name(known, |name| create_new(name, bits)))?
            }
        };
        if let (Mode::Usual, Some(old)) = (mode, old) {
            inherit(&file, old);
        }
        staged.file = Some(file);
        Ok(staged)
    }

    fn without_file(destination: PathBuf, extension: &'static str) -> Self {
        LIVE.fetch_add(1, Ordering::Relaxed);
        StagedFile {
            file: None,
            name: None,
            extension,
            destination,
        }
    }

    /// Closes the file, and stages it for a second destination too.
    pub fn hard_link(&mut self, destination: PathBuf) -> io::Result<Self> {
        self.close()?;
        Self::link_to(
            &self.name.clone().unwrap_or_default(),
            destination,
            self.extension,
        )
    }

    /// Stages another name for an existing file.
    pub fn link_to(
        first: &Path,
        destination: PathBuf,
        extension: &'static str,
    ) -> io::Result<Self> {
        let mut second = Self::without_file(destination, extension);
        with_temporaries(|known| second.claim_name(known, |name| fs::hard_link(first, name)))?;
        Ok(second)
    }

    pub fn close_if_many(&mut self) -> io::Result<()> {
        if LIVE.load(Ordering::Relaxed) > MAX_OPEN {
            self.close()?;
        }
        Ok(())
    }

    pub fn file(&self) -> &File {
        self.file
            .as_ref()
            .expect("a file is closed only after it has been written")
    }

    /// Gives up the descriptor, for which the file needs a name.
    pub fn close(&mut self) -> io::Result<()> {
        with_temporaries(|known| self.name_and_close(known))
    }

    pub fn commit(&mut self, known: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        if self.name.is_none() {
            match link(self.file(), &self.destination) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                linked => return linked,
            }
        }
        self.name_and_close(known)?;
        if let Some(name) = &self.name {
            fs::rename(name, &self.destination)?;
            known.remove(name);
        }
        self.name = None;
        Ok(())
    }

    fn name_and_close(&mut self, known: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        match (self.file.take(), &self.name) {
            (Some(file), None) => self.claim_name(known, |name| link(&file, name)),
            _ => Ok(()),
        }
    }

    fn directory(&self) -> &Path {
        let parent = self
            .destination
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty());
        parent.unwrap_or(Path::new("."))
    }

    /// Tries names until `create` finds one that is free.
    fn claim_name<T>(
        &mut self,
        known: &mut BTreeSet<PathBuf>,
        create: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        announce_temporary();
        loop {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            let name = self.directory().join(format!(
                ".obundle-{}-{number}.{}",
                std::process::id(),
                self.extension
            ));
            match create(&name) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
                Ok(created) => {
                    known.insert(name.clone());
                    self.name = Some(name);
                    return Ok(created);
                }
            }
        }
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Ordering::Relaxed);
        if let Some(name) = self.name.take() {
            self.file = None;
            with_temporaries(|known| {
                let _ = fs::remove_file(&name);
                known.remove(&name);
            });
        }
    }
}
