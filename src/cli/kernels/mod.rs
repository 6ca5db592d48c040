mod encode;
mod query;
mod row;
mod table;

use anyhow::Result;
use obundle_core::Kind;
use obundle_core::kernel::figures::Field;
use obundle_core::kernel::names::parse_pattern;
use obundle_core::kernel::rows::KernelRow;
use regex::bytes::Regex;

use self::encode::Encoder;
use self::query::Query;
use self::table::KernelTable;
use crate::cli::figure_options::{LaunchOptions, SortKey};
use crate::cli::reading;
use crate::cli::report::{self, Sheet};
use crate::cli::status::Status;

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
    #[arg(long, value_name = "FIELD", ignore_case = true)]
    sort: Option<SortKey>,
    /// Only the first N rows; without --sort, the largest kernels, or with --spilling the worst
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show each kernel's arguments
    #[arg(long)]
    args: bool,
    /// Include the entry points of PTX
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
    report: report::Options,
}

pub fn run(mut args: Args) -> Result<Status> {
    args.demangle |= report::fields::is_chosen("demangled");
    args.args |= report::fields::is_chosen("args");
    args.ptx |= args.inputs.options.filter.names_kind(Kind::Ptx);
    let args = &args;
    let query = Query::new(args)?;
    let top = args.top.filter(|top| *top > 0);
    let usual_key = match args.spilling {
        true => SortKey::Spills,
        false => SortKey::Field(Field::CodeSize),
    };
    let sort = args.sort.or(top.map(|_| usual_key));
    let outcome = match (args.report.format(), sort) {
        (Some(format), _) => {
            let mut sheet = Sheet::new(format)?.stopping_early();
            let blank = KernelRow {
                demangled: args.demangle.then_some(""),
                args: args.args.then_some(None),
                ..KernelRow::default()
            };
            sheet.begin("kernels", &blank)?;
            let outcome = match sort {
                None => query.stream_encoded(&Encoder::new(format, &blank), &mut sheet)?,
                Some(key) => {
                    let (rows, outcome) = query.sorted(key, top)?;
                    rows.iter()
                        .try_for_each(|row| sheet.row(&row.sheet_row(args)))?;
                    outcome
                }
            };
            sheet.finish(&outcome)?;
            outcome
        }
        (None, None) => {
            let mut table = KernelTable::new(args);
            let outcome = query.rows(|rows| Ok(table.print_image(&rows)?))?;
            table.finish(&outcome).map(|()| outcome)?
        }
        (None, Some(key)) => {
            let (rows, outcome) = query.sorted(key, top)?;
            let mut table = KernelTable::new(args);
            table.print_sorted(&rows)?;
            table.finish(&outcome).map(|()| outcome)?
        }
    };
    Ok(query.conclude(&outcome))
}
