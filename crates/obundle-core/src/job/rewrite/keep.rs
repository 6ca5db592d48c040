//! Decides which images stay for some GPUs.

use std::collections::BTreeSet;

use gpu_code_object::runtime::{Effect, Form, Table};
use gpu_code_object::{Gpu, Needs, Target};

use super::settings::Settings;
use super::survey::Surveyed;
use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::options::select::Selection;

/// The code that [`prune`](crate::prune) keeps.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Keep {
    /// What each of these GPUs would load.
    pub gpus: Vec<Gpu>,
    /// Also the PTX that a GPU of each of these targets would compile.
    pub ptx: Vec<Target>,
    /// Also each image that one of these globs matches, as in [`Selection::of_targets`].
    pub globs: Vec<String>,
    /// Whether the input may have no code for these, as one of several may.
    pub may_be_absent: bool,
}

pub struct Keeper<'a> {
    keep: &'a Keep,
    /// Each GPU under the oldest runtime to be served, and then under the newest.
    pub gpus: Vec<Gpu>,
    /// Without a version, every release is served.
    oldest: Needs,
    pub globs: Selection,
    /// The same, for what is no image and so does not count as a match.
    name_globs: Selection,
}

impl<'a> Keeper<'a> {
    pub fn new(keep: &'a Keep, settings: &Settings) -> Keeper<'a> {
        let oldest = |gpu: &Gpu| {
            let (rocm, driver) = (
                settings.rocm.or(gpu.rocm()),
                settings.driver.or(gpu.driver()),
            );
            gpu.clone().with_rocm(rocm).with_driver(driver)
        };
        let mut gpus: Vec<Gpu> = keep.gpus.iter().map(oldest).collect();
        for newest in keep
            .gpus
            .iter()
            .map(|gpu| gpu.clone().with_rocm(None).with_driver(None))
        {
            if !gpus.contains(&newest) {
                gpus.push(newest);
            }
        }
        Keeper {
            keep,
            gpus,
            oldest: Needs::new(settings.rocm, settings.driver),
            globs: Selection::of_targets(&keep.globs),
            name_globs: Selection::of_targets(&keep.globs),
        }
    }

    /// How many of [`gpus`](Self::gpus) are under the oldest runtime.
    pub fn named_gpus(&self) -> usize {
        self.keep.gpus.len()
    }

    pub fn has_globs(&self) -> bool {
        !self.keep.globs.is_empty()
    }

    pub fn has_glob_for(&self, processor: &str) -> bool {
        self.has_globs() && self.name_globs.admits(&ImageInfo::labelled(processor, 0))
    }

    /// For each image, whether it was asked for.
    pub fn wanted(&self, container: &Surveyed) -> Vec<bool> {
        let is_globbed = |image: &ImageInfo| self.has_globs() && self.globs.admits(image);
        let mut wanted: Vec<bool> = container.images.iter().map(is_globbed).collect();
        let table = &container.candidates.table;
        for gpu in &self.keep.gpus {
            if container.candidates.is_prelink {
                // Which of the fitting images a link takes depends on its options.
                for entry in &table.entries {
                    wanted[entry.index] |= !gpu.picks(&table.alone(entry), self.oldest).is_empty();
                }
            }
            for index in gpu.picks(table, self.oldest) {
                wanted[index] = true;
            }
        }
        let all_ptx = only_ptx(table);
        for target in &self.keep.ptx {
            let exact = all_ptx
                .filtered(|it| it.label.as_ref().map(Target::to_virtual).as_ref() == Some(target));
            let offered = if exact.entries.is_empty() {
                &all_ptx
            } else {
                &exact
            };
            for gpu in Gpu::named_by(target) {
                for index in gpu.picks(offered, self.oldest) {
                    wanted[index] = true;
                }
            }
        }
        wanted
    }

    /// Whether each GPU still loads the same, under each runtime that is served, when only the
    /// images of `keep` are left.
    pub fn picks_the_same(&self, container: &Surveyed, keep: &[bool]) -> bool {
        let before = &container.candidates.table;
        let after = before.filtered(|entry| keep[entry.index]);
        let is_same = |gpu: &Gpu| gpu.effect(before, &after, self.oldest) == Effect::Same;
        self.keep.gpus.iter().all(is_same)
    }
}

fn only_ptx(table: &Table) -> Table {
    table.filtered(|entry| entry.form == Form::Ptx)
}

/// What the rules cannot speak for: the host, other devices' code, and what holds other containers.
pub fn is_beyond_rules(container: &Surveyed, image: &ImageInfo) -> bool {
    match (container.layout, image.kind) {
        (Layout::Fatbin, Kind::Other) | (Layout::Bare, _) | (_, Kind::Nested) => true,
        _ => image.label.is_none(),
    }
}

/// The PTX that goes, where no PTX stays that the same GPUs could compile.
pub fn lost_ptx(container: &Surveyed, keep: &[bool]) -> Vec<Target> {
    let all = only_ptx(&container.candidates.table);
    let kept = all.filtered(|entry| keep[entry.index]);
    let is_lost = |label: &Target| {
        let gpus = Gpu::named_by(label);
        gpus.iter().all(|gpu| gpu.load(&kept).index().is_none())
    };
    let dropped = all.labelled().filter(|(entry, _)| !keep[entry.index]);
    let dropped: BTreeSet<&Target> = dropped.map(|(_, label)| label).collect();
    dropped
        .into_iter()
        .filter(|it| is_lost(it))
        .map(Target::to_virtual)
        .collect()
}
