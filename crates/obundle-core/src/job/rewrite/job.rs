//! What the jobs share: a survey, a decision for each container, and the plan that those make.

use std::path::Path;

use gpu_code_object::Gpu;

use super::compress;
use super::held_back::HeldBack;
use super::input::Input;
use super::report::Report;
use super::runtime::BuiltFor;
use super::settings::{Destination, Settings};
use super::survey::{Decision, Survey};
use super::write::{Staged, Totals};
use crate::error::{Cause, Refusal, Result};
use crate::plan::{Monitor, Plan};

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
    job.remove_matching();
    job.drop_extras();
    job.compress();
    job.finish()
}

pub struct Job<'a> {
    pub input: Input<'a>,
    pub settings: &'a Settings,
    pub survey: Survey,
    /// One for each container of the survey.
    pub decisions: Vec<Decision>,
    pub plan: Plan,
    pub report: Report,
    /// Whether an edit that turns out not to fit is an error.
    pub must_apply: bool,
    monitor: &'a dyn Monitor,
}

impl<'a> Job<'a> {
    pub fn start(
        path: &Path,
        destination: &'a Destination,
        settings: &'a Settings,
        gpus: &[Gpu],
        monitor: &'a dyn Monitor,
    ) -> Result<Job<'a>> {
        let input = Input::open(path, destination, &settings.options, monitor)?;
        let (survey, decisions) = Survey::take(&input.file, gpus, monitor)?;
        let mut plan = Plan::new();
        plan.keep_layout(settings.keep_layout);
        plan.link_duplicates(settings.link_duplicates);
        if settings.link_duplicates && survey.has_hard_links {
            plan.link_members(input.file.location());
        }
        Ok(Job {
            input,
            settings,
            survey,
            decisions,
            plan,
            report: Report::default(),
            must_apply: false,
            monitor,
        })
    }

    /// Fails if nothing can be changed and the user can see to that, since an unchanged copy would
    /// pass for the result.
    pub fn check_can_be_edited(&self) -> Result<()> {
        let containers = self.survey.containers.iter().zip(&self.decisions);
        let mut obstacles = containers.map(|(container, decision)| {
            let refusal = match container.is_loose() {
                true => decision.library.refusal_of_removal(),
                false => decision.container.refusal(),
            }?;
            Some((refusal, refusal.advice()?))
        });
        match obstacles.next().flatten() {
            Some((refusal, advice)) if obstacles.all(|it| it.is_some()) => {
                let problem = format!("all of its device code is {refusal}; {advice}");
                Err(Cause::Unsupported(problem).at(self.input.file.location()))
            }
            _ => Ok(()),
        }
    }

    /// Plans to compress what stays, as far as the runtimes to be served allow.
    pub fn compress(&mut self) {
        let held_back = self.compress_for(self.settings);
        self.report.could_save = held_back.savings(&self.input.file);
    }

    pub fn compress_for(&mut self, settings: &Settings) -> HeldBack {
        let containers = &self.survey.containers;
        let built_for = BuiltFor::of_all(containers, &self.survey.hip_libraries);
        let (mut held_back, mut meets_debian_cache) = (HeldBack::default(), false);
        for ((container, built_for), decision) in
            containers.iter().zip(built_for).zip(&mut self.decisions)
        {
            let Some(choice) = compress::decide(container, &decision.keep, &built_for, settings)
            else {
                continue;
            };
            let planned = match (decision.container.refusal(), choice) {
                (Some(refusal), _) => Err(refusal.clone()),
                (None, Err(reason)) => Err(Refusal::Runtime(reason)),
                (None, Ok(how)) => self.plan.compress(&decision.container, how).map(|()| how),
            };
            if decision.container.refusal().is_none() {
                held_back.add(container, &decision.keep, &built_for, settings);
            }
            meets_debian_cache |=
                planned.is_ok() && built_for.is_debian_6 && container.header.is_none();
            match planned {
                Ok(compression) => decision.compression = Some(compression),
                Err(refusal) => decision.refuse(refusal),
            }
        }
        if meets_debian_cache && settings.rocm.is_some_and(|rocm| rocm.major() < 7) {
            self.report.warnings.push(
                "Debian's ROCm 6 mixes up compressed bundles in its cache; run with AMD_COMGR_CACHE=0".into(),
            );
        }
        held_back
    }

    /// Applies the plan, and writes the results to the side.
    pub fn stage(&self) -> Result<(Staged, Totals)> {
        let containers = self.survey.containers.iter();
        let touched = containers.filter(|it| self.plan.touches(&it.location));
        let rebuilt = touched.filter(|it| !self.plan.leaves_out(&it.location));
        self.monitor.expect(rebuilt.map(|it| it.size).sum());
        self.input.stage(&self.plan, self.monitor)
    }

    /// Applies the plan, reads the results back, and puts them in place.
    pub fn finish(mut self) -> Result<Report> {
        let (staged, totals) = self.stage()?;
        if let Some((location, refusal)) =
            totals.outcome.refused.first().filter(|_| self.must_apply)
        {
            let problem = format!("the image cannot be replaced: {refusal}");
            return Err(Cause::Unsupported(problem).at(location));
        }
        self.report.warnings.extend(self.licence_warning(&totals));
        self.report.output = match self.input.destination {
            Destination::Path(output) => Some(output.clone()),
            Destination::InPlace => Some(self.input.path().to_owned()),
            Destination::DryRun => None,
        };
        let emptied = self.input.emptied_folders(&totals);
        let has_hard_links = self.survey.has_hard_links || self.input.file.is_directory();
        self.report
            .tally(self.survey, self.decisions, &self.plan, totals);
        self.report.add_warnings(self.settings);
        if self.settings.link_duplicates && !has_hard_links {
            let warning = "--link-duplicates has no effect, since this format has no hard links";
            self.report.warnings.push(warning.into());
        }
        // Windows will not replace a file that is mapped.
        drop((self.input.file, self.plan));
        staged.commit()?;
        // The result is whole by now, and an empty folder that stays does no harm.
        for folder in emptied {
            let _ = std::fs::remove_dir(folder);
        }
        drop(self.input.lock);
        Ok(self.report)
    }
}
