//! The three jobs: from a survey to edits, and from the rebuilt files to a report.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use gpu_code_object::{CodeObject, Gpu};

use super::compress::{self, BuiltFor};
use super::input::Input;
use super::keep::{self, Keep, Keeper};
use super::report::{FileReport, Report};
use super::settings::{Destination, Settings};
use super::survey::{Survey, Surveyed};
use super::swap::{self, Selector};
use super::write::Staged;
use crate::error::{Cause, FileName, Key, Location, Result};
use crate::format::container::scattered::IN_KPACK;
use crate::format::container::{Compression, Layout};
use crate::format::image_info::ImageInfo;
use crate::io::source::Bytes;
use crate::job::coverage::target_list;
use crate::plan::{Edit, Edits, Monitor};

const NOTHING_TO_KEEP: &str = "in files that have nothing for the kept GPUs";
const BEHIND_LINK: &str = "behind symbolic links that lead out of the directory";
const OTHER_CHOICE: &str = "in which a kept GPU would pick another image";

/// Writes the same images in a smaller file.
///
/// ```no_run
/// use obundle_core::{Destination, Settings};
///
/// let output = Destination::Path("small/librocrand.so".into());
/// let report = obundle_core::shrink("librocrand.so", &output, &Settings::default(), &())?;
/// println!("{} -> {} bytes", report.length[0], report.length[1]);
/// # Ok::<(), obundle_core::Error>(())
/// ```
pub fn shrink(
    path: impl AsRef<Path>,
    destination: &Destination,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let mut job = Job::start(path.as_ref(), destination, settings, &[], monitor)?;
    job.compress();
    job.finish(monitor, false)
}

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
    job.input.check_can_be_pruned()?;
    job.check_can_be_edited()?;
    job.drop_unwanted(&keeper);
    job.check_all_have_code(&keeper, keep.gpus.len())?;
    if compress {
        job.compress();
    }
    job.finish(monitor, false)
}

/// Writes a file in which one image has other contents. It fails unless exactly one matches.
pub fn replace(
    path: impl AsRef<Path>,
    selector: &Selector,
    contents: Bytes,
    destination: &Destination,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let mut job = Job::start(path.as_ref(), destination, settings, &[], monitor)?;
    job.check_can_be_edited()?;
    let (container, image) = selector.find_writable(
        job.input.file.location(),
        &job.survey.containers,
        &job.read_only,
    )?;
    let location = container.location.with_image(image.index);
    let (key, index) = (container.location.key(), image.index);
    swap::check_fit(&location, image, &contents)?;
    let remark = swap::compare_code(&job.input.file, container, image, &contents)?;
    (job.report.notes).extend(remark.map(|remark| (location.clone(), remark)));
    if let Ok(new) = CodeObject::parse(&contents) {
        job.report.needs = new.needs();
        let mut containers = job.survey.containers.iter_mut();
        let container = containers.find(|it| it.location.key() == key);
        container
            .into_iter()
            .for_each(|it| it.candidates.replace(index, &new));
    }
    job.edits.insert(&location, Edit::Replace(contents));
    job.finish(monitor, true)
}

/// What is to become of one container.
struct Decision {
    /// One for each image.
    keep: Vec<bool>,
    compression: Option<Compression>,
}

struct Job<'a> {
    input: Input<'a>,
    settings: &'a Settings,
    survey: Survey,
    /// One for each container of the survey.
    decisions: Vec<Decision>,
    edits: Edits,
    report: Report,
    /// The containers that cannot be changed, which the survey no longer has.
    read_only: Vec<Surveyed>,
}

