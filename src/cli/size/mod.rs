mod advice;
mod amount;
mod html;
mod measure;
mod report;
mod tally;
mod waste;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use obundle_core::io::os::is_same_file;
use obundle_core::kernel::names::{Names, parse_pattern};
use obundle_core::{Checks, Container, Event, FileEnd, Reader};
use regex::bytes::Regex;

use crate::cli::reading;
use crate::cli::status::Status;
use crate::process::message::quoted;
use measure::Meter;
use tally::Tally;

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
  obundle size --html size.html /opt/rocm/lib")]
pub struct Args {
    /// What a row stands for
    #[arg(long, value_enum, value_name = "WHAT", default_value_t = By::Target, ignore_case = true)]
    by: By,
    /// Join all but the N largest rows into one; 0 shows all [default: 20 in a table, except of targets]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Count only the kernels and device functions whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Option<Regex>,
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
    report: crate::cli::report::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum By {
    /// A GPU target, with all its kinds of image
    Target,
    /// A kernel or device function, on all targets
    Kernel,
    /// All instances of a C++ template
    Template,
    /// A section of the code objects, such as .text or .debug_info
    Section,
    /// What the sections are for: code, debug, symbols and so on
    Category,
    /// A file, or a member of an archive or a wheel
    File,
}

impl Args {
    /// A page from an earlier run may lie among the inputs, but nothing else is to be replaced.
    fn protect(&self, file: &FileEnd) -> Result<()> {
        if let Some(page) = &self.html
            && file.size_on_disk > 0
            && (file.is_named || file.findings > 0)
        {
            ensure!(
                !is_same_file(file.location.path(), page),
                "--html would replace the input {}",
                quoted(page)
            );
        }
        Ok(())
    }

    fn is_filtered(&self) -> bool {
        self.inputs.options.filter.is_set() || self.name.is_some()
    }
}

pub fn run(args: &Args) -> Result<Status> {
    let names = Names::default();
    let meter = Meter {
        args,
        names: &names,
    };
    let mut tally = Tally::new(args, &names);
    let outcome = args.inputs.reading(Checks::Streams)?.run(
        |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            emit(meter.measure(container, reader))
        },
        |event| {
            match event {
                Event::Item(measured) => tally.add(measured),
                Event::FileEnd(end) => {
                    args.protect(&end)?;
                    tally.end_file(&end);
                }
                _ => {}
            }
            Ok(())
        },
    )?;
    let format = args.report.format();
    let top = args
        .top
        .or((format.is_none() && args.by != By::Target).then_some(TABLE_ROWS))
        .filter(|top| *top > 0);
    let summary = tally.summarize(top);
    if let Some(path) = &args.html {
        html::write(path, &args.inputs.paths, &tally, &summary)?;
    }
    match format {
        Some(format) => report::print_sheet(&summary, args, format, &outcome)?,
        None => report::print_text(&summary, args, &outcome)?,
    }
    if let Some(regex) = args.name.as_ref().filter(|_| summary.device.size == 0) {
        crate::process::message::error(format_args!("no kernel matches '{regex}'"));
        return Ok(outcome.status().max(Status::Finding));
    }
    Ok(outcome.status())
}
