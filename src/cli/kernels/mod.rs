mod sort;
mod table;

use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use obundle_core::kernel::figures::Field;
use obundle_core::kernel::names::parse_pattern;
use obundle_core::kernel::query::Query;
use obundle_core::kernel::rows::{Column, KernelRow};
use obundle_core::wording::counted;
use obundle_core::{Checks, Container, Kind, Reader};
use regex::bytes::Regex;

use self::sort::{SortKey, Sorter};
use self::table::KernelTable;
use crate::cli::figure_options::LaunchOptions;
use crate::cli::outcome::Outcome;
use crate::cli::reading::{self, Reading};
use crate::cli::report::{self, Format, Sheet, fields};
use crate::cli::status::Status;
use crate::process::message;

/// List kernels with their registers, spills, memory and occupancy
#[derive(clap::Args)]
#[command(after_help = "\
REGS and SCRATCH (bytes) are per thread, SHARED (bytes) is per block, and OCC is waves per SIMD or \
warps per SM, bounded by LIMITER. SPILLS are vector (v) and scalar (s) registers for AMD, and instructions for NVIDIA. \
? is not recorded, - does not apply, and + marks a lower bound.

Examples:
  obundle kernels -t gfx90a --spilling librocsparse.so
  obundle kernels --sort registers --top 20 --name gemm app
  obundle kernels --json torch.whl")]
pub struct Args {
    /// Only kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Option<Regex>,
    /// Only kernels that spill registers
    #[arg(long)]
    spilling: bool,
    /// Sort with the worst first: the lowest occupancy, the highest of any other figure
    #[arg(long, value_name = "FIELD", ignore_case = true, value_parser = SortKey::parser())]
    sort: Option<SortKey>,
    /// Only the first N rows; without --sort, the largest kernels, or with --spilling the worst
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show each kernel's arguments
    #[arg(long)]
    args: bool,
    /// Include the entry points of PTX, as --gpu does where that is what the GPU loads
    #[arg(long)]
    ptx: bool,
    /// Add demangled names to JSON and CSV
    #[arg(long)]
    demangle: bool,
    /// Show mangled names in the table
    #[arg(long, conflicts_with = "demangle")]
    mangled: bool,
    /// Do not shorten names to fit the terminal
    #[arg(short, long)]
    wide: bool,
    #[command(flatten)]
    launch: LaunchOptions,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    gpu: reading::GpuFilter,
    #[command(flatten)]
    report: report::Options,
}

pub fn run(args: &Args) -> Result<Status> {
    let options = args.gpu.to_core(&args.inputs.options, Checks::Streams)?;
    ensure!(
        options.selection.gpus().len() < 2,
        "figures are those of one GPU; name only one"
    );
    let reading = Reading::new(&args.inputs.paths, &options);
    let top = args.top.filter(|top| *top > 0);
    let usual_key = if args.spilling {
        SortKey::Spills
    } else {
        SortKey::Field(Field::CodeSize)
    };
    let key = args.sort.or(top.map(|_| usual_key));
    let sorter = key.map(|key| Sorter::new(key, top, args.mangled));
    let (format, demangles) = (
        args.report.format(),
        args.demangle || fields::is_chosen("demangled"),
    );
    let query = Query {
        name: args.name.clone(),
        spilling: args.spilling,
        ptx: args.ptx || args.gpu.is_set() || args.inputs.options.filter.names_kind(Kind::Ptx),
        arguments: args.args || fields::is_chosen("args"),
        launch: args.launch.launch(),
        next_steps: match (format, top) {
            (Some(_), _) => 0,
            (None, Some(1)) => usize::MAX,
            (None, _) => 1,
        },
        shares_names: format.is_none() || sorter.is_some() || demangles,
        ..Query::default()
    };
    let outcome = match format {
        Some(format) => {
            let mut sheet = Sheet::new(format)?.stopping_early();
            if let Some(gpu) = options.selection.gpu() {
                sheet.field("gpu", &gpu.to_string())?;
            }
            let is_shown = |column: &Column| match column.key {
                "demangled" => demangles,
                "args" => query.arguments,
                _ => true,
            };
            let columns: Vec<_> = Column::all().filter(is_shown).collect();
            sheet.begin_with_keys("kernels", columns.iter().map(|column| column.key))?;
            let columns = fields::select(columns, |column| column.key);
            print_sheet(&reading, &query, sorter, sheet, |rows| {
                encode(rows, &columns, format)
            })?
        }
        None => print_table(&reading, &query, sorter, args)?,
    };
    Ok(conclude(&query, &outcome))
}

