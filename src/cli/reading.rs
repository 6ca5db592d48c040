//! The options of the reading commands, and the walk that they stand for.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use obundle_core::job::narrowed;
use obundle_core::{Checks, Event, Inspect, Kind, Selection, Walk};

use crate::cli::gpus::{Runtimes, parse_gpus};
use crate::cli::outcome::Outcome;
use crate::process::environment;
use crate::process::progress::Progress;

const KINDS: [Kind; 8] = [
    Kind::Amdgpu,
    Kind::Cubin,
    Kind::Ptx,
    Kind::Bitcode,
    Kind::Spirv,
    Kind::LtoIr,
    Kind::Host,
    Kind::Other,
];

/// What most reading commands read.
#[derive(clap::Args)]
#[group(skip)]
pub struct Inputs {
    /// Files, directories, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

impl Inputs {
    pub fn reading(&self, checks: Checks) -> Result<Reading> {
        Ok(Reading::new(&self.paths, &self.options.to_core(checks)?))
    }
}

/// The options that every reading command has.
#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub filter: Filter,
    /// Leave out the files, members and directories that match, such as '*.a' or tests; repeatable
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    #[command(flatten)]
    jobs: Jobs,
}

impl Options {
    pub fn to_core(&self, checks: Checks) -> Result<obundle_core::Options> {
        let mut options = self.jobs.to_core()?;
        options.checks = options.checks.max(checks);
        options.selection = Arc::new(self.filter.selection());
        options.exclude = self.exclude.clone();
        Ok(options)
    }
}

/// `--gpu`, for the commands that show images and do not judge them.
#[derive(clap::Args)]
#[group(skip)]
pub struct GpuFilter {
    /// Only the images that this GPU loads: gfx908, sm_86, a product name, or native
    #[arg(long = "gpu", value_name = "GPU")]
    pub gpus: Vec<String>,
    #[command(flatten)]
    pub runtimes: Runtimes,
}

impl GpuFilter {
    /// `options`, narrowed to the GPUs.
    pub fn to_core(&self, options: &Options, checks: Checks) -> Result<obundle_core::Options> {
        let gpus = parse_gpus(&self.gpus)?;
        ensure!(
            gpus.is_empty() == self.gpus.is_empty(),
            "--gpu names no GPU"
        );
        let has_runtime = self.runtimes.rocm.is_some() || self.runtimes.driver.is_some();
        ensure!(
            !has_runtime || !gpus.is_empty(),
            "--rocm and --driver need --gpu"
        );
        let gpus = gpus
            .into_iter()
            .map(|gpu| self.runtimes.apply(gpu))
            .collect();
        let mut narrowed = options.to_core(checks)?;
        narrowed.selection = Arc::new(options.filter.selection().with_gpus(gpus));
        Ok(narrowed)
    }

    pub fn is_set(&self) -> bool {
        !self.gpus.is_empty()
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Filter {
    /// Only images for these targets: gfx908, gfx908:xnack-, sm_90a, an entry ID, a glob such as 'gfx11*', or a GPU's name for its processor
    #[arg(short, long = "target", value_name = "TARGET")]
    targets: Vec<String>,
    /// Only images of these kinds
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = kind_parser())]
    kinds: Vec<Kind>,
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    let by_name = |name: String| {
        KINDS
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(&name))
    };
    PossibleValuesParser::new(KINDS.map(Kind::name))
        .map(move |name| by_name(name).unwrap_or_default())
}

impl Filter {
    pub fn selection(&self) -> Selection {
        Selection::of_targets(&self.targets).with_kinds(&self.kinds)
    }

    pub fn names_kind(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    pub fn has_kinds(&self) -> bool {
        !self.kinds.is_empty()
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Jobs {
    /// Use at most N threads [default: one per core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
}

impl Jobs {
    /// With the settings of the environment too.
    pub fn to_core(&self) -> Result<obundle_core::Options> {
        let mut options = environment::options()?;
        options.jobs = self.jobs.and_then(NonZeroUsize::new);
        Ok(options)
    }
}

/// A walk whose errors are printed and counted, and whose progress is shown.
pub struct Reading {
    walk: Walk,
}

impl Reading {
    pub fn new(paths: &[PathBuf], options: &obundle_core::Options) -> Reading {
        Reading {
            walk: Walk::new(paths, options),
        }
    }

    pub fn headers_only(mut self) -> Reading {
        self.walk = self.walk.headers_only();
        self
    }

    /// `deliver` sees the errors too. Its own error ends the walk.
    pub fn run<T: Send>(
        &self,
        inspect: impl Inspect<T>,
        mut deliver: impl FnMut(Event<T>) -> Result<()>,
    ) -> Result<Outcome> {
        let ((), outcome) = self.observed(|walk, observe| {
            walk.run(narrowed(inspect), |event| {
                observe(&event);
                deliver(event)
            })
        })?;
        Ok(outcome)
    }

    /// Lets `work` run the walk. It must pass the events to its second argument.
    pub fn observed<T, R>(
        &self,
        work: impl FnOnce(&Walk, &mut dyn FnMut(&Event<T>)) -> Result<R>,
    ) -> Result<(R, Outcome)> {
        let options = self.walk.options();
        let (mut outcome, mut progress) = (Outcome::default(), Progress::start());
        let result = work(&self.walk, &mut |event| match event {
            // Damage is then the command's result to report.
            Event::Error(error)
                if options.checks == Checks::Everything && error.cause().damage().is_some() => {}
            Event::Error(error) => outcome.add_error(error),
            Event::FileEnd(end) => outcome.end_file(end),
            Event::Progress(bytes, location) => progress.advance(*bytes, location),
            _ => {}
        })?;
        outcome.report_misses(&options.selection);
        Ok((result, outcome))
    }

    /// Like [`run`](Self::run), for a command that wants only its own items.
    pub fn items<T: Send>(
        &self,
        inspect: impl Inspect<T>,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<Outcome> {
        self.run(inspect, |event| match event {
            Event::Item(item) => take(item),
            _ => Ok(()),
        })
    }
}
