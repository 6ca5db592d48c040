//! The record of an unfinished transaction, from which it can be undone.
//!
//! Each old file gets a second name before it is replaced or removed. A copy of the journal lies
//! beside each manifest and beside the first file, where any later run on the same files looks. The
//! transaction is unfinished for as long as all copies exist, so removing one commits it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Writing;
use crate::error::Result;
use crate::io::os;

const PREFIX: &str = ".obundle-";
/// The extensions of a transaction's files. Other outputs, which take no lock, have another.
pub const STAGED: &str = "new";
const BACKUP: &str = "old";
const JOURNAL: &str = "undo";

/// A file's length and time, which tell a new file from one that has taken its place since.
type Stamp = (u64, Duration);

/// On disk, paths start from the copy's own directory, so the tree may move before the next run.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    id: String,
    /// The directories that have a copy.
    homes: Vec<OsString>,
    /// Each file, with the stamp of what replaces it.
    files: Vec<(OsString, Option<Stamp>)>,
}

/// Whether `path` has the name of a transaction's file.
pub fn is_leftover(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_ours = |extension: &str| path.extension().is_some_and(|it| it == extension);
    name.starts_with(PREFIX.as_bytes()) && [STAGED, BACKUP, JOURNAL].into_iter().any(is_ours)
}

/// Undoes the transactions that left these files, and removes the files. The caller holds the lock.
pub fn recover(leftovers: &[PathBuf]) -> Result<()> {
    let is_journal = |path: &&PathBuf| path.extension().is_some_and(|it| it == JOURNAL);
    for path in leftovers
        .iter()
        .filter(is_journal)
        .filter(|it| it.is_file())
    {
        let real_path = path.canonicalize().writing(path)?;
        // One that is cut short was being written, and nothing had changed yet.
        let Ok(journal) = rmp_serde::from_slice::<Journal>(&fs::read(path).writing(path)?) else {
            continue;
        };
        let journal = journal.map_paths(|it| os::normalized(&real_path.with_file_name(it)));
        if journal.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            if journal.copies().all(|copy| copy.exists()) {
                journal.undo()?;
            }
            journal.clean_up();
        }
    }
    for path in leftovers {
        let _ = fs::remove_file(path);
    }
    Ok(())
}

impl Journal {
    /// `changes` are real paths, each with its replacement. Copies go beside the `witnesses`.
    pub fn new<'a>(
        changes: impl Iterator<Item = (&'a Path, Option<&'a Metadata>)>,
        witnesses: impl Iterator<Item = &'a Path>,
    ) -> Journal {
        let homes: BTreeSet<&Path> = witnesses.filter_map(Path::parent).collect();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Journal {
            id: format!("{:x}{:x}", std::process::id(), now.as_micros()),
            homes: homes.into_iter().map(Into::into).collect(),
            files: changes
                .map(|(path, new)| (path.into(), new.map(stamp)))
                .collect(),
        }
    }

    /// Makes the changes, for which `install` puts the new file at a position in its place.
    pub fn run(&self, install: impl FnMut(usize) -> io::Result<()>) -> Result<()> {
        let result = self.apply(install);
        if result.is_err() {
            // If this fails too, the journal stays for the next run.
            self.undo()?;
        }
        self.clean_up();
        result
    }

    fn apply(&self, mut install: impl FnMut(usize) -> io::Result<()>) -> Result<()> {
        // With a second link, a replaced file is never absent. Not every file system has links.
        let link = |(path, backup, new): (_, _, Option<_>)| {
            new.is_some() && fs::hard_link(path, backup).is_ok()
        };
        let is_linked: Vec<bool> = self.steps().map(link).collect();
        for (home, copy) in self.homes.iter().zip(self.copies()) {
            let relative = self.map_paths(|path| relative(path, home.as_ref()));
            let write = || {
                let mut file = os::create_new(&copy, 0o600)?;
                file.write_all(&rmp_serde::to_vec(&relative).map_err(io::Error::other)?)?;
                file.sync_all()
            };
            write().writing(home.as_ref())?;
        }
        self.sync()?;
        for (index, (path, backup, _)) in self.steps().enumerate() {
            if !is_linked[index] {
                fs::rename(path, backup).writing(path)?;
            }
            install(index).writing(path)?;
        }
        self.sync()?;
        let first = self.copies().next();
        first.map_or(Ok(()), |copy| fs::remove_file(&copy).writing(&copy))
    }

    fn undo(&self) -> Result<()> {
        for (path, backup, new) in self.steps() {
            // The owner keeps a journal that someone else planted from replacing a file of ours.
            let is_ours = match (fs::symlink_metadata(&backup), fs::symlink_metadata(path)) {
                (Ok(old), Ok(now)) => new == Some(stamp(&now)) && os::has_same_owner(&old, &now),
                (old, _) => old.is_ok(),
            };
            if is_ours {
                fs::rename(&backup, path).writing(path)?;
            }
        }
        self.sync()
    }

    /// The journal is gone for good before any backup is, or a crash could undo half the changes.
    /// What cannot be removed now is left for the next run.
    fn clean_up(&self) {
        for copy in self.copies() {
            let _ = fs::remove_file(copy);
        }
        if self
            .homes
            .iter()
            .all(|home| os::sync_directory(home.as_ref()).is_ok())
        {
            for (_, backup, _) in self.steps() {
                let _ = fs::remove_file(backup);
            }
        }
    }

    fn sync(&self) -> Result<()> {
        let directories: BTreeSet<&Path> =
            self.steps().filter_map(|step| step.0.parent()).collect();
        let mut present = directories
            .into_iter()
            .filter(|directory| directory.exists());
        present.try_for_each(|directory| os::sync_directory(directory).writing(directory))
    }

    /// Each file, its backup, and the stamp of what replaces it.
    fn steps(&self) -> impl Iterator<Item = (&Path, PathBuf, Option<Stamp>)> {
        self.files.iter().enumerate().map(|(index, (path, new))| {
            let (path, name) = (
                Path::new(path),
                format!("{PREFIX}{}-{index}.{BACKUP}", self.id),
            );
            (path, path.with_file_name(name), *new)
        })
    }

    fn copies(&self) -> impl Iterator<Item = PathBuf> {
        let name = format!("{PREFIX}{}.{JOURNAL}", self.id);
        self.homes
            .iter()
            .map(move |home| Path::new(home).join(&name))
    }

    fn map_paths(&self, map: impl Fn(&Path) -> PathBuf) -> Journal {
        let map = |path: &OsString| map(path.as_ref()).into_os_string();
        Journal {
            id: self.id.clone(),
            homes: self.homes.iter().map(map).collect(),
            files: self
                .files
                .iter()
                .map(|(path, new)| (map(path), *new))
                .collect(),
        }
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    let age = modified.duration_since(SystemTime::UNIX_EPOCH);
    (metadata.len(), age.unwrap_or_default())
}

/// The way from `directory` to `path`. Both are real paths.
fn relative(path: &Path, directory: &Path) -> PathBuf {
    let mut way = PathBuf::new();
    for above in directory.ancestors() {
        if let Ok(rest) = path.strip_prefix(above) {
            return way.join(rest);
        }
        way.push("..");
    }
    path.to_owned()
}
