use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use obundle_core::io::os::is_same_file;
use obundle_core::{Bytes, Cause, Refusal, Replacement, Selector};

use super::{Shared, report};
use crate::cli::reading::Filter;
use crate::cli::status::Status;
use crate::process::message::quoted;
use crate::process::progress::Meter;

/// Exchange one image for the contents of a file
#[derive(clap::Args)]
#[command(after_help = "\
The options together must match exactly one image. It keeps its label and its compression.

Examples:
  obundle replace libkernels.so --image 3.1 --with patched.co -o new/libkernels.so
  obundle replace libkernels.a --member gemm.o -t sm_90 --kind cubin --with gemm.cubin --in-place")]
pub struct Args {
    /// A library, program, object, archive, bundle, fatbin, wheel or directory
    path: PathBuf,
    /// The container's and the image's number, as `list --long` shows them
    #[arg(long, value_name = "C.I", value_parser = parse_number)]
    image: Option<(usize, usize)>,
    /// The member of an archive or a wheel, or the file of a directory, that has the image; a glob will do
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
    /// The new code, or - for standard input
    #[arg(long, value_name = "FILE")]
    with: PathBuf,
    /// Accept kernels that take other arguments than the old ones, which host code still passes
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    shared: Shared,
}

fn parse_number(text: &str) -> Result<(usize, usize), &'static str> {
    let parse = |(container, image): (&str, &str)| container.parse().ok().zip(image.parse().ok());
    (text.trim().split_once('.').and_then(parse))
        .ok_or("it takes two numbers with a dot between them, such as 0.1")
}

pub fn run(args: &Args) -> Result<Status> {
    let (shared, mut selector) = (&args.shared, Selector::default());
    (selector.number, selector.member) = (args.image, args.member.clone());
    selector.selection = args.filter.selection();
    ensure!(
        !(shared.output.as_ref()).is_some_and(|output| is_same_file(output, &args.with)),
        "{}: the output is the new code, which -o never changes",
        quoted(&args.with)
    );
    let mut replacement = Replacement::default();
    replacement.allows_other_arguments = args.force;
    replacement.contents = Bytes::open(&args.with).with_context(|| quoted(&args.with))?;
    let (settings, destination) = (shared.settings()?, shared.destination()?);
    let done = obundle_core::replace(
        &args.path,
        &selector,
        &replacement,
        &destination,
        &settings,
        &Meter::start(),
    );
    let done = match done {
        Err(error) if matches!(error.cause(), Cause::Refused(Refusal::OtherArguments(_))) => {
            bail!("{error}; --force accepts that")
        }
        done => done?,
    };
    report::print(
        &done,
        &["Replaced 1 image.".to_owned()],
        std::slice::from_ref(&args.path),
        shared,
    )?;
    Ok(Status::Done)
}
