mod baseline;
mod change;
mod code;
mod compare;
mod input;
mod renames;
mod report;
mod snapshot;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use obundle_core::kernel::names::{Names, parse_pattern};
use obundle_core::wording::counted;
use obundle_core::{Cause, Checks, Error, Location};
use regex::bytes::Regex;

use crate::cli::figure_options::LaunchOptions;
use crate::cli::outcome::Outcome;
use crate::cli::reading;
use crate::cli::status::Status;
use crate::process::message;
use compare::Difference;
use input::Input;
use snapshot::{Snapshot, Snapshotter};

/// Show the targets and kernels that were added, removed or changed
#[derive(clap::Args)]
#[command(after_help = "\
Kernels are matched by target and name, and followed across a change of signature. The order of entries, compression, and hashes of source \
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
    /// Exit with status 1 on a lost target, more spills or scratch, or lower occupancy
    #[arg(long)]
    fail_on_regression: bool,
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
}

pub fn run(args: &Args) -> Result<Status> {
    let names = Names::default();
    let options = args.reading.to_core(Checks::Streams)?;
    let inputs = [
        Input::open(&args.old, &options)?,
        Input::open(&args.new, &options)?,
    ];
    let [(mut old, mut outcome), (mut new, new_outcome)] = read_sides(&inputs, args, &names)?;
    let is_unread =
        |side: &Snapshot, outcome: &Outcome| side.targets.is_empty() && !outcome.errors.is_empty();
    let lacks_a_side = is_unread(&old, &outcome) || is_unread(&new, &new_outcome);
    outcome.merge(new_outcome);
    // `--target` need match on only one side.
    outcome.report_misses(&options.selection);
    if lacks_a_side {
        if args.json {
            report::print_json(&Difference::default(), &outcome)?;
        }
        return Ok(outcome.status());
    }
    warn_of_gaps(&old, &new, args, &outcome);
    let has_baseline = inputs.iter().any(Input::is_json);
    let others = match !has_baseline && args.name.is_empty() {
        true => other_differences(&old, &new, &names),
        false => Vec::new(),
    };
    let located = |note: &String| (Location::of_path(&args.new), note.clone());
    outcome.notes.extend(others.iter().map(located));
    let (hiding_removed, hiding_added) =
        (new.may_hide_kernels_of(&old), old.may_hide_kernels_of(&new));
    let mut difference = Difference::between(&mut old, &mut new, &args.name, &args.allow);
    // A kernel that only one side lists is no regression, so the gate would pass without judging it.
    if args.fail_on_regression && outcome.errors.is_empty() && !difference.has_regression() {
        if !difference.removed.is_empty() {
            replace_notes_with_errors(&mut outcome, &hiding_removed);
        }
        if !difference.added.is_empty() {
            replace_notes_with_errors(&mut outcome, &hiding_added);
        }
    }
    let matches_nothing =
        !args.name.is_empty() && difference.is_empty() && difference.unchanged == 0;
    if matches_nothing {
        message::error("no kernel on either side matches --name");
    }
    if args.code && outcome.errors.is_empty() {
        code::add_diffs(&mut difference.changed, inputs.each_ref(), &names)?;
    } else if args.code {
        message::warning("instructions are compared only when both sides can be read in full");
    }
    match args.json {
        true => report::print_json(&difference, &outcome)?,
        false => report::print_text(&difference, args.long, &outcome)?,
    }
    let fails = matches_nothing
        || args.exit_code && !(others.is_empty() && difference.is_empty())
        || args.fail_on_regression && difference.has_regression();
    Ok(outcome.status().with_finding(fails))
}

/// Adds the errors, and drops the notes on the same files, which would say it again.
fn replace_notes_with_errors(outcome: &mut Outcome, errors: &[Error]) {
    let places: HashSet<_> = errors.iter().map(|it| it.location().to_string()).collect();
    outcome
        .notes
        .retain(|(place, _)| !places.contains(&place.to_string()));
    for error in errors {
        outcome.add_error(error);
    }
}

