use std::io::{self, Write};

use anyhow::Result;
use obundle_core::Checks;
use obundle_core::job::verify::{Finding, Report, Request, Severity, verify};
use obundle_core::wording::{and_more, counted};

use crate::cli::gpus::Runtimes;
use crate::cli::outcome::Outcome;
use crate::cli::reading;
use crate::cli::report::{self, BAD, DOUBTFUL, Format, GOOD, Out, Sheet};
use crate::cli::status::Status;
use crate::process::printable::Printable;

/// Findings with one code beyond this many are only counted, unless `--long` is given.
const MAX_PER_CODE: usize = 3;

/// Look for damage, and for what a runtime will not load
#[derive(clap::Args)]
#[command(after_help = "\
Damage is an error and exits 1. A trap, such as a header too new for ROCm 6, is a warning. With --rocm or --driver, code that needs a newer one is an error.

Examples:
  obundle verify dist/*.whl
  obundle verify --strict --rocm 6.2 app.hipfb")]
pub struct Args {
    /// Exit with status 1 on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    runtimes: Runtimes,
    /// Show every finding
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    report: report::Options,
}

pub fn run(args: &Args) -> Result<Status> {
    let request = Request {
        rocm: args.runtimes.rocm,
        driver: args.runtimes.driver,
        strict: args.strict,
    };
    let reading = args.inputs.reading(Checks::Everything)?;
    let (mut report, outcome) = reading.observed(|walk, observe| {
        verify(walk, &request, |event| {
            observe(event);
            Ok(())
        })
    })?;
    match args.report.format() {
        Some(format) => print_sheet(&report, format, &outcome)?,
        None => print_text(&mut report.findings, report.images, args.long, &outcome)?,
    }
    Ok(outcome.status().with_finding(!report.passes))
}

fn print_sheet(report: &Report, format: Format, outcome: &Outcome) -> io::Result<()> {
    let mut sheet = Sheet::new(format)?;
    sheet.begin("findings", &Finding::default())?;
    report.findings.iter().try_for_each(|row| sheet.row(row))?;
    sheet.field("passes", &report.passes)?;
    sheet.finish(outcome)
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
        for finding in &alike[..shown] {
            let style = match finding.severity {
                Severity::Error => BAD,
                Severity::Warning => DOUBTFUL,
            };
            let label = out.screen.paint(style, finding.severity.name());
            let (location, message) = (Printable(&finding.location), Printable(&finding.message));
            writeln!(out, "{label}: {location}: {message} [{}]", finding.code)?;
        }
        if shown < alike.len() {
            let more = and_more(alike.len() - shown);
            writeln!(out, "  {more} [{}]", alike[0].code)?;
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
