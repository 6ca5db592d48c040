mod report;

use std::path::PathBuf;

use anyhow::Result;
use obundle_core::Checks;
use obundle_core::job::diff::{Growth, Request, diff};
use obundle_core::kernel::names::parse_pattern;
use regex::bytes::Regex;

use crate::cli::figure_options::LaunchOptions;
use crate::cli::outcome::Outcome;
use crate::cli::reading;
use crate::cli::status::Status;
use crate::process::message;
use crate::process::progress::Meter;
use crate::toolchain::disassembly::Installed;

/// Show the targets and kernels that were added, removed or changed
#[derive(clap::Args)]
#[command(after_help = "\
Kernels are matched by target and name, or with --gpu by name alone, and followed across a change of signature. The order of entries, compression, and hashes of source \
paths in names are not changes.

Examples:
  obundle diff old/libkernels.so new/libkernels.so
  obundle diff --fail-on-regression -t gfx90a release.whl candidate.whl
  obundle diff --fail-on-regression --allow '^gemm' baseline.json libkernels.so
  obundle diff --code --name softmax old.so new.so")]
pub struct Args {
    /// A file, a directory, or a baseline that `kernels --json` wrote
    old: PathBuf,
    /// The file or directory to compare with it
    new: PathBuf,
    /// Exit with status 1 on any difference
    #[arg(long)]
    exit_code: bool,
    /// Exit with status 1 on a target that any file lost, more spills or scratch, lower occupancy, or an added kernel that spills
    #[arg(long)]
    fail_on_regression: bool,
    /// Exit with status 1 if the files grow by more, as in 5% or 10M
    #[arg(long, value_name = "N%|SIZE")]
    max_growth: Option<Growth>,
    /// Judge only the kernels whose old or new name matches; repeatable
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Vec<Regex>,
    /// Accept regressions in the kernels whose old or new name matches; repeatable
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    allow: Vec<Regex>,
    /// Show how each kernel's instructions changed; needs the tools that `disasm` does
    #[arg(long)]
    code: bool,
    /// Show every kernel
    #[arg(short, long)]
    long: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: LaunchOptions,
    #[command(flatten)]
    reading: reading::Options,
    #[command(flatten)]
    gpu: reading::GpuFilter,
}

pub fn run(args: &Args) -> Result<Status> {
    let options = args.gpu.to_core(&args.reading, Checks::Streams)?;
    let tools = Installed::new();
    let request = Request {
        names: args.name.clone(),
        allowed: args.allow.clone(),
        launch: args.launch.launch(),
        fail_on_difference: args.exit_code,
        fail_on_regression: args.fail_on_regression,
        max_growth: args.max_growth,
        disassemblers: args.code.then_some(&tools),
    };
    let report = diff(&args.old, &args.new, &options, &request, &Meter::start())?;
    let outcome = Outcome::reported(&report.remarks);
    let is_compared = report.length != Default::default() || outcome.errors.is_empty();
    if args.json {
        report::print_json(&report, &outcome)?;
    } else if is_compared {
        report::print_text(&report, args.long, &outcome)?;
    }
    if is_compared
        && args
            .max_growth
            .is_some_and(|max| !max.allows(report.length))
    {
        message::error("the files have grown by more than --max-growth");
    }
    Ok(outcome.status().with_finding(!report.passes))
}
