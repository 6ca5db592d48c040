use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use gpu_code_object::Target;
use obundle_core::kernel::rows::ImageRow;
use obundle_core::wording::{byte_size, grouped};
use obundle_core::{Checks, Container, Event, ImageInfo, Location, Reader};

use crate::cli::outcome::Outcome;
use crate::cli::reading::{self, Reading};
use crate::cli::report::Align::{Left, Right};
use crate::cli::report::{self, Format, Out, Sheet, Table};
use crate::cli::status::Status;

/// List the device code in files, by target
#[derive(clap::Args)]
#[command(after_help = "\
A kind with ? was not read, and is that of its compressed bundle's first image. --long reads all.

Examples:
  obundle list librocblas.so
  obundle list --long -t 'gfx11*' /opt/rocm/lib torch.whl")]
pub struct Args {
    /// Print a row per image
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    gpu: reading::GpuFilter,
    #[command(flatten)]
    report: report::Options,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut options = args.gpu.to_core(&args.inputs.options, Checks::Streams)?;
    let asks_for_kinds = args.inputs.options.filter.has_kinds() || args.gpu.is_set();
    options.skims = !(args.long || args.report.format().is_some() || asks_for_kinds);
    let reading = Reading::new(&args.inputs.paths, &options).headers_only();
    let outcome = match args.report.format() {
        Some(format) => print_sheet(&reading, format)?,
        None => print_tables(&reading, args.long)?,
    };
    Ok(outcome.status())
}

fn selected_images(
    container: &Container,
    _: &mut Reader,
    emit: &mut dyn FnMut((Location, ImageInfo)),
) {
    for image in container.selected() {
        emit((container.location_of(image), image.clone()));
    }
}

fn print_sheet(reading: &Reading, format: Format) -> Result<Outcome> {
    let mut sheet = Sheet::new(format)?.stopping_early();
    sheet.begin("images", &ImageRow::default())?;
    let outcome = reading.items(selected_images, |(location, image)| {
        Ok(sheet.row(&ImageRow::new(location, &image))?)
    })?;
    sheet.finish(&outcome)?;
    Ok(outcome)
}

/// A table per file. The members of an archive or a wheel are listed when it ends.
fn print_tables(reading: &Reading, long: bool) -> Result<Outcome> {
    let mut out = Out::new().stopping_early();
    let mut images: Vec<(Location, ImageInfo)> = Vec::new();
    let mut separator = "";
    let outcome = reading.run(selected_images, |event| {
        match event {
            Event::Item(item) => images.push(item),
            Event::FileEnd(end) if end.location.members().is_empty() => {
                for file in images.chunk_by(|a, b| a.0.is_in_same_file(&b.0)) {
                    write!(out, "{}", std::mem::replace(&mut separator, "\n"))?;
                    let table = if long {
                        by_image(file)
                    } else {
                        by_target(file)
                    };
                    out.print_heading(&file[0].0)?;
                    table.print(&mut out)?;
                }
                images.clear();
            }
            _ => {}
        }
        Ok(())
    })?;
    if !outcome.notes.is_empty() {
        write!(out, "{separator}")?;
    }
    out.finish(&outcome)?;
    Ok(outcome)
}

fn by_image(images: &[(Location, ImageInfo)]) -> Table {
    let mut table = Table::new([
        ("IMAGE", Right),
        ("TARGET", Left),
        ("KIND", Left),
        ("VERSION", Left),
        ("OFFSET", Right),
        ("BYTES", Right),
        ("COMPRESSION", Left),
        ("ID OR SECTION", Left),
    ]);
    for (location, image) in images {
        let name = image.id.as_ref().map(|id| id.as_str());
        let name = name.or(location.section()).unwrap_or_default();
        let row = ImageRow::new(location.clone(), image);
        let container = location.container().unwrap_or_default();
        let remark = if row.duplicate { " (duplicate)" } else { "" };
        table.push([
            format!("{container}.{}", image.index),
            image.target_name().to_owned(),
            image.kind.name().to_owned(),
            row.version.unwrap_or_else(|| "-".into()),
            row.offset
                .map_or("-".into(), |offset| format!("{offset:#x}")),
            grouped(image.size),
            row.compression.unwrap_or("none").to_owned(),
            format!("{name}{remark}"),
        ]);
    }
    table
}

fn by_target(images: &[(Location, ImageInfo)]) -> Table {
    let mut targets: BTreeMap<(bool, Option<&Target>, &str), Vec<&ImageInfo>> = BTreeMap::new();
    let has_devices = images.iter().any(|(_, image)| !image.is_host());
    // An empty host entry is only a formality.
    for (_, image) in images
        .iter()
        .filter(|(_, image)| !(has_devices && image.is_host() && image.size <= 1))
    {
        targets
            .entry((image.is_host(), image.label.as_ref(), image.target_name()))
            .or_default()
            .push(image);
    }
    let mut table = Table::new([
        ("TARGET", Left),
        ("IMAGES", Right),
        ("SIZE", Right),
        ("STORED", Right),
        ("DUPLICATES", Right),
        ("KIND", Left),
    ]);
    for ((.., name), images) in targets {
        let mut kinds: BTreeMap<&str, (u64, &str)> = BTreeMap::new();
        for image in &images {
            let (count, mark) = kinds.entry(image.kind.name()).or_default();
            *count += 1;
            if image.is_kind_presumed {
                *mark = "?";
            }
        }
        let describe = |(kind, (count, mark)): (&&str, &(u64, &str))| match kinds.len() {
            1 => format!("{kind}{mark}"),
            _ => format!("{} {kind}{mark}", grouped(*count)),
        };
        let total = |size: fn(&ImageInfo) -> u64| {
            let sizes = images.iter().map(|image| size(image));
            byte_size(sizes.fold(0, u64::saturating_add))
        };
        let duplicates = images.iter().filter(|image| image.duplicate_of.is_some());
        table.push([
            name.to_owned(),
            grouped(images.len()),
            total(|image| image.size),
            total(|image| image.stored_size),
            grouped(duplicates.count()),
            kinds.iter().map(describe).collect::<Vec<_>>().join(", "),
        ]);
    }
    table
}
