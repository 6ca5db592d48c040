//! Plans to drop the code that no kept GPU loads.

use std::collections::HashSet;
use std::path::Path;

use super::job::Job;
use super::keep::{self, Keep, Keeper};
use super::report::Report;
use super::served::{Served, unserved};
use super::settings::{Destination, Settings};
use super::survey::{Decision, Surveyed};
use crate::error::{Cause, Key, Location, Refusal, Result};
use crate::format::image_info::Kind;
use crate::job::coverage::is_comparable;
use crate::plan::{Monitor, Plan};
use crate::wording::{counted, gpu_label};

/// Writes a file with only the code that some GPUs would load, and with `compress` shrinks that.
///
/// It fails with [`Cause::NoCode`] if something that is to be kept has no code at all.
pub fn prune(
    path: impl AsRef<Path>,
    keep: &Keep,
    compress: bool,
    destination: &Destination,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let keeper = Keeper::new(keep, settings);
    let mut job = Job::start(path.as_ref(), destination, settings, &keeper.gpus, monitor)?;
    job.check_is_not_bitcode()?;
    job.check_can_be_edited()?;
    job.remove_matching();
    job.drop_unwanted(&keeper)?;
    if !keep.may_be_absent {
        job.check_all_have_code(&keeper, keep.gpus.len())?;
    }
    job.drop_extras();
    job.report.unserved = unserved(&job.survey, &keeper.gpus[..keep.gpus.len()]);
    if compress {
        job.compress();
    }
    let damaged = job
        .survey
        .unread
        .iter()
        .map(|it| it.location().file().key());
    job.report.unread = damaged.collect::<HashSet<_>>().len();
    if job.report.unread > 0 {
        let files = counted(job.report.unread, "file");
        let warning = format!("{files} could not be read, and may still have code for other GPUs");
        job.report.warnings.push(warning);
    }
    job.finish()
}

