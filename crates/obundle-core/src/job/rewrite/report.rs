//! What a job did.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use gpu_code_object::{Needs, Target};
use serde::{Serialize, Serializer};

use super::held_back::Saving;
use super::served::Unserved;
use super::settings::Settings;
use super::survey::{Decision, Survey, Surveyed};
use super::write::Totals;
use super::{compress, keep};
use crate::error::{FileName, Key, Location, Refusal};
use crate::format::image_info::{ImageInfo, Kind};
use crate::job::coverage::target_list;
use crate::plan::Plan;
use crate::wording::{counted, listed};

/// What a job did, or with [`Destination::DryRun`](crate::Destination::DryRun) would do.
///
/// Pairs are the old and the new value.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What was written.
    #[serde(serialize_with = "lossy_path")]
    pub output: Option<PathBuf>,
    /// The device images that stay.
    pub kept: u64,
    /// Those that are gone.
    pub dropped: u64,
    /// The length of the file, or of all files of a directory.
    pub length: [u64; 2],
    /// The same without holes.
    pub size_on_disk: [u64; 2],
    /// What was left as it is, by reason.
    pub untouched: Vec<UntouchedReport>,
    /// The libraries and other files that changed, on disk or in a wheel.
    pub files: Vec<FileReport>,
    /// The files that were left out of a package or a directory.
    pub removed: Vec<FileName>,
    /// The files that have become hard links to an equal one.
    pub linked: Vec<FileName>,
    /// The oldest runtimes that load the result.
    #[serde(serialize_with = "crate::kernel::rows::needs")]
    pub needs: Needs,
    /// The oldest runtimes that load the input.
    #[serde(serialize_with = "crate::kernel::rows::needs")]
    pub needed: Needs,
    /// What would be saved besides, if older runtimes did not have to be served.
    pub could_save: Vec<Saving>,
    /// The PTX that is gone, so that GPUs which compiled it no longer can.
    #[serde(serialize_with = "as_texts")]
    pub ptx_dropped: Vec<Target>,
    /// The libraries that have nothing for a kept GPU.
    pub unserved: Vec<Unserved>,
    /// What may keep the result from serving as the caller expects.
    pub warnings: Vec<String>,
    /// The targets of the images that stay, in words.
    #[serde(skip)]
    pub kept_targets: String,
    #[serde(skip)]
    kept_kinds: Vec<(String, Kind)>,
    /// The images that were to be dropped, and had to stay.
    #[serde(skip)]
    pub undropped: u64,
    /// The files that were to be pruned, and could not be read.
    #[serde(skip)]
    pub unread: usize,
    /// The containers that have no device code any more.
    #[serde(skip)]
    pub emptied: usize,
    /// The images that stay only so that a check still shows that kernels are missing.
    #[serde(skip)]
    pub kept_for_check: usize,
    /// What else a user should know.
    #[serde(skip)]
    pub notes: Vec<(Location, String)>,
}

/// Containers that were left as they are, for one reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UntouchedReport {
    /// Why.
    pub reason: Refusal,
    /// How many.
    pub containers: usize,
    /// Their stored bytes.
    pub size: u64,
    /// The files that they are in.
    pub files: Vec<FileName>,
}

/// A file that changed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// Which.
    #[serde(flatten)]
    pub file: FileName,
    /// Its length. One that was left out has 0.
    pub length: [u64; 2],
}

impl Report {
    /// Fills in what became of each decision.
    pub(super) fn tally(
        &mut self,
        survey: Survey,
        decisions: Vec<Decision>,
        plan: &Plan,
        totals: Totals,
    ) {
        let outcome = totals.outcome;
        (self.length, self.size_on_disk) = (totals.length, totals.size_on_disk);
        let notes = survey
            .notes
            .into_iter()
            .filter(|it| !plan.leaves_out(&it.0));
        self.notes.splice(0..0, notes);
        self.notes.extend(outcome.remarks);
        let mut untouched = Untouched::default();
        for error in &survey.unread {
            untouched.add(Refusal::Format(error.message()), error.location(), None);
        }

        let refused: HashMap<Key, _> = outcome.refused.iter().map(|it| (it.0.key(), it)).collect();
        let rewritten: HashSet<Key> = outcome.rewritten.iter().map(Location::key).collect();
        let mut lengths: HashMap<Key, _> = outcome
            .changed
            .iter()
            .map(|(at, length)| (at.key(), *length))
            .collect();
        let late = |location: &Location| {
            let found = location.keys_on_way().find_map(|key| refused.get(&key));
            found.map(|(_, refusal)| refusal)
        };
        for whole in &survey.wholes {
            let location = &whole.location;
            let is_edited = plan.edits(location);
            let refusal = whole
                .refusal
                .as_ref()
                .or(late(location).filter(|_| is_edited));
            if let Some(refusal) = refusal {
                untouched.add(refusal.clone(), &whole.library, None);
            } else if plan.removes(location) {
                self.removed.push(FileName(location.clone()));
                lengths.insert(location.key(), [whole.len, 0]);
            }
            let is_listed = whole.is_library() && (!whole.is_package || plan.removes(location));
            if let Some(length) = lengths
                .remove(&location.key())
                .filter(|it| is_listed && it[0] > 0)
            {
                let file = FileName(location.clone());
                self.files.push(FileReport { file, length });
            }
        }
        let (mut kept, mut lost_ptx) = (Vec::new(), BTreeSet::new());
        for (container, mut decision) in survey.containers.iter().zip(decisions) {
            let library = &container.library;
            let is_edited = plan.leaves_out(library) || plan.touches(&container.location);
            let late = late(&container.location).filter(|_| is_edited);
            if let Some(refusal) = late {
                decision.record_removal(decision.keep.clone(), Err(refusal.clone()));
            }
            for refusal in std::mem::take(&mut decision.refusals) {
                untouched.add(refusal, library, Some(container));
            }
            let is_removed = plan.leaves_out(library) && late.is_none();
            let keep = &decision.keep;
            if !container.is_nested {
                self.needed = self.needed.max(container.candidates.table.needs());
                let is_rewritten = rewritten.contains(&container.location.key());
                let compression = decision.compression.filter(|_| is_rewritten);
                self.needs = self
                    .needs
                    .max(compress::needs(container, keep, compression));
            }
            let is_dropped = |it: &&ImageInfo| !keep[it.index] && !it.is_host();
            let (dropped, kept_before) = (
                container.images.iter().filter(is_dropped).count(),
                kept.len(),
            );
            let staying = container
                .images
                .iter()
                .filter(|it| keep[it.index] && !it.is_host());
            kept.extend(staying.map(|image| (image.target_name(), image.kind)));
            self.dropped += dropped as u64;
            self.undropped += decision.undropped as u64;
            let is_spare =
                is_removed || container.candidates.is_prelink && !container.is_link_input;
            self.emptied += usize::from(dropped > 0 && kept.len() == kept_before && !is_spare);
            lost_ptx.extend(keep::lost_ptx(container, keep));
        }
        let named = |path: &PathBuf| FileName(Location::of_path(path));
        self.removed.extend(totals.removed_links.iter().map(named));
        self.linked = totals.linked.iter().map(named).collect();
        (self.linked).extend(outcome.linked.into_iter().map(FileName));
        self.untouched = untouched.items;
        self.ptx_dropped = lost_ptx.into_iter().collect();
        self.kept = kept.len() as u64;
        let mut seen = HashSet::new();
        kept.retain(|it| seen.insert(*it));
        self.kept_kinds = kept
            .iter()
            .map(|(target, kind)| (target.to_string(), *kind))
            .collect();
        self.name_kept_targets();
    }

