use anyhow::Result;
use obundle_core::job::rewrite::prune_each;
use obundle_core::wording::{counted, gpu_label, grouped};
use obundle_core::{Cause, Keep, Report};

use super::{Shared, Shrinking, report};
use crate::cli::gpus::{assumption, parse_keep};
use crate::cli::status::Status;
use crate::process::message;
use crate::process::progress::Meter;

/// Make a library or a wheel smaller, with only the device code that the named GPUs would load
#[derive(clap::Args)]
#[command(after_help = "\
In a wheel or a directory, the files that are only for other GPUs are left out too.

Examples:
  obundle prune librocsparse.so --keep gfx908 -o librocsparse-gfx908.so
  obundle prune pkg.whl --keep '8.0 8.6 9.0+PTX' --compress -o small/pkg.whl
  obundle prune venv --keep H100 --compress --drop debug,symbols --remove '*.a' --in-place
  obundle prune libkernels.a --keep 'RTX 3090,H100' --dry-run")]
pub struct Args {
    /// The GPUs to keep code for, named as for `check --gpu`; compute_90 or 9.0+PTX keeps that PTX too, and a glob the targets that it matches; repeatable
    #[arg(
        short,
        long,
        visible_alias = "gpu",
        value_name = "GPU",
        required = true
    )]
    keep: Vec<String>,
    /// Also shrink what stays
    #[arg(long)]
    compress: bool,
    /// Exit with status 1 if code had to stay that was to be dropped, a file could not be read, or a library has nothing for a kept GPU
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    shrinking: Shrinking,
}

pub fn run(args: &Args) -> Result<Status> {
    let (shared, keep) = (&args.shared, parse_keep(&args.keep)?);
    let (settings, destination) = (
        args.shrinking.apply(shared.settings()?),
        shared.destination()?,
    );
    if args.shrinking.level.is_some() && !args.compress {
        message::warning("--level has no effect without --compress");
    }
    let done = prune_each(
        &args.shrinking.paths,
        &keep,
        args.compress,
        &destination,
        &settings,
        &Meter::start(),
    );
    let done = match done {
        Err(error) if matches!(error.cause(), Cause::NoCode { .. }) => {
            message::error(error);
            return Ok(Status::Finding);
        }
        done => done?,
    };
    report::print(&done, &summary(&done, &keep), &args.shrinking.paths, shared)?;
    Ok(Status::Done.with_finding(
        args.strict && (done.undropped > 0 || done.unread > 0 || !done.unserved.is_empty()),
    ))
}

fn summary(done: &Report, keep: &Keep) -> Vec<String> {
    let assumed = |gpu| {
        Some(format!(
            "Keeping for {}, assuming {}.",
            gpu_label(gpu),
            assumption(gpu)?
        ))
    };
    let mut lines: Vec<String> = keep.gpus.iter().filter_map(assumed).collect();
    let targets = if done.kept > 0 {
        format!(" ({})", done.kept_targets)
    } else {
        String::new()
    };
    lines.push(format!(
        "Kept {}{targets}, dropped {}.",
        counted(done.kept, "image"),
        grouped(done.dropped)
    ));
    if done.kept_for_check > 0 {
        let images = counted(done.kept_for_check, "small image");
        lines.push(format!("That includes {images} for other GPUs, so that `check` still shows that kernels are missing."));
    }
    if !done.ptx_dropped.is_empty() {
        let names = Vec::from_iter(done.ptx_dropped.iter().map(ToString::to_string)).join(",");
        lines.push(format!(
            "PTX is gone: GPUs that compiled it when loading no longer can. --keep {names} keeps it."
        ));
    }
    lines
}
