//! Rebuilds each file of the input, writes it to the side, and reads it back.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::input::{Entry, Input};
use super::records::{self, Changes};
use super::settings::Destination;
use crate::error::{Cause, Error, Locate, Location, Result};
use crate::io::os;
use crate::io::output::{Batch, Mode, Output, StagedDirectory, Writing};
use crate::io::source::{Bytes, Piece, Rope};
use crate::package::record::Fingerprint;
use crate::plan::{Edit, Edits, Monitor, Rebuilt, Untouched};
use crate::tree::File;

const BLOCK: u64 = 4096;

/// Finished and checked outputs that wait to be put in place.
#[derive(Default)]
pub struct Staged {
    pub output: Option<PathBuf>,
    pub length: [u64; 2],
    pub size_on_disk: [u64; 2],
    pub changed: Vec<(Location, [u64; 2])>,
    pub rewritten: Vec<Location>,
    pub untouched: Vec<Untouched>,
    pub remarks: Vec<(Location, String)>,
    /// The files on disk that are left out, by all their names.
    pub removed: Vec<PathBuf>,
    batch: Batch,
    directory: Option<StagedDirectory>,
    is_in_place: bool,
    changes: Changes,
}

impl Input<'_> {
    pub fn stage(&self, edits: &Edits, monitor: &dyn Monitor) -> Result<Staged> {
        let mut staged = Staged::default();
        let mut records = Vec::new();
        match self.destination {
            Destination::Path(output) => staged.output = Some(output.clone()),
            Destination::InPlace => {
                (staged.output, staged.is_in_place) = (Some(self.path().to_owned()), true);
                records = records::above(&self.path().canonicalize().at(self.file.location())?);
            }
            Destination::DryRun => {}
        }
        if let (Destination::Path(output), true) = (self.destination, self.file.is_directory()) {
            staged.directory = Some(StagedDirectory::create(output).writing(output)?);
        }
        let inside = self
            .entries
            .iter()
            .filter(|(path, metadata)| metadata.is_file() && records::is_record(path));
        records.extend(inside.map(|(path, _)| path.clone()));
        let stager = Stager {
            input: self,
            edits,
            monitor,
            copy: staged
                .directory
                .as_ref()
                .map(|directory| directory.path().to_owned()),
            has_records: !records.is_empty() && staged.output.is_some(),
            staged: Mutex::new(staged),
        };
        (stager.all(records)).map_err(|error| stager.with_final_path(error))?;
        let mut staged = stager
            .staged
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        staged
            .untouched
            .sort_by_cached_key(|item| item.location.key());
        staged
            .remarks
            .sort_by_cached_key(|(location, _)| location.key());
        staged.removed.sort();
        Ok(staged)
    }
}

struct Stager<'a> {
    input: &'a Input<'a>,
    edits: &'a Edits,
    monitor: &'a dyn Monitor,
    /// The new directory, under its temporary name.
    copy: Option<PathBuf>,
    has_records: bool,
    staged: Mutex<Staged>,
}

