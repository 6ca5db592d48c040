use anyhow::Result;

use super::{Compressing, Shared, report};
use crate::cli::status::Status;
use crate::process::progress::Meter;

/// Make a library or a wheel smaller, with all of its device code
#[derive(clap::Args)]
#[command(after_help = "\
Bundles and fatbin entries are compressed again, and the file is shortened. By default the result \
loads within the file's own major release of ROCm or CUDA, and the report says what it needs.

Examples:
  obundle shrink libkernels.so -o small/libkernels.so
  obundle shrink --level 19 --in-place dist/pkg-1.0-cp312-abi3-linux_x86_64.whl
  obundle shrink --rocm 6.2 --dry-run librocsparse.so")]
pub struct Args {
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    compressing: Compressing,
}

pub fn run(args: &Args) -> Result<Status> {
    let shared = &args.shared;
    let settings = args.compressing.apply(shared.settings()?);
    let done = obundle_core::shrink(
        &shared.path,
        &shared.destination()?,
        &settings,
        &Meter::start(),
    )?;
    report::print(&done, &[], shared)?;
    Ok(Status::Done)
}
