//! Decides which images stay for some GPUs.

use gpu_code_object::{Form, Gpu, Target};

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
}

pub struct Keeper<'a> {
    keep: &'a Keep,
    /// Each GPU under the oldest runtime to be served, and then under the newest.
    pub gpus: Vec<Gpu>,
    pub globs: Selection,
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
            globs: Selection::of_targets(&keep.globs),
        }
    }

    /// For each image, whether it was asked for.
    pub fn wanted(&self, container: &Surveyed) -> Vec<bool> {
        let is_globbed =
            |image: &ImageInfo| !self.keep.globs.is_empty() && self.globs.admits(image);
        let mut wanted: Vec<bool> = container.images.iter().map(is_globbed).collect();
        let candidates = &container.candidates;
        for gpu in &self.gpus {
            match candidates.is_prelink {
                // Which of the fitting images a link takes depends on its options.
                true => candidates
                    .usable(gpu)
                    .for_each(|image| wanted[image] = true),
                false => candidates
                    .choose(gpu)
                    .1
                    .into_iter()
                    .for_each(|image| wanted[image] = true),
            }
        }
        let all_ptx = candidates.filtered(|_, candidate| candidate.form == Form::Ptx);
        for target in &self.keep.ptx {
            let exact = all_ptx.filtered(|_, candidate| candidate.target.to_virtual() == *target);
            let offered = if exact.iter().next().is_some() {
                &exact
            } else {
                &all_ptx
            };
            let gpu = target.processor().parse::<Gpu>().ok();
            let picked = gpu.and_then(|gpu| offered.choose(&gpu).1);
            picked.into_iter().for_each(|image| wanted[image] = true);
        }
        wanted
    }

    /// Whether each GPU still picks the same image when only those of `keep` are left.
    pub fn picks_the_same(&self, container: &Surveyed, keep: &[bool]) -> bool {
        let (before, after) = (
            &container.candidates,
            container.candidates.filtered(|image, _| keep[image]),
        );
        let is_same = |gpu: &Gpu| {
            before
                .choose(gpu)
                .1
                .is_none_or(|image| after.choose(gpu).1 == Some(image))
        };
        self.gpus.iter().all(is_same)
    }
}

/// What the rules cannot speak for: the host, other devices' code, and what holds other containers.
pub fn is_beyond_rules(container: &Surveyed, image: &ImageInfo) -> bool {
    match (container.layout, image.kind) {
        (Layout::Fatbin, Kind::Other) | (Layout::Bare, _) | (_, Kind::Nested) => true,
        _ => image.label.is_none(),
    }
}

/// The PTX that goes, where no PTX stays that the same GPUs could compile.
pub fn lost_ptx<'a>(container: &'a Surveyed, keep: &'a [bool]) -> impl Iterator<Item = Target> {
    let all = container
        .candidates
        .filtered(|_, candidate| candidate.form == Form::Ptx);
    let kept = all.filtered(|image, _| keep[image]);
    let is_lost = |target: &&Target| {
        let gpu = target.processor().parse::<Gpu>();
        !gpu.is_ok_and(|gpu| kept.choose(&gpu).1.is_some())
    };
    let dropped = all
        .iter()
        .filter(|(image, _)| !keep[*image])
        .map(|(_, candidate)| &candidate.target);
    Vec::from_iter(dropped.filter(is_lost).map(Target::to_virtual)).into_iter()
}
