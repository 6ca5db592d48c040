//! Rebuilds each file of the input, writes it to the side, and reads it back.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::input::{Entry, Input};
use super::settings::Destination;
use crate::error::{Cause, Locate, Location, Result};
use crate::io::os;
use crate::io::output::{Batch, DirectoryCopy, Existing, Mode, Output, Transaction, Writing};
use crate::io::source::{Bytes, Piece, Rope};
use crate::job::copies::{self, Candidate};
use crate::package::{Changes, Manifest};
use crate::plan::{Monitor, Outcome, Plan};
use crate::tree::File;

const BLOCK: u64 = 4096;

/// What the plan does to the input as a whole.
#[derive(Default)]
pub struct Totals {
    pub outcome: Outcome,
    pub length: [u64; 2],
    pub size_on_disk: [u64; 2],
    /// The files on disk that are left out, by all their names.
    pub removed: Vec<PathBuf>,
    /// The symbolic links that go with them.
    pub removed_links: Vec<PathBuf>,
    /// The names that have become hard links to another file, and the bytes that this saves.
    pub linked: Vec<PathBuf>,
    pub saved_by_links: u64,
    /// The files that stay, if equal ones are to be linked.
    pub results: Vec<Candidate>,
}

/// Finished and checked outputs that wait to be put in place. Dropping them changes nothing.
pub enum Staged {
    Nothing,
    File(PathBuf, Mutex<Option<Output>>),
    Directory(DirectoryCopy),
    InPlace(Transaction),
}

impl Staged {
    /// Starts other contents for the input's file at `path`.
    fn create(&self, path: &Path) -> Result<Option<Output>> {
        Ok(match self {
            Staged::Nothing => None,
            Staged::File(output, _) => Some(Output::create(output, Mode::like(path))?),
            Staged::Directory(copy) => Some(copy.create_file(path)?),
            Staged::InPlace(_) => Some(Transaction::create(path)?),
        })
    }

    /// Takes the new contents of the file at `path`. A pipe is no `existing` file.
    fn add(&self, existing: Option<&Existing<'_>>, output: Output) -> Result<()> {
        match (self, existing) {
            (Staged::File(_, slot), _) => *locked(slot) = Some(output),
            (Staged::Directory(copy), Some(file)) => copy.add_file(file.names, output)?,
            (Staged::InPlace(transaction), Some(file)) => transaction.replace(file, output)?,
            _ => {}
        }
        Ok(())
    }

    /// Takes the file with these hard links as it is.
    fn keep(&self, names: &[&Path]) -> Result<()> {
        match self {
            Staged::Directory(copy) if !names.is_empty() => copy.copy(names),
            _ => Ok(()),
        }
    }

    pub fn commit(self) -> Result<()> {
        match self {
            Staged::Nothing => Ok(()),
            Staged::File(_, slot) => locked(&slot)
                .take()
                .map_or(Ok(()), |it| Batch::from(it).commit()),
            Staged::Directory(copy) => copy.commit(),
            Staged::InPlace(transaction) => transaction.commit(),
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Input<'_> {
    pub fn stage(&self, plan: &Plan, monitor: &dyn Monitor) -> Result<(Staged, Totals)> {
        let mut totals = Totals::default();
        let staged = match self.destination {
            Destination::DryRun => Staged::Nothing,
            Destination::InPlace => Staged::InPlace(Transaction::default()),
            Destination::Path(output) if self.file.is_directory() => {
                let mut copy = DirectoryCopy::create(self.path(), output).writing(output)?;
                for (path, metadata) in &self.entries {
                    if !copy.add_structure(path, metadata)? && !metadata.is_file() {
                        totals.remark(path, "it is no regular file, and was not copied");
                    }
                }
                Staged::Directory(copy)
            }
            Destination::Path(output) => {
                if self.file.load()?.starts_with(b"!<thin>") {
                    let remark =
                        "a thin archive names its members by path, so a copy works only beside it";
                    totals.remark(self.path(), remark);
                }
                Staged::File(output.clone(), Mutex::default())
            }
        };
        if let Some(store) = self.file.layout() {
            let totals = self.stage_layout(store?, plan, monitor, &staged)?;
            return Ok((staged, totals));
        }
        let stager = Stager {
            input: self,
            plan,
            monitor,
            staged: &staged,
            changes: Changes::on_disk(&self.manifests),
            totals: Mutex::new(totals),
        };
        stager.all()?;
        let mut totals = std::mem::take(&mut *locked(&stager.totals));
        totals.outcome.settle();
        totals.removed.sort();
        Ok((staged, totals))
    }
}

struct Stager<'a> {
    input: &'a Input<'a>,
    plan: &'a Plan,
    monitor: &'a dyn Monitor,
    staged: &'a Staged,
    changes: Changes,
    totals: Mutex<Totals>,
}

impl Stager<'_> {
    fn all(&self) -> Result<()> {
        let input = self.input;
        if input.file.is_directory() {
            let files = input.files()?;
            let files = files.par_iter().with_max_len(1);
            (input.file)
                .in_pool(|| files.try_for_each(|links| self.file_in_directory(links)))??;
            let mut totals = locked(&self.totals);
            input.follow_removals(self.plan, self.staged, &mut totals)?;
            input.link_duplicates(self.staged, &mut totals)?;
        } else {
            let names = [input.path()];
            let existing = input.entries.first().map(|(_, metadata)| Existing {
                names: &names,
                metadata,
                is_manifest: false,
            });
            self.file(&input.file, existing.as_ref())?;
        }
        if matches!(self.staged, Staged::Nothing) || self.changes.is_empty() {
            return Ok(());
        }
        (input.manifests.iter()).try_for_each(|(manifest, entry)| self.manifest(manifest, entry))
    }

