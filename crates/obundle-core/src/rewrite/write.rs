//! Rebuilds each file of the input, writes it to the side, and reads it back.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use offload_bundle::host::Object;
use rayon::prelude::*;

use super::records::{self, Changes};
use super::settings::Destination;
use crate::edit::{Edit, Edits, Monitor, Rebuilt, Untouched};
use crate::error::{Cause, Locate, Result};
use crate::format::file::directory;
use crate::image_info::Kind;
use crate::location::Location;
use crate::options::Options;
use crate::os;
use crate::output::{Batch, Mode, Output, StagedDirectory, Writing};
use crate::record::Fingerprint;
use crate::source::{Bytes, Piece, Rope};
use crate::tree::File;

const BLOCK: u64 = 4096;

pub struct Input<'a> {
    pub file: File,
    destination: &'a Destination,
    /// All that is in a directory, parents first. Links are not followed.
    entries: Vec<(PathBuf, Metadata)>,
    paths: HashSet<PathBuf>,
}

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
    batch: Batch,
    directory: Option<StagedDirectory>,
    removals: Vec<PathBuf>,
    changes: Changes,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path, destination: &'a Destination, options: &Options) -> Result<Input<'a>> {
        let file = options.open(path)?;
        let refuse = |problem| Err(Cause::unsupported(problem).at(file.location()));
        match destination {
            Destination::Path(output) if os::is_same_file(path, output) => {
                return refuse("the output is the input, which -o never changes; use --in-place");
            }
            Destination::InPlace if !path.is_file() && !path.is_dir() => {
                return refuse("only a file or a directory can be changed in place");
            }
            _ => {}
        }
        let mut entries = Vec::new();
        let mut directories = Vec::from_iter(file.is_directory().then(|| path.to_owned()));
        while let Some(parent) = directories.pop() {
            for (path, kind) in directory::children(&parent).at(&Location::of_path(&parent))? {
                directories.extend(kind.is_dir().then(|| path.clone()));
                let metadata = path.symlink_metadata().at(&Location::of_path(&path))?;
                entries.push((path, metadata));
            }
        }
        let files = entries.iter().filter(|(_, metadata)| metadata.is_file());
        let paths = files
            .map(|(path, _)| path.clone())
            .chain([path.to_owned()])
            .collect();
        Ok(Input {
            file,
            destination,
            entries,
            paths,
        })
    }

    /// Whether `path` is part of the input, and not only reached through a link in it.
    pub fn holds(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    /// An unchanged copy of the one file that was named would pass for a pruned one.
    pub fn check_can_be_pruned(&self) -> Result<()> {
        let problem = match self.file.load() {
            Ok(bytes) if bytes.starts_with(b"!<thin>") => {
                "a thin archive only names its members; prune those"
            }
            Ok(bytes) if Kind::of(&bytes) == Kind::Bitcode => {
                "it is LLVM bitcode, which only its compiler can change; prune what is linked from it"
            }
            Ok(bytes) if Object::parse(&bytes).is_ok_and(|object| object.is_signed()) => {
                "it is signed, and pruning would break the signature; prune before signing"
            }
            _ => return Ok(()),
        };
        Err(Cause::unsupported(problem).at(self.file.location()))
    }

    fn path(&self) -> &Path {
        self.file.location().path()
    }

    pub fn stage(&self, edits: &Edits, monitor: &dyn Monitor) -> Result<Staged> {
        let mut staged = Staged::default();
        let mut records = Vec::new();
        match self.destination {
            Destination::Path(output) => staged.output = Some(output.clone()),
            Destination::InPlace => {
                staged.output = Some(self.path().to_owned());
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
        match self.file.is_directory() {
            true => self.file.in_pool(|| stager.directory())??,
            false => stager.file(&self.file, self.path())?,
        }
        if stager.has_records {
            // A package's record lists those of the packages that it vendors, so they come first.
            records.sort_by_cached_key(|path| {
                Reverse(
                    path.canonicalize()
                        .map_or(0, |real| real.components().count()),
                )
            });
            records
                .iter()
                .try_for_each(|record| stager.record(record))?;
        }
        stager.finish_directories()?;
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

    fn in_copy(&self, path: &Path) -> Option<PathBuf> {
        Some(
            self.copy
                .as_ref()?
                .join(path.strip_prefix(self.input.path()).ok()?),
        )
    }

    fn directory(&self) -> Result<()> {
        // The walk met a file with several hard links by one of its names, which has the edits.
        let mut edited_names = HashMap::new();
        for (path, metadata) in &self.input.entries {
            if metadata.is_file() && self.edits.within(&Location::of_path(path)).next().is_some() {
                edited_names.extend(os::identity(path, metadata).map(|identity| (identity, path)));
            }
            match self.in_copy(path) {
                Some(new) if metadata.is_dir() => fs::create_dir(&new).writing(&new)?,
                Some(new) if metadata.is_symlink() => os::copy_link(path, &new).writing(&new)?,
                Some(_) if !metadata.is_file() => {
                    let remark = "it is no regular file, and was not copied".to_owned();
                    self.staged()
                        .remarks
                        .push((Location::of_path(path), remark));
                }
                _ => {}
            }
        }
        for (link, _) in self.input.entries.iter().filter(|it| it.1.is_symlink()) {
            let target = link.metadata().and_then(|it| os::identity(link, &it));
            let edited = target.ok().and_then(|it| edited_names.get(&it));
            if let Some(Edit::Remove) = edited.and_then(|it| self.edits.get(&Location::of_path(it)))
            {
                let remark = "it links to a file that was left out".to_owned();
                self.staged()
                    .remarks
                    .push((Location::of_path(link), remark));
            }
        }
        let files = self
            .input
            .entries
            .par_iter()
            .with_max_len(1)
            .filter(|(_, metadata)| metadata.is_file());
        files.try_for_each(|(path, metadata)| {
            let edited = os::identity(path, metadata)
                .ok()
                .and_then(|identity| edited_names.get(&identity));
            let size = [metadata.len(), os::size_on_disk(metadata)];
            match edited.map(|name| (name, self.edits.get(&Location::of_path(name)))) {
                None => self
                    .copy_unchanged(path)
                    .map(|()| self.staged().add_sizes(size, size)),
                Some((_, Some(Edit::Remove))) => self
                    .remove(path)
                    .map(|()| self.staged().add_sizes(size, [0, 0])),
                Some((name, _)) => self.file(&self.input.file.options().open(name)?, path),
            }
        })
    }

    /// Python's caches go by the time of their source file, so that is kept.
    fn copy_unchanged(&self, path: &Path) -> Result<()> {
        let Some(new) = self.in_copy(path) else {
            return Ok(());
        };
        let location = Location::of_path(path);
        let mut old = fs::File::open(path).at(&location)?;
        let metadata = old.metadata().at(&location)?;
        let mut copy = || {
            let mut file = fs::File::create_new(&new)?;
            std::io::copy(&mut old, &mut file)?;
            file.set_modified(metadata.modified()?)?;
            file.set_permissions(metadata.permissions())
        };
        copy().writing(&new)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.note_change(path, None)?;
        if let Destination::InPlace = self.input.destination {
            self.staged().removals.push(path.to_owned());
        }
        Ok(())
    }

    fn note_change(&self, path: &Path, new: Option<&Rope>) -> Result<()> {
        if self.has_records {
            let location = Location::of_path(path);
            let fingerprint = new.map(Fingerprint::of).transpose().at(&location)?;
            self.staged()
                .changes
                .insert(path.canonicalize().at(&location)?, fingerprint);
        }
        Ok(())
    }

    /// Rebuilds `file`, which is also known as `path`.
    fn file(&self, file: &File, path: &Path) -> Result<()> {
        let rebuilt = file.rebuild(self.edits, self.monitor)?;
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
        let output = match (self.input.destination, self.in_copy(path)) {
            (Destination::Path(output), None) => Some(Output::create(output, Mode::like(path))?),
            (_, Some(_)) if !is_changed => self.copy_unchanged(path).map(|()| None)?,
            (_, Some(new)) => Some(Output::create(&new, Mode::like(path))?),
            (Destination::InPlace, _) if is_changed => Some(Output::create(path, Mode::Usual)?),
            _ => None,
        };
        if let Some(mut output) = output {
            new_size[1] = self.write_and_check(file, &rebuilt.contents, &mut output)?;
            if let (Some(staged), Some(metadata), Some(_)) =
                (output.staged_file(), metadata, &self.copy)
            {
                staged
                    .set_permissions(metadata.permissions())
                    .writing(path)?;
            }
            self.note_change(path, Some(&rebuilt.contents))?;
            self.add_output(output)?;
        }
        let mut staged = self.staged();
        staged.add_sizes(old_size, new_size);
        if file.location().path() == path {
            staged.add_account(rebuilt);
        }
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
        self.note_change(path, Some(&Bytes::from(new).into()))?;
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
        self.removals
            .iter()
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