impl Stager<'_> {
    fn staged(&self) -> std::sync::MutexGuard<'_, Staged> {
        self.staged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn all(&self, mut records: Vec<PathBuf>) -> Result<()> {
        let Input { file, .. } = self.input;
        match file.is_directory() {
            true => file.in_pool(|| self.directory())??,
            false => self.file(file, &[self.input.path()])?,
        }
        if self.input.is_thin_archive() && matches!(self.input.destination, Destination::Path(_)) {
            let remark = "a thin archive names its members by path, so a copy works only beside it";
            self.remark(self.input.path(), remark);
        }
        if self.has_records {
            // A package's record lists those of the packages that it vendors, so they come first.
            let depth = |real: PathBuf| real.components().count();
            records.sort_by_cached_key(|path| Reverse(path.canonicalize().map_or(0, depth)));
            records.iter().try_for_each(|record| self.record(record))?;
        }
        self.finish_directories()
    }

    /// The user has never seen the new directory's temporary name.
    fn with_final_path(&self, error: Error) -> Error {
        let path = error.location().path();
        let inside = (self.copy.as_ref()).and_then(|copy| path.strip_prefix(copy).ok());
        match (error.cause(), inside, self.input.destination) {
            (Cause::Write(cause), Some(inside), Destination::Path(output)) => {
                let cause = io::Error::new(cause.kind(), cause.to_string());
                Cause::Write(cause).at(&Location::of_path(&output.join(inside)))
            }
            _ => error,
        }
    }

    fn in_copy(&self, path: &Path) -> Option<PathBuf> {
        Some(
            self.copy
                .as_ref()?
                .join(path.strip_prefix(self.input.path()).ok()?),
        )
    }

    fn directory(&self) -> Result<()> {
        for (path, metadata) in &self.input.entries {
            match self.in_copy(path) {
                Some(new) if metadata.is_dir() => fs::create_dir(&new).writing(&new)?,
                Some(new) if metadata.is_symlink() => os::copy_link(path, &new).writing(&new)?,
                Some(_) if !metadata.is_file() => {
                    self.remark(path, "it is no regular file, and was not copied")
                }
                _ => {}
            }
        }
        let files = self.input.files()?;
        (files.par_iter().with_max_len(1)).try_for_each(|links| self.file_in_directory(links))?;

        let real = |path: &PathBuf| path.canonicalize().ok();
        let gone: HashSet<PathBuf> = self.staged().removed.iter().filter_map(real).collect();
        for (link, _) in self.input.entries.iter().filter(|it| it.1.is_symlink()) {
            if real(link).is_some_and(|target| gone.contains(&target)) {
                self.remark(link, "it links to a file that was left out");
            }
        }
        Ok(())
    }

    fn remark(&self, path: &Path, remark: &str) {
        (self.staged().remarks).push((Location::of_path(path), remark.to_owned()));
    }

    /// The walk met the file by one of its hard links, which has the edits.
    fn file_in_directory(&self, links: &[&Entry]) -> Result<()> {
        let (options, metadata) = (self.input.file.options(), &links[0].1);
        let size = [metadata.len(), os::size_on_disk(metadata)];
        let names = links.iter().map(|(path, _)| path.as_path());
        let has_edits = |path: &&Path| self.edits.within(&Location::of_path(path)).next().is_some();
        let edited = names.clone().find(has_edits);
        let (changing, staying): (Vec<_>, Vec<_>) = names.partition(|path| {
            edited.is_some() && !options.excludes_file(path, Some(self.input.path()))
        });
        self.copy_unchanged(&staying)?;
        let Some(edited) = edited else {
            self.staged().add_sizes(size, size);
            return Ok(());
        };
        if !staying.is_empty() {
            self.staged().add_sizes([0, 0], size);
        }
        if let Some(Edit::Remove) = self.edits.get(&Location::of_path(edited)) {
            self.note_change(&changing, None)?;
            let mut staged = self.staged();
            staged.add_sizes(size, [0, 0]);
            staged.removed.extend(changing.into_iter().map(Into::into));
            return Ok(());
        }
        self.file(&options.open(edited)?, &changing)
    }

    /// `names` are the hard links of one file. Python's caches go by the time of their source file,
    /// so that is kept.
    fn copy_unchanged(&self, names: &[&Path]) -> Result<()> {
        let mut copies = names.iter().filter_map(|path| self.in_copy(path));
        let Some(new) = copies.next() else {
            return Ok(());
        };
        let location = Location::of_path(names[0]);
        let mut old = fs::File::open(names[0]).at(&location)?;
        let metadata = old.metadata().at(&location)?;
        let mut copy = || {
            let mut file = fs::File::create_new(&new)?;
            io::copy(&mut old, &mut file)?;
            file.set_modified(metadata.modified()?)?;
            os::copy_mode(&file, &metadata)
        };
        copy().writing(&new)?;
        copies.try_for_each(|link| fs::hard_link(&new, &link).writing(&link))
    }

    fn note_change(&self, names: &[&Path], new: Option<&Rope>) -> Result<()> {
        if self.has_records {
            let location = Location::of_path(names[0]);
            let fingerprint = new.map(Fingerprint::of).transpose().at(&location)?;
            for path in names {
                let real = path.canonicalize().at(&Location::of_path(path))?;
                self.staged().changes.insert(real, fingerprint.clone());
            }
        }
        Ok(())
    }

    /// Rebuilds `file`, whose hard links are `names`.
    fn file(&self, file: &File, names: &[&Path]) -> Result<()> {
        let (path, rebuilt) = (names[0], file.rebuild(self.edits, self.monitor)?);
        let (old_len, is_changed) = (file.load()?.len() as u64, !rebuilt.changed.is_empty());
        let metadata = path.metadata().ok().filter(Metadata::is_file);
        let old_size = [old_len, metadata.as_ref().map_or(old_len, os::size_on_disk)];
        let mut new_size = match is_changed {
            true => [
                rebuilt.contents.len(),
                expected_size_on_disk(&rebuilt.contents),
            ],
            false => old_size,
        };
        let is_in_place = matches!(self.input.destination, Destination::InPlace);
        let output = match (self.input.destination, self.in_copy(path)) {
            (Destination::Path(output), None) => Some(Output::create(output, Mode::like(path))?),
            (_, Some(_)) if !is_changed => self.copy_unchanged(names).map(|()| None)?,
            (_, Some(new)) => Some(Output::create(&new, Mode::like(path))?),
            _ if is_in_place && is_changed => Some(Output::create(path, Mode::Usual)?),
            _ => None,
        };
        if let Some(mut output) = output {
            new_size[1] = self.write_and_check(file, &rebuilt.contents, &mut output)?;
            // Only now, since a write clears the set-user-ID bit.
            if let (Some(new), Some(old)) = (output.staged_file(), metadata)
                && (is_in_place || self.copy.is_some())
            {
                os::copy_mode(new, &old).writing(path)?;
            }
            for &link in &names[1..] {
                let link = self.in_copy(link).unwrap_or_else(|| link.to_owned());
                self.add_output(output.hard_link(&link)?)?;
            }
            self.note_change(names, Some(&rebuilt.contents))?;
            self.add_output(output)?;
        }
        let mut staged = self.staged();
        staged.add_sizes(old_size, new_size);
        staged.add_account(rebuilt);
        Ok(())
    }

    /// Returns the size on disk.
    fn write_and_check(&self, file: &File, contents: &Rope, output: &mut Output) -> Result<u64> {
        output.write_sparse(contents)?;
        let problem = "the output is not a regular file, so it could not be checked";
        let written = output
            .staged_file()
            .ok_or_else(|| Cause::unsupported(problem))
            .at(file.location())?;
        file.check_rebuilt(self.edits, Bytes::map(written, None).at(file.location())?)?;
        file.load()?.check_unchanged()?;
        Ok(os::size_on_disk(&written.metadata().at(file.location())?))
    }

    /// Within the new directory, a file can take its place at once.
    fn add_output(&self, output: Output) -> Result<()> {
        match self.copy {
            Some(_) => Batch::from(output).commit(),
            None => self.staged().batch.add(0, output),
        }
    }

    fn record(&self, path: &Path) -> Result<()> {
        let Some(new) = records::updated(path, &self.staged().changes)? else {
            return Ok(());
        };
        let mut output = match self.in_copy(path) {
            // The copy that is there may be read-only.
            Some(copy) => Output::create_in_place(&copy, Mode::like(path))?,
            None => Output::create(path, Mode::Usual)?,
        };
        output.put(&new)?;
        self.note_change(&[path], Some(&Bytes::from(new).into()))?;
        self.add_output(output)
    }

    /// Permissions come last, since a directory may be read-only.
    fn finish_directories(&self) -> Result<()> {
        let directories = self
            .input
            .entries
            .iter()
            .rev()
            .filter(|(_, metadata)| metadata.is_dir());
        for path in directories
            .map(|(path, _)| path.as_path())
            .chain([self.input.path()])
        {
            if let Some(new) = self.in_copy(path) {
                let set = |metadata: Metadata| fs::set_permissions(&new, metadata.permissions());
                path.metadata().and_then(set).writing(&new)?;
            }
        }
        Ok(())
    }
}

