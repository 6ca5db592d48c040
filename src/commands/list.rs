use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use gpu_code_object::Target;

use crate::report::Align::{Left, Right};
use crate::report::{self, Format, LOCATION, Out, Sheet, Table, Value, location_values};
use crate::status::Status;
use crate::walk::{self, Container, Depth, Event, Image, Kind, Location, Outcome, Reader, Walk};
use crate::wording::{byte_size, grouped};

/// List the device code in files, by target
#[derive(clap::Args)]
#[command(after_help = "Examples:
  obundle list librocblas.so
  obundle list --long -t 'gfx11*' /opt/rocm/lib torch.whl")]
pub struct Args {
    /// Print a row per image
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    inputs: walk::Inputs,
    #[command(flatten)]
    report: report::Options,
}

pub fn run(args: &Args) -> Result<Status> {
    let walk = args.inputs.walk(Depth::Headers)?;
    let outcome = match args.report.format() {
        Some(format) => print_sheet(&walk, format)?,
        None => print_tables(&walk, args.long)?,
    };
    Ok(outcome.status())
}

fn selected_images(container: &Container, _: &mut Reader, emit: &mut dyn FnMut((Location, Image))) {
    for image in container.selected() {
        emit((container.location(image), image.clone()));
    }
}

fn print_sheet(walk: &Walk<'_>, format: Format) -> Result<Outcome> {
    let mut sheet = Sheet::new(format)?.stopping_early();
    let columns = [
        "id",
        "target",
        "kind",
        "size",
        "stored_size",
        "compression",
        "duplicate",
    ];
    sheet.begin("images", LOCATION.into_iter().chain(columns))?;
    let outcome = walk.items(selected_images, |(location, image)| {
        let values: [Value<'_>; 7] = [
            image.id.as_ref().map(|id| id.as_str()).into(),
            image.target.as_deref().into(),
            image.kind.map(Kind::name).into(),
            image.size.into(),
            image.stored_size.into(),
            image.compression.map(|method| method.name()).into(),
            image.duplicate_of.is_some().into(),
        ];
        Ok(sheet.row(location_values(&location).into_iter().chain(values))?)
    })?;
    sheet.finish(&outcome)?;
    Ok(outcome)
}

/// A table per file. The members of an archive or a wheel are listed when it ends.
fn print_tables(walk: &Walk<'_>, long: bool) -> Result<Outcome> {
    let mut out = Out::new().stopping_early();
    let mut images: Vec<(Location, Image)> = Vec::new();
    let mut separator = "";
    let outcome = walk.run(selected_images, |event| {
        match event {
            Event::Item(item) => images.push(item),
            Event::FileEnd(end) if end.place.members.is_empty() => {
                for file in images.chunk_by(|a, b| Arc::ptr_eq(&a.0.place, &b.0.place)) {
                    write!(out, "{}", std::mem::replace(&mut separator, "\n"))?;
                    let table = if long {
                        by_image(file)
                    } else {
                        by_target(file)
                    };
                    out.print_heading(&file[0].0.place)?;
                    table.print(&mut out)?;
                }
                images.clear();
            }
            Event::FileEnd(_) | Event::Problem(_) => {}
        }
        Ok(())
    })?;
    if !outcome.notes.is_empty() {
        write!(out, "{separator}")?;
    }
    out.finish(&outcome)?;
    Ok(outcome)
}

fn kind_name(image: &Image) -> &'static str {
    image.kind.map_or("?", Kind::name)
}

fn by_image(images: &[(Location, Image)]) -> Table {
    let mut table = Table::new([
        ("IMAGE", Right),
        ("TARGET", Left),
        ("KIND", Left),
        ("BYTES", Right),
        ("COMPRESSION", Left),
        ("ID OR SECTION", Left),
    ]);
    for (location, image) in images {
        let name = image
            .id
            .as_ref()
            .map(|id| id.as_str())
            .or(location.section.as_deref());
        let remark = if image.duplicate_of.is_some() {
            " (duplicate)"
        } else {
            ""
        };
        table.push([
            format!("{}.{}", location.container.unwrap_or_default(), image.index),
            image.target_name().to_owned(),
            kind_name(image).to_owned(),
            grouped(image.size),
            image
                .compression
                .map_or("none", |method| method.name())
                .to_owned(),
            format!("{}{remark}", name.unwrap_or_default()),
        ]);
    }
    table
}

fn by_target(images: &[(Location, Image)]) -> Table {
    let mut targets: BTreeMap<(bool, Option<&Target>, &str), Vec<&Image>> = BTreeMap::new();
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
        let mut kinds: BTreeMap<&str, u64> = BTreeMap::new();
        for image in &images {
            *kinds
                .entry(image.kind.map_or("compressed", Kind::name))
                .or_default() += 1;
        }
        let describe = |(kind, count): (&&str, &u64)| match kinds.len() {
            1 => (*kind).to_owned(),
            _ => format!("{} {kind}", grouped(*count)),
        };
        let total = |size: fn(&Image) -> u64| {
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
