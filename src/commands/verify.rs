use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use gpu_code_object::CodeObject;
use offload_bundle::{binary, find_conflict};
use xxhash_rust::xxh3::xxh3_128;

use crate::cli::Status;
use crate::coverage::{Candidates, MAX_PLAIN_TABLE};
use crate::message::{Printable, counted, grouped};
use crate::report::{self, BAD, DOUBTFUL, GOOD, LOCATION, Out, Sheet, location_values};
use crate::walk::{
    self, Container, Depth, Event, Image, Kind, Location, Outcome, Packaging, Reader, Walk,
};

/// Findings with one code beyond this many are only counted, unless `--long` is given.
const MAX_PER_CODE: usize = 3;

/// Look for damage, and for what a runtime will not load
#[derive(clap::Args)]
#[command(after_help = "\
Damage is an error and exits 1. A trap, such as a header too new for ROCm 6, is a warning.

Examples:
  obundle verify dist/*.whl
  obundle verify --strict app.hipfb")]
pub struct Args {
    /// Files, directories, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Show every finding
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    walk: walk::Options,
    #[command(flatten)]
    report: report::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Error,
    Warning,
}

impl Severity {
    fn name(self) -> &'static str {
        if self == Severity::Error {
            "error"
        } else {
            "warning"
        }
    }
}

struct Finding {
    location: Location,
    severity: Severity,
    code: &'static str,
    message: String,
}

pub fn run(args: &Args) -> Result<Status> {
    let (mut findings, mut images) = (Vec::new(), 0);
    let outcome = Walk::new(&args.paths, &args.walk, Depth::Everything)?.run(examine, |event| {
        match event {
            Event::Item((count, found)) => {
                images += count;
                findings.extend(found);
            }
            Event::Problem(walk::Problem {
                location,
                message,
                damage: Some(code),
            }) => {
                findings.push(Finding {
                    location,
                    severity: Severity::Error,
                    code,
                    message,
                });
            }
            Event::Problem(_) | Event::FileEnd(_) => {}
        }
        Ok(())
    })?;

    if let Some(format) = args.report.format() {
        let mut sheet = Sheet::new(format)?;
        sheet.begin(
            "findings",
            LOCATION.into_iter().chain(["severity", "code", "message"]),
        )?;
        for finding in &findings {
            let values = [finding.severity.name(), finding.code, &finding.message].map(Into::into);
            sheet.row(location_values(&finding.location).into_iter().chain(values))?;
        }
        sheet.finish(&outcome)?;
    } else {
        print_text(&mut findings, images, args.long, &outcome)?;
    }
    let fails = findings
        .iter()
        .any(|finding| args.strict || finding.severity == Severity::Error);
    Ok(outcome
        .status()
        .max(if fails { Status::Finding } else { Status::Done }))
}

/// Emits the number of device images, and what is wrong with them beyond what reading reports.
fn examine(
    container: &Container,
    reader: &mut Reader,
    emit: &mut dyn FnMut((usize, Vec<Finding>)),
) {
    let mut findings = Vec::new();
    let mut add = |image: Option<&Image>, severity, code, message: String| {
        let location = image.map_or_else(
            || (&container.site).into(),
            |image| container.location(image),
        );
        findings.push(Finding {
            location,
            severity,
            code,
            message,
        });
    };
    examine_table(container, &mut add);

    // NVIDIA's tools put several units for one architecture in one fatbin, so only IDs can repeat.
    let repeats = || {
        container
            .images
            .iter()
            .filter(|image| image.is_selected && image.id.is_some())
    };
    let has_repeats = repeats().any(|image| image.duplicate_of.is_some());
    let mut hashes = HashMap::new();
    reader.read(
        container,
        |image| image.is_selected,
        |image, kind, payload| {
            if has_repeats {
                hashes.insert(image.index, xxh3_128(payload));
            }
            if kind.is_code_object() {
                let object = CodeObject::parse(payload)?;
                if image
                    .label
                    .as_ref()
                    .is_some_and(|label| object.contradicts(label))
                {
                    let message = format!(
                        "labelled {}, but its code is for {}",
                        image.target_name(),
                        object.target()
                    );
                    add(Some(image), Severity::Error, "target-mismatch", message);
                }
                object.validate()?;
            } else if kind == Kind::Other
                && image.size > 0
                && image.label.is_some()
                && container.packaging == Packaging::Binary
            {
                let message = format!(
                    "the {} entry is no code object, bitcode or SPIR-V",
                    image.target_name()
                );
                add(Some(image), Severity::Warning, "unknown-payload", message);
            }
            Ok(())
        },
    );
    for image in repeats() {
        let Some(first) = image.duplicate_of else {
            continue;
        };
        if hashes
            .get(&first)
            .zip(hashes.get(&image.index))
            .is_some_and(|(first, repeat)| first != repeat)
        {
            let consequence =
                "HIP loads the first from a plain bundle and the last from a compressed one";
            let message = format!(
                "{} is also image {first}, with other contents; {consequence}",
                image.target_name()
            );
            add(Some(image), Severity::Warning, "duplicates-differ", message);
        }
    }
    emit((
        container
            .images
            .iter()
            .filter(|image| image.is_selected && !image.is_host())
            .count(),
        findings,
    ));
}

fn examine_table(
    container: &Container,
    add: &mut impl FnMut(Option<&Image>, Severity, &'static str, String),
) {
    let ids = || {
        container
            .images
            .iter()
            .filter_map(|image| image.id.as_ref())
    };
    if container.header.is_some_and(|header| header.version >= 3) {
        let message = "ROCm 6 and LLVM 19 cannot read a version 3 header; build with COMPRESSED_BUNDLE_FORMAT_VERSION=2";
        add(None, Severity::Warning, "header-too-new", message.into());
    }
    let table = binary::table_size(ids().map(|id| id.as_str()));
    if container.packaging == Packaging::Binary
        && container.header.is_none()
        && table > MAX_PLAIN_TABLE
    {
        let message = format!(
            "the table has {table} bytes, and HIP reads only {MAX_PLAIN_TABLE}; compress the bundle or split it"
        );
        add(None, Severity::Warning, "table-too-long", message);
    }
    if let Some((first, other)) = find_conflict(ids()) {
        let (first, other) = (first.target_id(), other.target_id());
        let message = format!(
            "{first} and {other} overlap, so the order of the table decides which one is loaded"
        );
        add(None, Severity::Warning, "conflicting-targets", message);
    }
    for image in Candidates::of(container)
        .with_unusual_id()
        .map(|index| &container.images[index])
    {
        let Some(id) = image.id.as_ref().filter(|id| id.is_hip()) else {
            continue;
        };
        let message = format!(
            "HIP does not find '{id}' in a plain bundle; it must read {}-amdgcn-amd-amdhsa--{}",
            id.kind(),
            id.target_id()
        );
        add(Some(image), Severity::Warning, "unusual-id", message);
    }
    for image in container
        .images
        .iter()
        .filter(|image| image.is_selected && !image.is_host())
    {
        if image.has_lost_processor() {
            let id = image.id.as_ref().map_or("", |id| id.as_str());
            let message = format!(
                "the ID '{id}' names no processor, so no GPU will match it; LLVM 22 writes that for an ID that it does not understand"
            );
            add(Some(image), Severity::Error, "lost-processor", message);
        }
        if image.size == 0 && container.packaging == Packaging::Binary {
            add(
                Some(image),
                Severity::Warning,
                "empty-entry",
                format!("the {} entry is empty", image.target_name()),
            );
        }
    }
}

fn print_text(
    findings: &mut [Finding],
    images: usize,
    long: bool,
    outcome: &Outcome,
) -> io::Result<()> {
    let mut out = Out::new();
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    for alike in findings.chunk_by(|a, b| a.code == b.code) {
        let shown = if long {
            alike.len()
        } else {
            alike.len().min(MAX_PER_CODE)
        };
        for Finding {
            location,
            severity,
            code,
            message,
        } in &alike[..shown]
        {
            let label = out.screen.paint(
                if *severity == Severity::Error {
                    BAD
                } else {
                    DOUBTFUL
                },
                severity.name(),
            );
            writeln!(
                out,
                "{label}: {}: {} [{code}]",
                Printable(location),
                Printable(message)
            )?;
        }
        if shown < alike.len() {
            writeln!(
                out,
                "  and {} more [{}]; --long lists them",
                grouped((alike.len() - shown) as u64),
                alike[0].code
            )?;
        }
    }
    let errors = findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
        .count();
    let verdict = match (errors, outcome.errors.len()) {
        (0, 0) => out.screen.paint(GOOD, "no damage"),
        (0, _) => out
            .screen
            .paint(DOUBTFUL, "no damage in what could be read"),
        _ => out.screen.paint(BAD, counted(errors, "error")),
    };
    if images > 0 || !findings.is_empty() {
        writeln!(
            out,
            "{} checked: {verdict}, {}",
            counted(images, "image"),
            counted(findings.len() - errors, "warning")
        )?;
    }
    out.finish(outcome)
}