impl<'a> Job<'a> {
    fn start(
        path: &Path,
        destination: &'a Destination,
        settings: &'a Settings,
        gpus: &[Gpu],
        monitor: &dyn Monitor,
    ) -> Result<Job<'a>> {
        let input = Input::open(path, destination, &settings.options)?;
        let mut survey = Survey::take(&input.file, gpus, monitor)?;
        for container in &mut survey.containers {
            if !input.holds(container.location.path()) {
                container.read_only = Some((container.library.clone(), BEHIND_LINK));
            }
        }
        let mut report = Report {
            notes: std::mem::take(&mut survey.notes),
            ..Report::default()
        };
        for error in &survey.unread {
            report.add_untouched(error.location(), &error.message(), 0, 0);
        }
        for container in &survey.containers {
            if let Some((file, reason)) = &container.read_only {
                report.add_untouched(file, reason, 1, container.size);
            }
        }
        let read_only = (survey
            .containers
            .extract_if(.., |it| it.read_only.is_some()))
        .collect();
        let keep_all = |container: &Surveyed| Decision {
            keep: vec![true; container.images.len()],
            compression: None,
        };
        let mut edits = Edits::new();
        edits.keep_layout(settings.keep_layout);
        Ok(Job {
            input,
            settings,
            decisions: survey.containers.iter().map(keep_all).collect(),
            survey,
            edits,
            report,
            read_only,
        })
    }

    /// An unchanged copy would pass for the result.
    fn check_can_be_edited(&self) -> Result<()> {
        let first = (self.read_only.first()).filter(|_| self.survey.containers.is_empty());
        first
            .and_then(|it| it.read_only.as_ref())
            .map_or(Ok(()), |&(_, reason)| {
                let advice = match reason {
                    BEHIND_LINK => "name the files that they lead to",
                    IN_KPACK => {
                        "prune can leave whole archives out of the directory that holds them"
                    }
                    _ => "unpack it first",
                };
                let problem = format!("all of its device code is {reason}; {advice}");
                Err(Cause::Unsupported(problem).at(self.input.file.location()))
            })
    }

    fn check_all_have_code(&self, keeper: &Keeper<'_>, named_gpus: usize) -> Result<()> {
        let no_code =
            |what, reason| Err(Cause::NoCode { what, reason }.at(self.input.file.location()));
        for (index, gpu) in keeper.gpus.iter().enumerate().take(named_gpus) {
            let judgements: Vec<_> = self
                .survey
                .files
                .iter()
                .map(|file| file.judge(index, gpu))
                .collect();
            if !judgements.iter().any(|judgement| judgement.has_code) {
                let worst = judgements
                    .into_iter()
                    .max_by_key(|judgement| judgement.verdict);
                return no_code(
                    crate::wording::gpu_label(gpu),
                    worst.map(|worst| worst.reason).unwrap_or_default(),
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

    fn drop_unwanted(&mut self, keeper: &Keeper<'_>) {
        for container in &self.read_only {
            let wanted = keeper.wanted(container);
            let is_unwanted = |image: &&ImageInfo| {
                let is_code_object = container.is_loose() && image.label.is_some();
                !wanted[image.index] && (is_code_object || !keep::is_beyond_rules(container, image))
            };
            self.report.undropped += container.images.iter().filter(is_unwanted).count() as u64;
        }
        let containers = &self.survey.containers;
        let wanted: Vec<Vec<bool>> = containers
            .iter()
            .map(|container| keeper.wanted(container))
            .collect();
        // Embedded code is no reason to empty what the library registers with the runtime.
        let with_wanted = containers
            .iter()
            .zip(&wanted)
            .filter(|(container, wanted)| !container.is_embedded && wanted.contains(&true));
        let useful: HashSet<Key> = with_wanted
            .map(|(container, _)| container.library.key())
            .collect();
        let not_understood: HashSet<Key> = (containers.iter())
            .filter(|container| container.images.iter().any(|image| image.label.is_none()))
            .map(|container| container.library.key())
            .collect();
        // An empty fatbin is nothing unusual, so emptying all that a GPU cannot load would hide that
        // kernels are missing. One small image per file stays, and `check` goes on saying "partial".
        let judgements = self.survey.files.iter().flat_map(|file| {
            keeper
                .gpus
                .iter()
                .enumerate()
                .map(|(index, gpu)| file.judge(index, gpu))
        });
        let for_check: HashSet<Key> = judgements
            .filter_map(|it| Some(it.smallest_with_missing?.key()))
            .collect();

        for ((container, wanted), decision) in
            containers.iter().zip(wanted).zip(&mut self.decisions)
        {
            let is_useful = container.is_embedded || useful.contains(&container.library.key());
            let is_understood = !not_understood.contains(&container.library.key());
            if container.is_loose() && !is_useful && is_understood {
                decision.keep.fill(false);
                self.edits.insert(&container.library, Edit::Remove);
                continue;
            }
            let mut keep = wanted;
            for image in container.images.iter() {
                let is_for_check =
                    for_check.contains(&container.location.with_image(image.index).key());
                self.report.kept_for_check +=
                    usize::from(is_for_check && is_useful && !keep[image.index]);
                keep[image.index] |= is_for_check || keep::is_beyond_rules(container, image);
            }
            let unwanted = || (0..keep.len()).filter(|index| !keep[*index]);
            if unwanted().next().is_none() {
                continue;
            }
            let obstacle = match container.layout {
                Layout::Kpack => Some(IN_KPACK),
                _ if !is_useful => Some(NOTHING_TO_KEEP),
                _ => (!keeper.picks_the_same(container, &keep)).then_some(OTHER_CHOICE),
            };
            if let Some(reason) = obstacle {
                self.report
                    .add_untouched(&container.library, reason, 1, container.size);
                self.report.undropped += unwanted().count() as u64;
                continue;
            }
            unwanted().for_each(|index| {
                self.edits
                    .insert(&container.location.with_image(index), Edit::Remove)
            });
            decision.keep = keep;
        }
    }

    fn compress(&mut self) {
        let containers = &self.survey.containers;
        let all = containers
            .iter()
            .zip(BuiltFor::of_all(containers))
            .zip(&mut self.decisions);
        for ((container, built_for), decision) in all {
            match compress::decide(container, &decision.keep, built_for, self.settings) {
                Some(Ok(compression)) => {
                    decision.compression = Some(compression);
                    self.edits
                        .insert(&container.location, Edit::Compress(compression));
                }
                Some(Err(reason)) => {
                    self.report
                        .add_untouched(&container.library, reason, 1, container.size)
                }
                None => {}
            }
        }
    }

    /// With `must_apply`, an edit that cannot be made is an error.
    fn finish(mut self, monitor: &dyn Monitor, must_apply: bool) -> Result<Report> {
        let touched = self
            .survey
            .containers
            .iter()
            .filter(|it| self.edits.within(&it.location).next().is_some());
        monitor.expect(touched.map(|container| container.size).sum());
        let mut staged = self.input.stage(&self.edits, monitor)?;
        if let Some(refused) = staged.untouched.first().filter(|_| must_apply) {
            let problem = format!("the image cannot be replaced: {}", refused.reason);
            return Err(Cause::Unsupported(problem).at(&refused.location));
        }
        self.count(&mut staged);
        let Job { input, report, .. } = self;
        // Windows will not replace a file that is mapped.
        drop(input);
        staged.commit().map(|()| report)
    }

    fn count(&mut self, staged: &mut Staged) {
        let report = &mut self.report;
        (report.output, report.length, report.size_on_disk) =
            (staged.output.clone(), staged.length, staged.size_on_disk);
        report.notes.append(&mut staged.remarks);
        for item in &staged.untouched {
            report.add_untouched(&item.location, &item.reason, item.containers, item.size);
        }
        let rewritten: HashSet<Key> = staged.rewritten.iter().map(Location::key).collect();
        let mut lengths: HashMap<Key, [u64; 2]> = staged
            .changed
            .iter()
            .map(|(file, length)| (file.key(), *length))
            .collect();
        let mut removed = HashSet::new();
        let (mut kept, mut lost_ptx) = (Vec::new(), BTreeSet::new());
        for (container, decision) in self.survey.containers.iter().zip(&mut self.decisions) {
            let library = FileName(container.library.clone());
            let is_removed = matches!(self.edits.get(&container.library), Some(Edit::Remove))
                && !staged
                    .untouched
                    .iter()
                    .any(|item| item.location.contains(&container.library));
            let length = lengths.remove(&container.library.key());
            // A kpack archive has a container for each unit.
            let is_first = is_removed && removed.insert(container.library.key());
            if let Some(length) = length.or(is_first.then_some([container.library_size, 0])) {
                report.removed.extend(is_removed.then(|| library.clone()));
                report.files.push(FileReport {
                    file: library,
                    length,
                });
            }
            let dropped = decision.keep.iter().filter(|keep| !**keep).count() as u64;
            if !is_removed && !rewritten.contains(&container.location.key()) {
                decision.compression = None;
                decision.keep.fill(true);
            }
            if !container.is_nested {
                report.needs = report.needs.max(compress::needs(
                    container,
                    &decision.keep,
                    decision.compression,
                ));
            }
            if dropped > 0 && !decision.keep.contains(&false) {
                report.undropped += dropped;
                continue;
            }
            let count_before = kept.len();
            let staying = container
                .images
                .iter()
                .filter(|image| decision.keep[image.index] && !image.is_host());
            kept.extend(staying.map(|image| (image.target_name(), image.kind)));
            report.dropped += dropped;
            report.emptied += usize::from(dropped > 0 && kept.len() == count_before && !is_removed);
            lost_ptx.extend(keep::lost_ptx(container, &decision.keep));
        }
        let on_disk = staged.removed.iter().map(|path| Location::of_path(path));
        let other_names = on_disk.filter(|file| !removed.contains(&file.key()));
        report.removed.extend(other_names.map(FileName));
        (report.kept, report.ptx_dropped) = (kept.len() as u64, Vec::from_iter(lost_ptx));
        report.kept_targets = target_list(kept.into_iter());
    }
}
