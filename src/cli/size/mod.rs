mod advice;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use obundle_core::io::os::is_same_file;
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::job::size::{By, Report, Request, size};
use obundle_core::kernel::names::parse_pattern;
use obundle_core::wording::grouped;
use obundle_core::{Checks, Walk};
use regex::bytes::Regex;

use crate::cli::outcome::Outcome;
use crate::cli::reading;
use crate::cli::status::Status;
use crate::process::environment::parse_size;
use crate::process::message::{self, quoted};
use crate::process::progress::Meter;

/// What fits a screen, together with the waste below it.
const TABLE_ROWS: usize = 20;

/// Show where the bytes go, and which of them could be saved
#[derive(clap::Args)]
#[command(after_help = "\
The stored sizes add up to the size of the files. Within a compressed stream they are shares in \
proportion to the decompressed sizes.

Examples:
  obundle size librocsparse.so
  obundle size --by template -t sm_90 torch.whl
  obundle size --gpu H100 venv    # the steps that make it smallest for that GPU
  obundle size --html size.html /opt/rocm/lib")]
pub struct Args {
    /// What a row stands for; a category is what sections are for, such as code or debug
    #[arg(long, value_name = "WHAT", default_value = "target", ignore_case = true, value_parser = by_parser())]
    by: By,
    /// Join all but the N largest rows into one; 0 shows all [default: 20 in a table, except of targets]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Count only the kernels and device functions whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Option<Regex>,
    /// Exit with status 1 if the total is larger, as in 100M
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max: Option<u64>,
    /// Also write a self-contained page with a zoomable treemap
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Add demangled names to JSON and CSV
    #[arg(long)]
    demangle: bool,
    /// Do not shorten names to fit the terminal
    #[arg(short, long)]
    wide: bool,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    gpu: reading::GpuFilter,
    #[command(flatten)]
    report: crate::cli::report::Options,
}

fn by_parser() -> impl TypedValueParser<Value = By> {
    let names = PossibleValuesParser::new(By::ALL.map(|(name, _)| name));
    names.map(|name| By::named(&name).unwrap_or_default())
}

pub fn run(args: &Args) -> Result<Status> {
    let format = args.report.format();
    let usual_top = (format.is_none() && args.by != By::Target).then_some(TABLE_ROWS);
    let request = Request {
        by: args.by,
        name: args.name.clone(),
        top: args.top.or(usual_top).filter(|top| *top > 0),
        max: args.max,
        treemap: args.html.is_some(),
    };
    let options = args.gpu.to_core(&args.inputs.options, Checks::Streams)?;
    let walk = Walk::new(&args.inputs.paths, &options);
    let report = size(&walk, &request, &Meter::start())?;
    let outcome = Outcome::reported(&report.remarks);
    if let Some(path) = &args.html {
        write_page(path, &args.inputs.paths, &report)?;
    }
    match format {
        Some(format) => report::print_sheet(&report, args, format, &outcome)?,
        None => report::print_text(&report, args, &outcome)?,
    }
    if let Some(max) = args.max.filter(|max| report.total > *max) {
        let [total, excess] = [report.total, report.total - max].map(grouped);
        message::error(format!("the total of {total} bytes is {excess} over --max"));
    }
    Ok(outcome.status().with_finding(!report.passes))
}

fn write_page(path: &Path, given: &[PathBuf], report: &Report) -> Result<()> {
    // A page from an earlier run may lie among the inputs, but nothing else is to be replaced.
    let is_input = report.inputs.iter().any(|input| is_same_file(input, path));
    ensure!(!is_input, "--html would replace the input {}", quoted(path));
    let title: Vec<_> = given.iter().map(|path| path.to_string_lossy()).collect();
    let advice = advice::advice(report);
    let advice: Vec<_> = advice.iter().map(|it| (it.saving, &*it.text)).collect();
    let mut output = Output::create(path, Mode::Usual)?;
    if let Some(treemap) = &report.treemap {
        output.put(treemap.to_html(&title.join(", "), &advice).as_bytes())?;
    }
    Ok(Batch::from(output).commit()?)
}