    /// Adds what another job did, except for its output.
    pub(super) fn append(&mut self, other: Report) {
        for side in 0..2 {
            self.length[side] += other.length[side];
            self.size_on_disk[side] += other.size_on_disk[side];
        }
        self.kept += other.kept;
        self.dropped += other.dropped;
        self.undropped += other.undropped;
        self.unread += other.unread;
        self.emptied += other.emptied;
        self.kept_for_check += other.kept_for_check;
        self.needs = self.needs.max(other.needs);
        self.needed = self.needed.max(other.needed);
        self.untouched.extend(other.untouched);
        self.files.extend(other.files);
        self.removed.extend(other.removed);
        self.linked.extend(other.linked);
        self.unserved.extend(other.unserved);
        self.notes.extend(other.notes);
        add_new(&mut self.kept_kinds, other.kept_kinds);
        add_new(&mut self.ptx_dropped, other.ptx_dropped);
        add_new(&mut self.warnings, other.warnings);
        Saving::add_all(&mut self.could_save, other.could_save);
        self.name_kept_targets();
    }

    fn name_kept_targets(&mut self) {
        let kinds = self.kept_kinds.iter();
        self.kept_targets = target_list(kinds.map(|(target, kind)| (target.as_str(), *kind)));
    }

    pub(super) fn add_warnings(&mut self, settings: &Settings) {
        for same_gpu in self.unserved.chunk_by(|a, b| a.gpu == b.gpu) {
            let names: Vec<_> = same_gpu.iter().map(|it| it.file.0.to_string()).collect();
            let gpu = &same_gpu[0].gpu;
            self.warnings
                .push(format!("there is nothing for {gpu} in {}", listed(&names)));
        }
        if self.emptied > 0 {
            let containers = counted(self.emptied, "container");
            self.warnings.push(format!(
                "{containers} had nothing for the kept GPUs, and now no device code at all"
            ));
        }
        if self.undropped > 0 {
            let images = counted(self.undropped, "image");
            self.warnings
                .push(format!("{images} for other GPUs had to stay"));
        }
        let rocm = self
            .needs
            .rocm
            .filter(|needed| settings.rocm.is_some_and(|it| it < *needed));
        let driver = self
            .needs
            .driver
            .filter(|needed| settings.driver.is_some_and(|it| it < *needed));
        let too_new = [
            rocm.map(|it| format!("ROCm {it}")),
            driver.map(|it| format!("NVIDIA driver {it}")),
        ];
        for runtime in too_new.into_iter().flatten() {
            self.warnings.push(format!(
                "some of the code needs {runtime} or later, as it did before"
            ));
        }
    }
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, mut items: Vec<T>) {
    items.retain(|item| !all.contains(item));
    all.extend(items);
}

/// Gathers what was left as it is by reason, in the order in which the reasons are met.
#[derive(Default)]
struct Untouched {
    items: Vec<UntouchedReport>,
    positions: HashMap<Refusal, usize>,
}

impl Untouched {
    fn add(&mut self, reason: Refusal, location: &Location, container: Option<&Surveyed>) {
        let position = *self.positions.entry(reason).or_insert_with_key(|reason| {
            self.items.push(UntouchedReport {
                reason: reason.clone(),
                containers: 0,
                size: 0,
                files: Vec::new(),
            });
            self.items.len() - 1
        });
        let (item, file) = (&mut self.items[position], location.file());
        item.containers += usize::from(container.is_some());
        item.size += container.map_or(0, |container| container.size);
        if item
            .files
            .last()
            .is_none_or(|last| last.0.key() != file.key())
        {
            item.files.push(FileName(file));
        }
    }
}

fn lossy_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref()
        .map(|path| path.to_string_lossy())
        .serialize(serializer)
}

fn as_texts<S: Serializer>(targets: &[Target], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(targets.iter().map(Target::to_string))
}