    /// A file goes by name. The walk met it by one of its hard links, which has the other edits.
    fn file_in_directory(&self, links: &[&Entry]) -> Result<()> {
        let (options, metadata) = (self.input.file.options(), &links[0].1);
        let size = [metadata.len(), os::size_on_disk(metadata)];
        let existing = |names| Existing {
            names,
            metadata,
            is_manifest: false,
        };
        let names = links.iter().map(|(path, _)| path.as_path());
        let (gone, names): (Vec<_>, Vec<_>) =
            names.partition(|path| self.plan.removes(&Location::of_path(path)));
        if let Some(first) = gone.first() {
            if let Staged::InPlace(transaction) = self.staged {
                transaction.remove(&existing(&gone))?;
            }
            self.changes
                .note(&gone, None)
                .at(&Location::of_path(first))?;
            locked(&self.totals)
                .removed
                .extend(gone.iter().map(Into::into));
        }
        let mut locations = names.iter().map(|path| Location::of_path(path));
        let edited = locations.find(|it| self.plan.touches(it));
        let (changing, staying): (Vec<&Path>, Vec<&Path>) = names.iter().partition(|path| {
            edited.is_some() && !options.excludes_file(path, Some(self.input.path()))
        });
        self.staged.keep(&staying)?;
        if !staying.is_empty() {
            locked(&self.totals).add_sizes([0, 0], size);
            self.note_result(&existing(&staying), size, None)?;
        }
        match edited.filter(|_| !changing.is_empty()) {
            Some(edited) => self.file(&options.open(edited.path())?, Some(&existing(&changing))),
            None => {
                locked(&self.totals).add_sizes(size, [0, 0]);
                Ok(())
            }
        }
    }

    /// `contents` are those of a file that has changed.
    fn note_result(
        &self,
        file: &Existing<'_>,
        size: [u64; 2],
        contents: Option<&Rope>,
    ) -> Result<()> {
        if self.plan.links_duplicates() {
            let hash = contents.map(|it| copies::hash(it.reader())).transpose();
            let result = Candidate {
                names: file.names.iter().map(Into::into).collect(),
                metadata: file.metadata.clone(),
                size,
                hash: hash.at(&Location::of_path(file.names[0]))?,
            };
            locked(&self.totals).results.push(result);
        }
        Ok(())
    }

    fn file(&self, file: &File, existing: Option<&Existing<'_>>) -> Result<()> {
        let rebuilt = file.rebuild(self.plan, self.monitor)?;
        let (contents, is_changed) = (&rebuilt.contents, !rebuilt.outcome.changed.is_empty());
        let names = existing.map_or(&[][..], |existing| existing.names);
        let old_len = file.load()?.len() as u64;
        let old_size = [
            old_len,
            existing.map_or(old_len, |it| os::size_on_disk(it.metadata)),
        ];
        let mut new_size = old_size;
        if is_changed || matches!(self.staged, Staged::File(..)) {
            new_size = [contents.len(), expected_size_on_disk(contents)];
            let path = names.first().copied().unwrap_or(file.location().path());
            if let Some(mut output) = self.staged.create(path)? {
                new_size[1] = self.write_and_check(file, contents, &mut output)?;
                self.changes
                    .note(names, Some(contents))
                    .at(file.location())?;
                self.staged.add(existing, output)?;
            }
        } else {
            self.staged.keep(names)?;
        }
        if let Some(existing) = existing.filter(|_| self.input.file.is_directory()) {
            self.note_result(existing, new_size, is_changed.then_some(contents))?;
        }
        let mut totals = locked(&self.totals);
        totals.add_sizes(old_size, new_size);
        totals.outcome.append(rebuilt.outcome);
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
        file.check_rebuilt(self.plan, Bytes::map(written, None).at(file.location())?)?;
        file.load()?.check_unchanged()?;
        Ok(os::size_on_disk(&written.metadata().at(file.location())?))
    }

    fn manifest(&self, manifest: &Manifest, (path, metadata): &Entry) -> Result<()> {
        let location = Location::of_path(path);
        if self.plan.touches(&location) {
            return Ok(());
        }
        let old = fs::read(path).at(&location)?;
        let Some(new) = manifest.update(&old, &self.changes) else {
            return Ok(());
        };
        if !manifest.verify(&old, &new, &self.changes) {
            return Err(
                Cause::BadResult("it does not describe the new files".into()).at(&location),
            );
        }
        let existing = Existing {
            names: &[path],
            metadata,
            is_manifest: true,
        };
        if let Some(mut output) = self.staged.create(path)? {
            output.put(&new)?;
            self.staged.add(Some(&existing), output)?;
        }
        let new = Bytes::from(new).into();
        self.changes.note(existing.names, Some(&new)).at(&location)
    }
}

impl Totals {
    /// Each is a length and a size on disk.
    fn add_sizes(&mut self, old: [u64; 2], new: [u64; 2]) {
        for (index, [length, on_disk]) in [old, new].into_iter().enumerate() {
            self.length[index] += length;
            self.size_on_disk[index] += on_disk;
        }
    }

    pub fn remark(&mut self, path: &Path, remark: &str) {
        (self.outcome.remarks).push((Location::of_path(path), remark.to_owned()));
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
