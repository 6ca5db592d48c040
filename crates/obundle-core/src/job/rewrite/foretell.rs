//! What each option of `prune` would save after those before it.
//!
//! Pruning and compressing are done as dry runs, since a sample of a stack that shrinks to a
//! fifteenth says little of what is left. The other steps follow from headers.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use gpu_code_object::{Gpu, Needs};

use super::compress;
use super::held_back::Saving;
use super::job::Job;
use super::keep::{Keep, Keeper};
use super::settings::{Destination, Settings};
use super::write::Totals;
use crate::error::{Key, Location, Result};
use crate::options::Options;
use crate::plan::Monitor;
use crate::tree::whole::Whole;

/// The steps for `gpus`, some of which may save nothing. `debug_share` is how much of the code that
/// they load is debug data.
pub fn foretell(
    path: &Path,
    gpus: &[Gpu],
    debug_share: f64,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<Vec<Saving>> {
    let keep = Keep {
        gpus: gpus.to_vec(),
        ..Keep::default()
    };
    let settings = Settings {
        options: options.clone(),
        rocm: gpus.iter().filter_map(Gpu::rocm).min(),
        driver: gpus.iter().filter_map(Gpu::driver).min(),
        ..Settings::default()
    };
    let keeper = Keeper::new(&keep, &settings);
    let mut job = Job::start(path, &Destination::DryRun, &settings, &keeper.gpus, monitor)?;
    job.check_can_be_edited()?;
    job.drop_unwanted(&keeper)?;
    job.check_all_have_code(&keeper, gpus.len())?;

    let (mut steps, mut left) = (Vec::new(), None);
    let mut run = |job: &Job<'_>, option: &str| -> Result<Totals> {
        let (_, totals) = job.stage()?;
        let now = totals.length[1] + totals.saved_by_links;
        let before = left.replace(now).unwrap_or(totals.length[0]);
        steps.push((option.to_owned(), before.saturating_sub(now)));
        Ok(totals)
    };
    run(&job, "prune")?;
    job.plan.link_duplicates(job.input.file.is_directory());
    let newer = job
        .compress_for(&settings)
        .first_step(job.kept_stored_size() / 100);
    let mut totals = run(&job, "--compress")?;
    if newer != Needs::default() {
        // Under a release that is older than the code, there would be nothing to keep.
        let needs = job.kept_needs();
        let newer = Needs::new(
            newer.rocm.and(newer.rocm.max(needs.rocm)),
            newer.driver.and(newer.driver.max(needs.driver)),
        );
        job.compress_for(&settings.serving(newer));
        totals = run(&job, &compress::options(newer))?;
    }

    let compressed: u64 = steps[1..].iter().map(|(_, bytes)| bytes).sum();
    let kept = job.kept_stored_size();
    let ratio = kept.saturating_sub(compressed) as f64 / kept.max(1) as f64;
    let rest = job.other_steps(&totals, ratio, debug_share * kept as f64);
    steps.extend(rest.map(|(option, bytes)| (option.to_owned(), bytes)));
    let saving = |(option, bytes)| Saving { option, bytes };
    Ok(steps.into_iter().map(saving).collect())
}

impl Job<'_> {
    fn kept_needs(&self) -> Needs {
        let all = self.survey.containers.iter().zip(&self.decisions);
        let needs =
            all.map(|(container, decision)| compress::needs(container, &decision.keep, None));
        needs.fold(Needs::default(), Needs::max)
    }

    fn kept_stored_size(&self) -> u64 {
        let all = self.survey.containers.iter().zip(&self.decisions);
        let placed = all.filter(|(container, _)| !container.is_embedded && !container.is_nested);
        let kept = placed.flat_map(|(container, decision)| {
            let images = container.images.iter().filter(|it| decision.keep[it.index]);
            images.map(|image| image.stored_size as f64 * container.density)
        });
        kept.sum::<f64>() as u64
    }

    /// `ratio` is what compression has left of the kept images, which had `debug` bytes of debug data.
    fn other_steps(&self, totals: &Totals, ratio: f64, debug: f64) -> [(&'static str, u64); 5] {
        let changed = totals.outcome.changed.iter();
        let lengths: HashMap<Key, u64> = changed.map(|(at, [_, new])| (at.key(), *new)).collect();
        let linked = totals
            .linked
            .iter()
            .map(|path| Location::of_path(path).key());
        let linked: HashSet<Key> = linked.collect();
        let is_there = |location: &Location| {
            !self.plan.leaves_out(location)
                && !location.keys_on_way().any(|it| linked.contains(&it))
        };
        let is_static = |library: &Location| {
            library.file_name().ends_with(".a") && library != self.input.file.location()
        };
        let files = self.survey.wholes.iter();
        let files = files.filter(|it| it.replacement.is_ok() && is_there(&it.location));
        let (statics, others): (Vec<&Whole>, Vec<_>) = files.partition(|it| is_static(&it.library));
        let sum = |files: &[&Whole], len: &dyn Fn(&Whole) -> u64| {
            files
                .iter()
                .map(|it| len(it) as f64 * it.density)
                .sum::<f64>()
        };
        let len_now = |file: &Whole| match lengths.get(&file.location.key()) {
            _ if !file.is_packaged => 0,
            Some(len) => *len,
            None => file.len,
        };
        let mut prelink = 0.0;
        for (position, indices) in self.spare_prelink_images() {
            let container = &self.survey.containers[position];
            if is_there(&container.location)
                && self.decisions[position].container.refusal().is_none()
            {
                let sizes = indices.iter().map(|it| container.images[*it].stored_size);
                prelink += sizes.sum::<u64>() as f64 * container.density * ratio;
            }
        }
        [
            ("--link-duplicates", totals.saved_by_links as f64),
            ("--remove '*.a'", sum(&statics, &len_now)),
            (
                "--drop debug",
                sum(&others, &|it| it.host.debug) + debug * ratio,
            ),
            ("--drop symbols", sum(&others, &|it| it.host.symbols)),
            ("--drop prelink", prelink),
        ]
        .map(|(option, bytes)| (option, bytes as u64))
    }
}
