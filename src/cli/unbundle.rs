use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use obundle_core::job::unbundle::{self, Extracted};
use obundle_core::wording::{byte_size, counted};
use obundle_core::{Checks, Walk};

use crate::cli::outcome::Outcome;
use crate::cli::reading;
use crate::cli::report::{self, Out, Sheet, refuse_terminal};
use crate::cli::status::Status;
use crate::process::message;
use crate::process::printable::Printable;
use crate::process::progress::Meter;

/// Write each image to a file of its own, decompressed
#[derive(clap::Args)]
#[command(
    visible_alias = "extract",
    after_help = "\
Files are named FILE.CONTAINER.TARGET.EXTENSION, with anything unportable replaced.

Examples:
  obundle unbundle librocrand.so -t gfx908 -o images
  obundle unbundle app.hipfb -t gfx90a:xnack- -o - | llvm-objdump -d -"
)]
pub struct Args {
    /// The directory to write to, created if need be; - sends a single image to standard output
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Do not check the hashes of compressed bundles
    #[arg(long)]
    no_verify: bool,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    gpu: reading::GpuFilter,
    #[command(flatten)]
    report: report::Options,
}

pub fn run(args: &Args) -> Result<Status> {
    report::fields::check_against(&Extracted::default())?;
    let checks = if args.no_verify {
        Checks::Streams
    } else {
        Checks::Hashes
    };
    let mut options = args.gpu.to_core(&args.inputs.options, checks)?;
    options.skipped_directory = Some(args.output.clone());
    let walk = Walk::new(&args.inputs.paths, &options);
    if args.output == Path::new("-") {
        return to_stdout(&walk, args);
    }
    let (images, remarks) = unbundle::to_directory(&walk, &args.output, &Meter::start())?;
    let outcome = Outcome::reported(&remarks);
    if let Some(format) = args.report.format() {
        let mut sheet = Sheet::new(format)?;
        sheet.array("images", images)?;
        sheet.finish(&outcome)?;
        return Ok(outcome.status());
    }
    let mut out = Out::new();
    let bytes = byte_size(images.iter().map(|image| image.size).sum());
    let (count, directory) = (counted(images.len(), "image"), args.output.display());
    match images.len() {
        0 => writeln!(out, "No images were written.")?,
        _ => writeln!(out, "Wrote {count} ({bytes}) to {}", Printable(directory))?,
    }
    out.finish(&outcome)?;
    Ok(outcome.status())
}

fn to_stdout(walk: &Walk, args: &Args) -> Result<Status> {
    ensure!(
        args.report.format().is_none(),
        "-o - leaves no room for --json or --csv"
    );
    refuse_terminal(&args.output)?;
    let (count, remarks) = unbundle::single(walk, &args.output, &Meter::start())?;
    let outcome = Outcome::reported(&remarks);
    for (file, note) in &outcome.notes {
        message::note(format_args!("{file}: {note}"));
    }
    ensure!(
        count < 2,
        "{count} images are selected, and -o - takes one; narrow it with -t, or give a directory"
    );
    Ok(outcome.status().with_finding(count == 0))
}
