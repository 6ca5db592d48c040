mod compare;
mod report;
mod snapshot;

use std::path::PathBuf;

use anyhow::Result;
use obundle_core::Checks;
use obundle_core::internal::names::Names;
use obundle_core::internal::wording::counted;

use crate::figure_options::LaunchOptions;
use crate::message;
use crate::outcome::Outcome;
use crate::reading::{self, Reading};
use crate::status::Status;
use compare::Difference;
use snapshot::Snapshot;

/// Show the targets and kernels that were added, removed or changed
#[derive(clap::Args)]
#[command(after_help = "\
Kernels are matched by target and name. The order of entries, compression, and hashes of source \
paths in names are not changes.

Examples:
  obundle diff old/libkernels.so new/libkernels.so
  obundle diff --fail-on-regression -t gfx90a release.whl candidate.whl")]
pub struct Args {
    /// A file or a directory
    old: PathBuf,
    /// The file or directory to compare with it
    new: PathBuf,
    /// Exit with status 1 on any difference
    #[arg(long)]
    exit_code: bool,
    /// Exit with status 1 on a lost target, more spills or scratch, or lower occupancy
    #[arg(long)]
    fail_on_regression: bool,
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
}

pub fn run(args: &Args) -> Result<Status> {
    let names = Names::default();
    let options = args.reading.to_core(Checks::Streams)?;
    // `--target` need match on only one side.
    let take = |path: &PathBuf, reports_misses| {
        let mut reading = Reading::new(std::slice::from_ref(path), &options);
        reading.reports_misses = reports_misses;
        Snapshot::take(&reading, args, &names)
    };
    let (mut old, mut outcome) = take(&args.old, false)?;
    let (mut new, new_outcome) = take(&args.new, true)?;
    let is_unread =
        |side: &Snapshot, outcome: &Outcome| side.targets.is_empty() && !outcome.errors.is_empty();
    let lacks_a_side = is_unread(&old, &outcome) || is_unread(&new, &new_outcome);
    outcome.merge(new_outcome);
    if lacks_a_side {
        if args.json {
            report::print_json(&Difference::default(), &outcome)?;
        }
        return Ok(outcome.status());
    }
    if old.opaque + new.opaque > 0 {
        let images = counted(old.opaque + new.opaque, "image");
        message::warning(format_args!(
            "{images} of bitcode, SPIR-V, LTO-IR or other data can be compared only by target"
        ));
    }
    if !outcome.errors.is_empty() {
        message::warning("what could not be read counts as absent in this comparison");
    }
    let difference = Difference::between(&mut old, &mut new);
    match args.json {
        true => report::print_json(&difference, &outcome)?,
        false => report::print_text(&difference, args.long, &outcome)?,
    }
    let fails = args.exit_code && !difference.is_empty()
        || args.fail_on_regression && difference.has_regression();
    Ok(outcome.status().with_finding(fails))
}
