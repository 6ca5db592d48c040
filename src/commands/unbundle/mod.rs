mod file_names;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};
use gpu_code_object::CodeObject;
use offload_bundle::Plan;
use offload_bundle::host::Object;

use self::file_names::FileNames;
use crate::message::{self, quoted};
use crate::output::{Batch, Mode, Output, refuse_terminal};
use crate::printable::Printable;
use crate::report::{self, LOCATION, Out, Sheet, Value, location_values};
use crate::status::Status;
use crate::walk::{self, Container, Depth, Image, Kind, Location, Packaging, Reader, Walk};
use crate::wording::{byte_size, counted};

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
    inputs: walk::Inputs,
    #[command(flatten)]
    report: report::Options,
}

struct Extracted {
    location: Location,
    target: Option<String>,
    kind: Kind,
    size: u64,
}

pub fn run(args: &Args) -> Result<Status> {
    let depth = if args.no_verify {
        Depth::Payloads
    } else {
        Depth::Hashes
    };
    let walk = args.inputs.walk(depth)?;
    match args.output == Path::new("-") {
        true => to_stdout(&walk, args),
        false => to_directory(&walk.skipping(args.output.clone()), args),
    }
}

/// Writes the wanted images of a container aside. If its checksum fails, none of them is kept.
fn stage(
    container: &Container,
    reader: &mut Reader,
    wanted: impl Fn(&Image) -> bool,
    create: impl Fn() -> Result<Output>,
) -> Result<(Vec<Extracted>, Batch)> {
    let (mut images, mut batch, mut failure) = (Vec::new(), Batch::default(), None);
    let is_intact = reader.read(container, wanted, |image, kind, payload| {
        // What is nested is extracted image by image.
        if kind == Kind::Nested || failure.is_some() {
            return Ok(());
        }
        let plan = match container.packaging {
            Packaging::Fatbin if kind.is_code_object() => {
                Plan::of(&payload[..CodeObject::parse(payload)?.len()])
            }
            Packaging::Sections if kind == Kind::Host => {
                Object::parse(&container.bytes)?.retain_entries(|_| false)?
            }
            _ => Plan::of(payload),
        };
        let write = |mut output: Output| {
            output
                .write_plan(&plan)
                .and_then(|()| batch.add(images.len(), output))
        };
        failure = create().and_then(write).err();
        let target = image.target.as_deref().map(str::to_owned);
        images.push(Extracted {
            location: container.location(image),
            target,
            kind,
            size: plan.len(),
        });
        Ok(())
    });
    match failure {
        Some(error) => Err(error),
        None if is_intact && container.bytes.check_intact().is_ok() => Ok((images, batch)),
        None => Ok(Default::default()),
    }
}

/// The selected images. All the host entries of an object stand for the object, so one is enough.
fn distinct(container: &Container) -> impl Fn(&Image) -> bool {
    let hosts = container.selected().filter(|image| image.is_host());
    let first_host = hosts.map(|image| image.index).next();
    let is_object = container.packaging == Packaging::Sections;
    move |image| {
        image.is_selected && !(is_object && image.is_host() && Some(image.index) != first_host)
    }
}

fn to_stdout(walk: &Walk<'_>, args: &Args) -> Result<Status> {
    ensure!(
        args.report.format().is_none(),
        "-o - leaves no room for --json or --csv"
    );
    refuse_terminal(&args.output)?;
    let selected = AtomicUsize::new(0);
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_distinct = distinct(container);
        let is_wanted = |image: &Image| {
            is_distinct(image)
                && image.kind != Some(Kind::Nested)
                && (!image.is_host() || args.inputs.selects_targets())
        };
        let count = container
            .images
            .iter()
            .filter(|image| is_wanted(image))
            .count();
        // Once there are two, only their number is of any use.
        if selected.fetch_add(count, Ordering::Relaxed) == 0 && count == 1 {
            let create = || Output::create(&args.output, Mode::Usual);
            match stage(container, reader, is_wanted, create) {
                // It was a container itself, whose images come next.
                Ok((images, _)) if images.is_empty() => {
                    _ = selected.fetch_sub(1, Ordering::Relaxed)
                }
                staged => emit(staged),
            }
        }
    };
    let mut staged = None;
    let outcome = walk.items(inspect, |item| item.map(|(_, batch)| staged = Some(batch)))?;
    outcome
        .notes
        .iter()
        .for_each(|(place, note)| message::note(format_args!("{place}: {note}")));
    match (selected.into_inner(), staged) {
        (count @ 2.., _) => bail!(
            "{count} images are selected, and -o - takes one; narrow it with -t, or give a directory"
        ),
        (_, Some(batch)) if outcome.errors.is_empty() => batch.commit().map(|()| Status::Done),
        _ => Ok(outcome.status().max(Status::Finding)),
    }
}

fn to_directory(walk: &Walk<'_>, args: &Args) -> Result<Status> {
    fs::create_dir_all(&args.output).with_context(|| quoted(&args.output))?;
    let mut sheet = args.report.format().map(Sheet::new).transpose()?;
    if let Some(sheet) = &mut sheet {
        sheet.begin(
            "images",
            LOCATION
                .into_iter()
                .chain(["target", "kind", "size", "file"]),
        )?;
    }
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_distinct = distinct(container);
        let is_wanted = |image: &Image| is_distinct(image) && !(image.is_host() && image.size == 0);
        emit(stage(container, reader, is_wanted, || {
            Output::create_in(&args.output)
        }));
    };
    let mut names = FileNames::default();
    let (mut count, mut bytes) = (0, 0);
    // Names are given here, in input order, so that they do not depend on the threads.
    let outcome = walk.items(inspect, |staged| {
        let (images, batch): (Vec<Extracted>, Batch) = staged?;
        let files: Vec<String> = images.iter().map(|image| names.next(image)).collect();
        batch.commit_as(|rank| args.output.join(&files[rank]))?;
        for (image, file) in images.iter().zip(&files) {
            (count, bytes) = (count + 1, bytes + image.size);
            let values: [Value<'_>; 4] = [
                image.target.as_deref().into(),
                image.kind.name().into(),
                image.size.into(),
                file.as_str().into(),
            ];
            if let Some(sheet) = &mut sheet {
                sheet.row(location_values(&image.location).into_iter().chain(values))?;
            }
        }
        Ok(())
    })?;
    if let Some(sheet) = sheet {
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
