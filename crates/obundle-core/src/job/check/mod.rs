//! Whether files and packages will run on some GPUs, and whether their kernels keep to budgets.

mod answer;
mod budget;
mod package;
mod verdict;

use gpu_code_object::{DriverVersion, Gpu, Launch, RocmVersion, Vendor};
use regex::bytes::Regex;
use serde::Serialize;

use crate::error::Location;
use crate::format::file::Absence;
use crate::job::coverage::{AssessedFile, Assessment, Assessor, Candidates, Files};
pub use crate::job::coverage::{Judgement, Role, Verdict};
use crate::job::owners::{Index, Owners};
use crate::kernel::names::Names;
use crate::package::editable;
use crate::tree::Container;
use crate::tree::walk::{Event, Reader, Walk};
pub use answer::{Answer, assumption};
pub use budget::{Budget, Budgets, Violation};
use budget::{Gauge, Measured};
pub use package::{Package, has_code_for_vendor};
pub use verdict::PackageVerdict;

/// What to check, and what to accept.
#[derive(Clone, Default)]
pub struct Request {
    /// Each with the ROCm or driver that it runs under.
    pub gpus: Vec<Gpu>,
    /// The limits that kernels are held to.
    pub budgets: Budgets,
    /// The launch that occupancy is worked out for.
    pub launch: Launch,
    /// Judge only the kernels that this matches.
    pub name: Option<Regex>,
    /// Whether packages decide if the check passes, and not files.
    pub by_package: bool,
    /// Whether to accept the verdict `partial`.
    pub allow_partial: bool,
    /// Whether to accept the verdict `unknown`, and figures that a file does not record.
    pub allow_unknown: bool,
    /// Whether to refuse the packages that are selective or for the other vendor.
    pub strict: bool,
}

/// `gpu` under its own vendor's runtime. Without a version, that is the newest.
pub fn under(gpu: Gpu, rocm: Option<RocmVersion>, driver: Option<DriverVersion>) -> Gpu {
    let driver = driver.or(gpu.driver());
    match gpu.vendor() {
        Vendor::Nvidia => gpu.with_driver(driver),
        _ => gpu.with_rocm(rocm),
    }
}

/// What [`check`] found.
#[derive(Default, Serialize)]
pub struct Report {
    /// For each file and GPU, in input order.
    pub results: Vec<Answer>,
    /// For each GPU and package, the worst first. Empty unless [`Request::by_package`].
    pub packages: Vec<Package>,
    /// The kernels that break a budget.
    pub violations: Vec<Violation>,
    /// The kernels that were held to the budgets.
    pub budgeted: u64,
    /// Why nothing was judged, if the request has left nothing.
    pub nothing_judged: Option<String>,
    /// Whether the request accepts all of this. What could not be read at all is not part of it.
    pub passes: bool,
}

/// Reads all of `walk`. `observe` sees its errors, file ends and progress, and can end it.
pub fn check<E>(
    walk: &Walk,
    request: &Request,
    mut observe: impl FnMut(&Event<()>) -> Result<(), E>,
) -> Result<Report, E> {
    // The GPUs that were asked for come first, and then each one's other settings.
    let alternatives = request.gpus.iter().flat_map(Gpu::alternatives);
    let gpus = Vec::from_iter(request.gpus.iter().cloned().chain(alternatives));
    let names = Names::default();
    let assessor = Assessor {
        gpus: &gpus,
        names: &names,
        reads_all: true,
        may_skim: !request.budgets.are_set(),
    };
    let gauge = Gauge {
        request,
        names: &names,
    };
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let mut measured = Measured::default();
        let candidates = if assessor.may_skim {
            Candidates::skimmed(container)
        } else {
            Candidates::of(container)
        };
        let assessment = assessor.assess(container, &candidates, reader, |image, kernels| {
            let loads = |gpu: &&Gpu| candidates.image_for(gpu) == Some(image.index);
            let gpus: Vec<_> = request.gpus.iter().filter(loads).collect();
            gauge.measure(
                &mut measured,
                container.location_of(image),
                image,
                kernels,
                &gpus,
            )
        });
        if let Some(mut assessment) = assessment {
            let is_wanted = request.keep_named(&mut assessment);
            emit((assessment, (measured, is_wanted)));
        }
    };

    let (mut tally, mut files) = (Tally::default(), Files::default());
    let mut owners = Owners::default();
    let mut take = |event, owners: &mut Owners, tally: &mut Tally| match event {
        Event::Item((assessment, kept)) => {
            files.add(assessment, kept);
            Ok(())
        }
        Event::Error(error) => {
            files.add_error(&error);
            observe(&Event::Error(error))
        }
        Event::FileEnd(end) => {
            observe(&Event::FileEnd(end.clone()))?;
            let may_hide_code = owners.add(&end);
            tally.has_read |= !matches!(end.absence, Some(Absence::Excluded));
            if let Some(file) = files.end(end) {
                tally.add(request, file, may_hide_code);
            }
            Ok(())
        }
        Event::Progress(bytes, location) => observe(&Event::Progress(bytes, location)),
    };
    (walk.with_every_name()).run(inspect, |event| take(event, &mut owners, &mut tally))?;

    let index = owners.index();
    let (sources, gone): (Vec<_>, Vec<_>) = index.sources.iter().partition(|it| it.is_dir());
    let mut options = walk.options().clone();
    let lost = (index.lost.iter()).filter(|it| !options.excludes_file(it, it.ancestors().last()));
    let lost = lost.map(|path| (path, "its package lists it, but it is not there"));
    let gone = gone
        .into_iter()
        .map(|path| (path, "a package is imported from it, but it is not there"));
    for (path, reason) in lost.chain(gone) {
        let unknown = |gpu| Answer::unknown(Location::of_path(path), gpu, reason);
        tally
            .report
            .results
            .extend(request.gpus.iter().map(unknown));
    }
    options.exclude.extend(editable::FOREIGN.map(String::from));
    let mut in_sources = Owners::default();
    Walk::new(&sources, &options).run(inspect, |event| take(event, &mut in_sources, &mut tally))?;
    owners.gpu_files.append(&mut in_sources.gpu_files);
    Ok(tally.finish(request, &owners, &index))
}

