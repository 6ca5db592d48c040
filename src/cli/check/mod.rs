mod files;
mod packages;
mod violations;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use gpu_code_object::{Gpu, Needs};
use obundle_core::Checks;
use obundle_core::job::check::{self, Answer, Budgets, Package, Report, Request, assumption};
use obundle_core::kernel::names::parse_pattern;
use obundle_core::wording::gpu_label;
use regex::bytes::Regex;

use crate::cli::figure_options::LaunchOptions;
use crate::cli::gpus::{Runtimes, parse_gpus};
use crate::cli::outcome::Outcome;
use crate::cli::reading;
use crate::cli::report::{Format, HEADING, Out, Sheet};
use crate::cli::status::Status;
use crate::process::environment::parse_size;
use crate::process::message;

/// Say whether files will run on a GPU, and hold their kernels to budgets
#[derive(clap::Args)]
#[command(after_help = "\
Verdicts: native (all machine code), jit (some is compiled at load time), partial (some kernels \
have nothing), no, unknown, host-only. partial, no and unknown exit 1, as does a broken budget. \
A package can also be selective (it chooses its code by GPU) or other-vendor.

Examples:
  obundle check --gpu native --by package .venv
  obundle check --gpu 'RTX 2080' --gpu sm_90 --driver 535 torch.whl
  obundle check --gpu gfx90a,gfx942 --no-spills --max-scratch 0 libkernels.so")]