/// What differs outside the kernels, in words.
fn other_differences(old: &Snapshot, new: &Snapshot, names: &Names) -> Vec<String> {
    let opaque = (old.opaque != new.opaque).then(|| {
        "its images of bitcode, SPIR-V, LTO-IR or other data differ from the old ones".to_owned()
    });
    let has_changed =
        |(key, hashes): &(_, _)| old.functions.get(*key).is_some_and(|old| old != *hashes);
    let changed = Vec::from_iter(new.functions.iter().filter(has_changed));
    let functions = changed.first().map(|((target, name), _)| {
        format!(
            "other code in {}, beginning with {} for {}",
            counted(changed.len(), "device function"),
            names.intern(name).shown(),
            target.as_str()
        )
    });
    opaque.into_iter().chain(functions).collect()
}

/// Says what the comparison does not cover.
fn warn_of_gaps(old: &Snapshot, new: &Snapshot, args: &Args, outcome: &Outcome) {
    if !old.opaque.is_empty() || !new.opaque.is_empty() {
        message::warning(
            "images of bitcode, SPIR-V, LTO-IR or other data cannot be compared kernel by kernel",
        );
    }
    if let count @ 1.. = old.skipped_ptx + new.skipped_ptx {
        message::warning(format_args!(
            "{} of PTX cannot be compared with a baseline that was written without --ptx",
            counted(count, "image")
        ));
    }
    if args.fail_on_regression && (old.lacks_figures || new.lacks_figures) {
        message::warning(
            "the baseline has no spills, scratch or occupancy, so only a lost target can fail",
        );
    }
    if !outcome.errors.is_empty() {
        message::warning("what could not be read counts as absent in this comparison");
    }
    let disputed =
        (old.kernels.iter().chain(&new.kernels)).filter(|kernel| kernel.has_disputed_occupancy);
    if let count @ 1.. = disputed.count() {
        message::warning(format_args!(
            "the occupancy of {} is not compared, since the baseline's ignores kernel descriptors; write the baseline again",
            counted(count, "kernel")
        ));
    }
}

/// Baselines come first, because they decide what is read of a binary.
fn read_sides(
    inputs: &[Input<'_>; 2],
    args: &Args,
    names: &Names,
) -> Result<[(Snapshot, Outcome); 2]> {
    ensure!(
        !(args.code && inputs.iter().any(Input::is_json)),
        "--code needs two binaries: a baseline has no instructions"
    );
    let [old, new] =
        (inputs.each_ref()).map(|input| input.is_json().then(|| baseline::read(input, names)));
    let snapshot_of = |input, other: Option<&(Snapshot, Outcome)>| {
        let (launch, baseline) = (args.launch.launch(), other.map(|side| &side.0));
        Snapshotter {
            names,
            launch,
            baseline,
        }
        .take(input)
    };
    let is_baseline = old.is_some();
    let mut old = old.map_or_else(|| snapshot_of(&inputs[0], new.as_ref()), Ok)?;
    let mut new = new.map_or_else(|| snapshot_of(&inputs[1], is_baseline.then_some(&old)), Ok)?;
    // Everything would count as gained, and a gate would pass.
    if !is_baseline && !old.0.has_binary && old.1.errors.is_empty() {
        let problem = match args.old.is_dir() {
            true => "there is no binary in this directory",
            false => "neither a binary nor a baseline from `kernels --json`",
        };
        let error = (old.0.unreadable.drain(..).next()).unwrap_or_else(|| {
            Cause::Unsupported(problem.into()).at(&Location::of_path(&args.old))
        });
        old.1 = Outcome::default();
        old.1.add_error(&error);
    }
    // Such a side would pass a gate as one without kernels.
    for (side, outcome) in [&mut old, &mut new] {
        if let Some(error) = side.unreadable.first()
            && !side.has_containers
            && (args.exit_code || args.fail_on_regression)
        {
            outcome.notes.clear();
            outcome.add_error(error);
        }
    }
    Ok([old, new])
}