fn encode(rows: &[KernelRow], columns: &[Column], format: Format) -> Vec<u8> {
    const USUAL_CELL_LEN: usize = 24;
    let len = |row: &KernelRow| row.name.as_str().len() + columns.len() * USUAL_CELL_LEN;
    let mut out = Vec::with_capacity(rows.iter().map(len).sum());
    for row in rows {
        format.encode(columns.iter().map(|it| (it.key, it.cell(row))), &mut out);
    }
    out
}

fn print_sheet(
    reading: &Reading,
    query: &Query,
    sorter: Option<Sorter>,
    mut sheet: Sheet,
    encode: impl Fn(&[KernelRow]) -> Vec<u8> + Sync,
) -> Result<Outcome> {
    let outcome = if let Some(sorter) = sorter {
        let (rows, outcome) = sorter.read(reading, query)?;
        for some in rows.chunks(256) {
            sheet.write_encoded(&encode(some))?;
        }
        outcome
    } else {
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            query.inspect(container, reader, &mut |rows| emit(encode(&rows)));
        };
        reading.items(inspect, |encoded| Ok(sheet.write_encoded(&encoded)?))?
    };
    sheet.finish(&outcome)?;
    Ok(outcome)
}

fn print_table(
    reading: &Reading,
    query: &Query,
    sorter: Option<Sorter>,
    args: &Args,
) -> Result<Outcome> {
    let mut table = KernelTable::new(args);
    let outcome = if let Some(sorter) = sorter {
        let (rows, outcome) = sorter.read(reading, query)?;
        table.print_sorted(&rows)?;
        outcome
    } else {
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            query.inspect(container, reader, &mut |rows| {
                emit(demangled(rows, !args.mangled))
            });
        };
        reading.items(inspect, |rows| Ok(table.print_image(&rows)?))?
    };
    table.finish(&outcome)?;
    Ok(outcome)
}

/// Names remember their demangled form, so a worker can do that for the thread that prints.
fn demangled(rows: Vec<KernelRow>, is_wanted: bool) -> Vec<KernelRow> {
    for row in rows.iter().filter(|_| is_wanted) {
        row.name.demangled();
    }
    rows
}

/// Explains a result that could be taken for more than it is.
fn conclude(query: &Query, outcome: &Outcome) -> Status {
    if let undecided @ 1.. = query.counts.undecided.load(Ordering::Relaxed) {
        let kernels = counted(undecided, "kernel");
        message::warning(format!(
            "{kernels} left out, since the file does not say whether they spill"
        ));
    }
    if query.counts.matched.load(Ordering::Relaxed) > 0 || outcome.status() != Status::Done {
        return outcome.status();
    }
    if query.spilling {
        message::note("no kernel is known to spill");
    } else if let Some(regex) = &query.name {
        message::error(format_args!("no kernel matches '{regex}'"));
        return Status::Finding;
    } else if let passed_over @ 1.. = query.counts.passed_over.load(Ordering::Relaxed) {
        message::note(format_args!(
            "no kernels in machine code; passed over {} of PTX, bitcode, SPIR-V or LTO-IR (--ptx lists PTX entry points)",
            counted(passed_over, "image")
        ));
    } else if outcome.notes.is_empty() {
        message::note("the device code has no kernels");
    }
    Status::Done
}
