mod file_names;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::wording::{byte_size, counted};
use obundle_core::{Cause, Checks, Container, ImageInfo, Kind, Layout, Location, Reader};
use serde::Serialize;

use self::file_names::FileNames;
use crate::cli::reading::{self, Reading};
use crate::cli::report::refuse_terminal;
use crate::cli::report::{self, Out, Sheet};
use crate::cli::status::Status;
use crate::process::message::{self, quoted};
use crate::process::printable::Printable;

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
    report: report::Options,
}

#[derive(Default, Serialize)]
struct Extracted {
    #[serde(flatten)]
    location: Location,
    target: Option<Arc<str>>,
    kind: Kind,
    size: u64,
    /// The name in the output directory.
    file: String,
}

pub fn run(args: &Args) -> Result<Status> {
    report::fields::check_against(&Extracted::default())?;
    let checks = if args.no_verify {
        Checks::Streams
    } else {
        Checks::Hashes
    };
    let mut options = args.inputs.options.to_core(checks)?;
    options.skipped_directory = Some(args.output.clone());
    let reading = Reading::new(&args.inputs.paths, &options);
    match args.output == Path::new("-") {
        true => to_stdout(&reading, args),
        false => to_directory(&reading, args),
    }
}

/// Writes the wanted images of a container aside. If it cannot be trusted, none of them is kept.
fn stage(
    container: &Container,
    reader: &mut Reader,
    wanted: impl Fn(&ImageInfo) -> bool,
    create: impl Fn() -> obundle_core::Result<Output>,
) -> Result<(Vec<Extracted>, Batch)> {
    let (mut images, mut batch, mut failure) = (Vec::new(), Batch::default(), None);
    let is_intact = reader.read(container, wanted, |image, payload| {
        if failure.is_some() {
            return Ok(());
        }
        let contents = container.as_file(image, payload)?;
        let write = |mut output: Output| {
            output.write_rope(&contents)?;
            batch.add(images.len(), output)
        };
        failure = create().and_then(write).err();
        images.push(Extracted {
            location: container.location_of(image),
            target: image.target.clone(),
            kind: image.kind,
            size: contents.len(),
            file: String::new(),
        });
        Ok(())
    });
    match failure {
        Some(error) => Err(error.into()),
        None if is_intact => Ok((images, batch)),
        None => Ok(Default::default()),
    }
}

/// The selected images, but for those that hold others, which are extracted one by one.
/// All the host entries of an object stand for the object, so one is enough.
fn distinct(container: &Container) -> impl Fn(&ImageInfo) -> bool {
    let hosts = container.selected().filter(|image| image.is_host());
    let first_host = hosts.map(|image| image.index).next();
    let is_object = container.layout() == Layout::Sections;
    move |image| {
        image.is_selected
            && image.kind != Kind::Nested
            && !(is_object && image.is_host() && Some(image.index) != first_host)
    }
}

fn to_stdout(reading: &Reading, args: &Args) -> Result<Status> {
    ensure!(
        args.report.format().is_none(),
        "-o - leaves no room for --json or --csv"
    );
    refuse_terminal(&args.output)?;
    let selected = AtomicUsize::new(0);
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_distinct = distinct(container);
        let is_wanted = |image: &ImageInfo| {
            is_distinct(image) && (!image.is_host() || args.inputs.options.filter.is_set())
        };
        let count = container
            .infos()
            .iter()
            .filter(|image| is_wanted(image))
            .count();
        // Once there are two, only their number is of any use.
        if selected.fetch_add(count, Ordering::Relaxed) == 0 && count == 1 {
            let create = || Output::create(&args.output, Mode::Usual);
            emit(stage(container, reader, is_wanted, create));
        }
    };
    let mut staged = None;
    let outcome = reading.items(inspect, |item| item.map(|(_, batch)| staged = Some(batch)))?;
    outcome
        .notes
        .iter()
        .for_each(|(file, note)| message::note(format_args!("{file}: {note}")));
    match (selected.into_inner(), staged) {
        (count @ 2.., _) => bail!(
            "{count} images are selected, and -o - takes one; narrow it with -t, or give a directory"
        ),
        (_, Some(batch)) if outcome.errors.is_empty() => {
            Ok(batch.commit().map(|()| Status::Done)?)
        }
        _ => Ok(outcome.status().max(Status::Finding)),
    }
}

fn to_directory(reading: &Reading, args: &Args) -> Result<Status> {
    fs::create_dir_all(&args.output).with_context(|| quoted(&args.output))?;
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_distinct = distinct(container);
        let is_wanted =
            |image: &ImageInfo| is_distinct(image) && !(image.is_host() && image.size == 0);
        emit(stage(container, reader, is_wanted, || {
            Output::create_in(&args.output)
        }));
    };
    let (mut names, mut images, mut all) = (FileNames::default(), Vec::new(), Batch::default());
    // Names are given here, in input order, so that they do not depend on the threads.
    let outcome = reading.items(inspect, |staged| {
        let (mut found, batch): (Vec<Extracted>, Batch) = staged?;
        for image in &mut found {
            image.file = names.next(&image.location, image.target.as_deref(), image.kind);
        }
        all.add_named(batch, |rank| args.output.join(&found[rank].file));
        images.append(&mut found);
        Ok(())
    })?;
    if let Some(error) = outcome
        .errors
        .iter()
        .find(|error| matches!(error.cause(), Cause::Changed { .. }))
    {
        bail!("nothing was written, because {} changed", error.location());
    }
    all.commit()?;
    let (count, bytes) = (images.len(), images.iter().map(|image| image.size).sum());
    if let Some(format) = args.report.format() {
        let mut sheet = Sheet::new(format)?;
        sheet.array("images", images)?;
        sheet.finish(&outcome)?;
    } else {
        let mut out = Out::new();
        let directory = Printable(args.output.display());
        match count {
            0 => writeln!(out, "No images were written.")?,
            _ => writeln!(
                out,
                "Wrote {} ({}) to {directory}",
                counted(count, "image"),
                byte_size(bytes)
            )?,
        }
        out.finish(&outcome)?;
    }
    Ok(outcome.status())
}