#[derive(Default)]
struct Tally {
    report: Report,
    has_read: bool,
    has_kernels: bool,
}

impl Tally {
    /// `may_hide_code` says that some of what is under `file` was of a format that is not read.
    fn add(
        &mut self,
        request: &Request,
        file: AssessedFile<(Measured, bool)>,
        may_hide_code: bool,
    ) {
        let had_containers = !file.containers.is_empty();
        let wanted = file
            .containers
            .into_iter()
            .filter(|(_, (_, is_wanted))| *is_wanted);
        let mut file = AssessedFile {
            containers: Vec::from_iter(
                wanted.map(|(container, (measured, _))| (container, measured)),
            ),
            end: file.end,
            is_damaged: file.is_damaged,
        };
        let is_left_out = matches!(file.end.absence, Some(Absence::Excluded))
            || had_containers && file.containers.is_empty() && !file.is_damaged;
        if is_left_out {
            return;
        }
        self.has_kernels |= (file.containers.iter()).any(|(container, _)| has_kernels(container));
        let report = &mut self.report;
        for mut answer in Answer::for_each_gpu(&file, &request.gpus) {
            if may_hide_code && answer.judgement.verdict == Verdict::HostOnly {
                answer.judgement.verdict = Verdict::Unknown;
            }
            report.results.push(answer);
        }
        report.budgeted +=
            (request.budgets).collect(&mut file, request.gpus.len(), &mut report.violations);
    }

    fn finish(self, request: &Request, owners: &Owners, index: &Index) -> Report {
        let mut report = self.report;
        if request.by_package {
            report.packages = package::judge_all(owners, index, &report.results, request);
        }
        report.nothing_judged = match &request.name {
            _ if !self.has_read => Some("every file is excluded".into()),
            Some(name) if !self.has_kernels => Some(format!("no kernel's name matches '{name}'")),
            _ => None,
        };
        let will_run = match request.by_package {
            true => request.accepts_packages(&report.packages),
            false => {
                (report.results.iter()).all(|answer| request.accepts(answer.judgement.verdict))
            }
        };
        let is_excused = |violation: &Violation| violation.value.is_none() && request.allow_unknown;
        report.passes =
            will_run && report.nothing_judged.is_none() && report.violations.iter().all(is_excused);
        report
    }
}

fn has_kernels(container: &Assessment) -> bool {
    let mut kernels = container
        .images
        .iter()
        .filter_map(|image| image.kernels.as_ref());
    kernels.any(|kernels| !kernels.is_empty())
}

impl Request {
    /// Drops the kernels that are not to be judged. Returns whether any may be left.
    fn keep_named(&self, container: &mut Assessment) -> bool {
        let Some(pattern) = &self.name else {
            return true;
        };
        container.host_names.clear();
        let mut is_readable = false;
        for kernels in (container.images.iter_mut()).filter_map(|image| image.kernels.as_mut()) {
            kernels.retain(|name| name.matches(pattern));
            is_readable = true;
        }
        !is_readable || has_kernels(container)
    }

    fn accepts(&self, verdict: Verdict) -> bool {
        match verdict {
            Verdict::HostOnly | Verdict::Native | Verdict::Jit => true,
            Verdict::Unknown => self.allow_unknown,
            Verdict::Partial => self.allow_partial,
            Verdict::No => false,
        }
    }

    fn accepts_packages(&self, packages: &[Package]) -> bool {
        packages.iter().all(|package| match package.verdict {
            PackageVerdict::Plain(verdict) => self.accepts(verdict),
            PackageVerdict::Selective => !self.strict,
            PackageVerdict::OtherVendor => {
                !self.strict && has_code_for_vendor(packages, &package.gpu)
            }
        })
    }
}