impl Job<'_> {
    fn check_is_not_bitcode(&self) -> Result<()> {
        let file = &self.input.file;
        if file.load().is_ok_and(|it| Kind::of(&it) == Kind::Bitcode) {
            let problem = "it is LLVM bitcode, which only its compiler can change; prune what is linked from it";
            return Err(Cause::unsupported(problem).at(file.location()));
        }
        Ok(())
    }

    pub(super) fn check_all_have_code(&self, keeper: &Keeper<'_>, named_gpus: usize) -> Result<()> {
        let no_code =
            |what, reason| Err(Cause::NoCode { what, reason }.at(self.input.file.location()));
        for (index, gpu) in keeper.gpus.iter().enumerate().take(named_gpus) {
            let judgements = || self.survey.files.iter().map(|file| file.judge(index, gpu));
            if !judgements().any(|judgement| judgement.has_code) {
                // The code may be in a member that went unread.
                if let Some(error) = self
                    .survey
                    .unread
                    .iter()
                    .find(|it| it.location().is_placed())
                {
                    return Err(error.clone());
                }
                let worst = judgements().max_by_key(|judgement| judgement.verdict);
                return no_code(
                    gpu_label(gpu),
                    worst.map(|it| it.reason).unwrap_or_default(),
                );
            }
        }
        match keeper.globs.unmatched().first() {
            Some(glob) => no_code(
                glob.to_string(),
                format!("it has {}", keeper.globs.targets_seen().join(", ")),
            ),
            None => Ok(()),
        }
    }

    pub(super) fn drop_unwanted(&mut self, keeper: &Keeper<'_>) -> Result<()> {
        let containers = self.survey.containers.iter();
        let wanted: Vec<Vec<bool>> = containers.map(|it| keeper.wanted(it)).collect();
        let served = Served::of(&self.survey, &wanted, &keeper.gpus);
        self.remove_gpu_files(keeper, &wanted, &served);
        let (containers, mut spare_code) = (&self.survey.containers, HashSet::new());
        let libraries = Libraries::of(containers, &wanted);
        let signs = self.signs(keeper);
        self.report.notes.extend(signs.notes);
        for ((container, mut keep), decision) in
            containers.iter().zip(wanted).zip(&mut self.decisions)
        {
            if self.plan.leaves_out(&container.location) {
                decision.keep.fill(false);
                continue;
            }
            let is_useful =
                container.is_embedded || libraries.useful.contains(&container.library.key());
            let is_understood = !libraries.not_understood.contains(&container.library.key());
            if container.is_loose() && !is_useful && is_understood {
                keep.fill(false);
                let removed = if served.can_spare(&container.library) {
                    remove_file(&mut self.plan, container, decision)
                } else {
                    Err(Refusal::NothingToKeep)
                };
                spare_code.extend(removed.is_ok().then(|| container.library.key()));
                decision.record_removal(keep, removed);
                continue;
            }
            for image in &container.images {
                let is_for_check = signs
                    .images
                    .contains(&container.location.with_image(image.index).key());
                self.report.kept_for_check +=
                    usize::from(is_for_check && is_useful && !keep[image.index]);
                keep[image.index] |= is_for_check || keep::is_beyond_rules(container, image);
            }
            let unwanted: Vec<usize> = (0..keep.len()).filter(|index| !keep[*index]).collect();
            let removed = match decision.container.refusal() {
                _ if unwanted.is_empty() => continue,
                Some(refusal) => Err(refusal.clone()),
                None if !is_useful => Err(Refusal::NothingToKeep),
                None if signs.whole_files.contains(&container.location.file().key()) => {
                    Err(Refusal::HidesLoss)
                }
                None if !keeper.picks_the_same(container, &keep) => Err(Refusal::ChoiceChanges),
                None => self.plan.remove_images(&decision.container, &unwanted),
            };
            decision.record_removal(keep, removed);
        }
        self.remove_other_names(&spare_code)
    }

    fn signs(&self, keeper: &Keeper<'_>) -> Signs {
        let mut signs = Signs::default();
        for file in &self.survey.files {
            for (index, gpu) in keeper.gpus.iter().enumerate() {
                let (judgement, location) = (file.judge(index, gpu), &file.end.location);
                match judgement.smallest_with_missing {
                    Some((_, kernels)) if is_comparable(kernels, judgement.served_kernels) => {
                        signs.whole_files.insert(location.key());
                    }
                    Some((image, _)) => _ = signs.images.insert(image.key()),
                    None if judgement.is_selective && !judgement.missing.is_empty() => {
                        let (kernels, first) = (&judgement.missing, judgement.missing[0].shown());
                        let kernels = counted(kernels.len(), "kernel");
                        let note = format!(
                            "it lacks {kernels} for {gpu}, such as {first}, as it did before"
                        );
                        if index < keeper.named_gpus() {
                            signs.notes.push((location.clone(), note));
                        }
                    }
                    None => {}
                }
            }
        }
        signs
    }
}

/// What has to stay so that `check` goes on saying that a kept GPU lacks kernels. An empty fatbin is
/// nothing unusual, so emptying all that the GPU cannot load would hide that.
#[derive(Default)]
struct Signs {
    /// One small image for another GPU in each file.
    images: HashSet<Key>,
    /// The files in which that image is so much of the code that its GPU would seem to be served.
    whole_files: HashSet<Key>,
    /// On the kernels that a kept GPU's own image lacks, of which no sign may be left.
    notes: Vec<(Location, String)>,
}

/// A file goes only if it is, to its last byte, machine code.
fn remove_file(plan: &mut Plan, container: &Surveyed, decision: &Decision) -> Result<(), Refusal> {
    if container.images.iter().any(|image| image.kind == Kind::Ptx) {
        return Err(Refusal::Text);
    }
    if !container.is_only_code {
        return Err(Refusal::UnknownBytes);
    }
    plan.remove_file(&decision.library)
}

/// What is known of each library from all of its containers.
struct Libraries {
    /// Those with something to keep. Embedded code is no reason to empty what a library registers
    /// with the runtime, so it does not count.
    useful: HashSet<Key>,
    /// Those with an image whose target is unknown.
    not_understood: HashSet<Key>,
}

impl Libraries {
    fn of(containers: &[Surveyed], wanted: &[Vec<bool>]) -> Libraries {
        let (mut useful, mut not_understood) = (HashSet::new(), HashSet::new());
        for (container, wanted) in containers.iter().zip(wanted) {
            if !container.is_embedded && wanted.contains(&true) {
                useful.insert(container.library.key());
            }
            if container.images.iter().any(|image| image.label.is_none()) {
                not_understood.insert(container.library.key());
            }
        }
        Libraries {
            useful,
            not_understood,
        }
    }
}