pub struct Args {
    /// gfx908, gfx908:sramecc+:xnack-, sm_75, 7.5, a product such as MI100, or native; repeatable.
    /// Budgets then apply to the images that these GPUs load
    #[arg(short, long = "gpu", value_name = "GPU")]
    gpus: Vec<String>,
    #[command(flatten)]
    runtimes: Runtimes,
    /// Answer for each file, or for each Python distribution, wheel or PATH
    #[arg(long, value_enum, ignore_case = true, default_value_t = By::File)]
    by: By,
    /// Judge only the kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Option<Regex>,
    /// Accept the verdict "partial"
    #[arg(long)]
    allow_partial: bool,
    /// Accept the verdict "unknown", and budgets on figures that a file does not record
    #[arg(long)]
    allow_unknown: bool,
    /// With --by package, refuse the verdicts "selective" and "other-vendor"
    #[arg(long)]
    strict: bool,
    /// Show every file, package, missing kernel and violation
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    budgets: BudgetOptions,
    #[command(flatten)]
    launch: LaunchOptions,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    report: crate::cli::report::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum By {
    File,
    Package,
}

#[derive(clap::Args)]
struct BudgetOptions {
    /// Fail if a kernel spills registers
    #[arg(long, help_heading = "Budgets")]
    no_spills: bool,
    /// Fail if a kernel uses more than N vector registers per thread
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_registers: Option<u64>,
    /// Fail if a kernel uses more than N bytes of scratch or stack per thread
    #[arg(long, value_name = "N", value_parser = parse_size, help_heading = "Budgets")]
    max_scratch: Option<u64>,
    /// Fail if a kernel uses more than N bytes of static shared memory
    #[arg(long, value_name = "N", value_parser = parse_size, help_heading = "Budgets")]
    max_shared: Option<u64>,
    /// Fail if a kernel reaches fewer than N waves per SIMD, or warps per SM
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    min_occupancy: Option<u64>,
}

impl Args {
    fn request(&self) -> Result<Request> {
        let gpus = parse_gpus(&self.gpus)?;
        let budgets = &self.budgets;
        Ok(Request {
            gpus: gpus
                .into_iter()
                .map(|gpu| self.runtimes.apply(gpu))
                .collect(),
            budgets: Budgets {
                no_spills: budgets.no_spills,
                max_registers: budgets.max_registers,
                max_scratch: budgets.max_scratch,
                max_shared: budgets.max_shared,
                min_occupancy: budgets.min_occupancy,
            },
            launch: self.launch.launch(),
            name: self.name.clone(),
            by_package: self.by == By::Package,
            allow_partial: self.allow_partial,
            allow_unknown: self.allow_unknown,
            strict: self.strict,
        })
    }
}

pub fn run(args: &Args) -> Result<Status> {
    let request = args.request()?;
    let (has_gpus, has_budgets) = (!request.gpus.is_empty(), request.budgets.are_set());
    ensure!(
        has_gpus || has_budgets,
        "nothing to check: give --gpu, or a budget such as --no-spills"
    );
    ensure!(has_gpus || !request.by_package, "--by package needs --gpu");
    ensure!(
        !(args.report.csv && has_budgets && has_gpus),
        "--csv holds one table, and --gpu with budgets gives two; use --json"
    );

    let reading = args.inputs.reading(Checks::Streams)?;
    let (report, outcome) = reading.observed(|walk, observe| {
        check::check(walk, &request, |event| {
            observe(event);
            Ok(())
        })
    })?;
    match args.report.format() {
        Some(format) => print_sheet(&report, &request, format, &outcome)?,
        None => print_text(&report, &request, args.long, &outcome)?,
    }
    report.nothing_judged.iter().for_each(message::error);
    Ok(outcome.status().with_finding(!report.passes))
}

fn print_sheet(
    report: &Report,
    request: &Request,
    format: Format,
    outcome: &Outcome,
) -> io::Result<()> {
    let (is_json, has_gpus) = (format == Format::Json, !request.gpus.is_empty());
    let mut sheet = Sheet::new(format)?;
    if request.by_package {
        sheet.begin("packages", &Package::blank())?;
        report.packages.iter().try_for_each(|row| sheet.row(row))?;
    }
    if is_json || has_gpus && !request.by_package {
        sheet.begin("results", &Answer::blank())?;
        report.results.iter().try_for_each(|row| sheet.row(row))?;
    }
    if is_json || !has_gpus {
        sheet.begin("violations", &check::Violation::default())?;
        report
            .violations
            .iter()
            .try_for_each(|row| sheet.row(row))?;
    }
    sheet.field(
        "passes",
        &(report.passes && outcome.status() == Status::Done),
    )?;
    sheet.finish(outcome)
}

fn print_text(report: &Report, request: &Request, long: bool, outcome: &Outcome) -> io::Result<()> {
    let mut out = Out::new().wide(long);
    let mut separator = "";
    for gpu in &request.gpus {
        write!(out, "{}", std::mem::replace(&mut separator, "\n"))?;
        print_heading(&mut out, gpu)?;
        match request.by_package {
            true => packages::print(&mut out, gpu, &report.packages, long)?,
            false => files::print(&mut out, gpu, &report.results, long)?,
        }
    }
    if request.budgets.are_set() {
        write!(out, "{separator}")?;
        violations::print(&mut out, report, long, outcome)?;
    }
    // With a GPU, the answers have already said which files have no device code.
    if request.gpus.is_empty() {
        out.finish(outcome)
    } else {
        out.flush()
    }
}

fn print_heading(out: &mut Out, gpu: &Gpu) -> io::Result<()> {
    write!(out, "{}", out.screen.paint(HEADING, gpu_label(gpu)))?;
    let rocm = gpu.rocm().map(|rocm| format!(" with ROCm {rocm}"));
    let driver = gpu.driver().map(|driver| format!(" with driver {driver}"));
    let assumed = assumption(gpu).map(|features| format!(", assuming {features}"));
    writeln!(
        out,
        "{}",
        String::from_iter([rocm, driver, assumed].into_iter().flatten())
    )
}

/// `; needs driver 550`, unless `gpu` has a runtime of its own that the code was judged for.
fn needs_clause(needs: Needs, gpu: &Gpu) -> String {
    let rocm =
        (needs.rocm.filter(|_| gpu.rocm().is_none())).map(|rocm| format!("; needs ROCm {rocm}"));
    let driver = (needs.driver.filter(|_| gpu.driver().is_none()))
        .map(|driver| format!("; needs driver {driver}"));
    rocm.into_iter().chain(driver).collect()
}
