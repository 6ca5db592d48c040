use anyhow::Result;
use obundle_core::job::rewrite::each;

use super::{Shared, Shrinking, report};
use crate::cli::status::Status;
use crate::process::progress::Meter;

/// Make a library or a wheel smaller, with all of its device code
#[derive(clap::Args)]
#[command(after_help = "\
Bundles and fatbin entries are compressed again, and the file is shortened. By default the result \
loads wherever the input did, and the report says what it needs.

Examples:
  obundle shrink libkernels.so -o small/libkernels.so
  obundle shrink --level 19 --in-place dist/pkg-1.0-cp312-abi3-linux_x86_64.whl
  obundle shrink --rocm 6.2 --dry-run librocsparse.so")]
pub struct Args {
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    shrinking: Shrinking,
}

pub fn run(args: &Args) -> Result<Status> {
    let shared = &args.shared;
    let settings = args.shrinking.apply(shared.settings()?);
    let paths = &args.shrinking.paths;
    let done = each(paths, &shared.destination()?, |path, destination| {
        obundle_core::shrink(path, destination, &settings, &Meter::start())
    })?;
    report::print(&done, &[], paths, shared)?;
    Ok(Status::Done)
}