impl Staged {
    /// Each is a length and a size on disk.
    fn add_sizes(&mut self, old: [u64; 2], new: [u64; 2]) {
        for (index, [length, on_disk]) in [old, new].into_iter().enumerate() {
            self.length[index] += length;
            self.size_on_disk[index] += on_disk;
        }
    }

    fn add_account(&mut self, rebuilt: Rebuilt) {
        self.changed.extend(rebuilt.changed);
        self.rewritten.extend(rebuilt.rewritten);
        self.untouched.extend(rebuilt.untouched);
        self.remarks.extend(rebuilt.remarks);
    }

    pub fn commit(self) -> Result<()> {
        self.batch.commit()?;
        if let (Some(directory), Some(output)) = (self.directory, &self.output) {
            directory.commit().writing(output)?;
        }
        (self.removed.iter().filter(|_| self.is_in_place))
            .try_for_each(|path| fs::remove_file(path).writing(path))
    }
}

/// The blocks of a rope, less those that lie wholly in its runs of zeros.
fn expected_size_on_disk(rope: &Rope) -> u64 {
    let (mut start, mut holes) = (0u64, 0);
    for (piece, end) in rope.pieces() {
        if matches!(piece, Piece::Zeros) {
            holes += (end / BLOCK).saturating_sub(start.div_ceil(BLOCK));
        }
        start = *end;
    }
    (rope.len().div_ceil(BLOCK) - holes) * BLOCK
}
