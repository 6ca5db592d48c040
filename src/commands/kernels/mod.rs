mod row;
mod table;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use gpu_code_object::{CodeObject, Kernel};
use regex::bytes::Regex;

use crate::cli::Status;
use crate::figures::{Field, Figures, LaunchOptions, SortKey};
use crate::message::{self, counted};
use crate::names::{Names, parse_pattern};
use crate::report::{self, Encoder, Sheet};
use crate::walk::{self, Container, Depth, Kind, Outcome, Reader, Walk};
use row::{Origin, Row};
use table::KernelTable;

/// List kernels with their registers, spills, memory and occupancy
#[derive(clap::Args)]
#[command(after_help = "Examples:
  obundle kernels -t gfx90a --spilling librocsparse.so
  obundle kernels --sort registers --top 20 --name gemm app
  obundle kernels --json torch.whl")]
pub struct Args {
    /// Files, directories, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Only kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Option<Regex>,
    /// Only kernels that spill registers
    #[arg(long)]
    spilling: bool,
    /// Sort with the worst first: the lowest occupancy, the highest of any other figure
    #[arg(long, value_name = "FIELD", ignore_case = true)]
    sort: Option<SortKey>,
    /// Only the first N rows; without --sort, the N largest kernels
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
    walk: walk::Options,
    #[command(flatten)]
    report: report::Options,
}

struct Query<'a> {
    args: &'a Args,
    walk: Walk<'a>,
    names: Names,
    matched: AtomicU64,
    /// Kernels that `--spilling` had to leave out because their file does not tell.
    undecided: AtomicU64,
    /// Images that have kernels of another sort, or that cannot be read for theirs.
    passed_over: AtomicU64,
}

pub fn run(args: &Args) -> Result<Status> {
    let query = Query {
        args,
        walk: Walk::new(&args.paths, &args.walk, Depth::Payloads)?,
        names: Names::default(),
        matched: 0.into(),
        undecided: 0.into(),
        passed_over: 0.into(),
    };
    let top = args.top.filter(|top| *top > 0);
    let sort = args.sort.or(top.map(|_| SortKey::Field(Field::CodeSize)));
    let outcome = match (args.report.format(), sort) {
        (Some(format), _) => {
            let mut sheet = Sheet::new(format)?;
            let encoder = sheet.begin("kernels", row::columns(args))?;
            let outcome = match sort {
                None => query.stream_encoded(&encoder, &mut sheet)?,
                Some(key) => {
                    let (rows, outcome) = query.sorted(key, top)?;
                    rows.iter()
                        .try_for_each(|row| sheet.row(row.values(args)))?;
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

impl Query<'_> {
    /// Calls `take` with the matching kernels of each image.
    fn visit(
        &self,
        container: &Container,
        reader: &mut Reader,
        mut take: impl FnMut(Origin, &[Kernel<'_>]) -> Result<()>,
    ) {
        let is_wanted = |kind: Kind| kind.is_machine_code() || kind == Kind::Ptx && self.args.ptx;
        let is_other_code = |kind: Kind| {
            !is_wanted(kind)
                && matches!(kind, Kind::Ptx | Kind::Bitcode | Kind::Spirv | Kind::LtoIr)
        };
        let others = container
            .images
            .iter()
            .filter(|image| image.is_selected && image.kind.is_some_and(is_other_code));
        self.passed_over
            .fetch_add(others.count() as u64, Ordering::Relaxed);
        reader.read(
            container,
            |image| image.may_be(is_wanted),
            |image, kind, payload| {
                if !is_wanted(kind) {
                    self.passed_over
                        .fetch_add(is_other_code(kind).into(), Ordering::Relaxed);
                    return Ok(());
                }
                let object = CodeObject::parse(payload)?;
                let mut kernels = object.kernels()?;
                kernels.retain(|kernel| self.admits(kernel));
                self.matched
                    .fetch_add(kernels.len() as u64, Ordering::Relaxed);
                let target = image.label.as_ref().unwrap_or(object.target()).clone();
                let origin = Origin {
                    location: container.location(image),
                    target_name: target.to_string(),
                    target,
                    kind,
                };
                if kernels.is_empty() {
                    Ok(())
                } else {
                    take(origin, &kernels)
                }
            },
        );
    }

    fn admits(&self, kernel: &Kernel<'_>) -> bool {
        let is_named = || {
            (self.args.name.as_ref()).is_none_or(|regex| {
                regex.is_match(kernel.name.as_bytes())
                    || self.names.intern(kernel.name).matches(regex)
            })
        };
        match (self.args.spilling, kernel.spills()) {
            (false, _) | (true, Some(true)) => is_named(),
            (true, Some(false)) => false,
            (true, None) => {
                self.undecided
                    .fetch_add(is_named().into(), Ordering::Relaxed);
                false
            }
        }
    }

    /// The fast path: rows are encoded where they are read, and no name is copied twice.
    fn stream_encoded(&self, encoder: &Encoder, sheet: &mut Sheet) -> Result<Outcome> {
        let inspect = |container: &Container,
                       reader: &mut Reader,
                       emit: &mut dyn FnMut(Vec<u8>)| {
            self.visit(container, reader, |origin, kernels| {
                let mut encoded =
                    Vec::with_capacity(kernels.iter().map(|kernel| kernel.name.len() + 512).sum());
                for kernel in kernels {
                    let interned = self.args.demangle.then(|| self.names.intern(kernel.name));
                    let figures = Figures::of(kernel, self.args.launch.launch());
                    let arguments = self.args.args.then(|| row::arguments(kernel)).transpose()?;
                    let demangled = interned.as_ref().map(|name| name.demangled());
                    encoder.push(
                        &mut encoded,
                        row::values(
                            &origin,
                            kernel.name,
                            &figures,
                            demangled,
                            arguments.as_deref(),
                        ),
                    );
                }
                emit(encoded);
                Ok(())
            });
        };
        self.walk
            .items(inspect, |encoded| Ok(sheet.write_encoded(&encoded)?))
    }

    /// Calls `take` with the rows of each image.
    fn rows(&self, take: impl FnMut(Vec<Row>) -> Result<()>) -> Result<Outcome> {
        let shows_all_demangled =
            self.args.report.format().is_none() && !self.args.mangled && self.args.top.is_none();
        let inspect = |container: &Container,
                       reader: &mut Reader,
                       emit: &mut dyn FnMut(Vec<Row>)| {
            self.visit(container, reader, |origin, kernels| {
                let origin = Arc::new(origin);
                let row = |kernel: &Kernel<'_>| {
                    let name = self.names.intern(kernel.name);
                    if shows_all_demangled {
                        // Done now, on a worker, and remembered.
                        name.demangled();
                    }
                    let figures = Figures::of(kernel, self.args.launch.launch());
                    let arguments = self.args.args.then(|| row::arguments(kernel)).transpose()?;
                    Ok(Row {
                        origin: origin.clone(),
                        name,
                        figures,
                        arguments,
                    })
                };
                kernels
                    .iter()
                    .map(row)
                    .collect::<Result<_>>()
                    .map(&mut *emit)
            });
        };
        self.walk.items(inspect, take)
    }

    fn sorted(&self, key: SortKey, top: Option<usize>) -> Result<(Vec<Row>, Outcome)> {
        let settle = |rows: &mut Vec<Row>| {
            match key {
                SortKey::Field(Field::Occupancy) => {
                    rows.sort_by_key(|row| row.figures.get(Field::Occupancy).unwrap_or(u32::MAX));
                }
                SortKey::Field(field) => rows.sort_by_key(|row| Reverse(row.figures.get(field))),
                SortKey::Spills => rows.sort_by_key(|row| Reverse(row.figures.spill_count())),
                SortKey::Name if self.args.mangled => {
                    rows.sort_by(|a, b| a.name.as_str().cmp(b.name.as_str()))
                }
                SortKey::Name => rows.sort_by(|a, b| a.name.shown().cmp(b.name.shown())),
                SortKey::Target => rows.sort_by(|a, b| a.origin.target.cmp(&b.origin.target)),
            }
            rows.truncate(top.unwrap_or(usize::MAX));
        };
        let (mut rows, mut argument_lists) = (Vec::new(), HashSet::new());
        let outcome = self.rows(|found| {
            rows.extend(found.into_iter().map(|mut row| {
                // Most kernels have the same arguments on every target.
                if let Some(arguments) = &mut row.arguments {
                    match argument_lists.get(arguments) {
                        Some(known) => *arguments = Arc::clone(known),
                        None => _ = argument_lists.insert(arguments.clone()),
                    }
                }
                row
            }));
            if top.is_some_and(|top| rows.len() / 2 > top.max(4096)) {
                settle(&mut rows);
            }
            Ok(())
        })?;
        settle(&mut rows);
        Ok((rows, outcome))
    }

    /// Explains a result that could be taken for more than it is.
    fn conclude(&self, outcome: &Outcome) -> Status {
        let [matched, undecided, passed_over] = [&self.matched, &self.undecided, &self.passed_over]
            .map(|count| count.load(Ordering::Relaxed));
        if undecided > 0 {
            let kernels = counted(undecided, "kernel");
            message::warning(format_args!(
                "{kernels} left out, since the file does not say whether they spill"
            ));
        }
        if matched > 0 || outcome.status() != Status::Done {
            return outcome.status();
        }
        if let Some(regex) = self.args.name.as_ref().filter(|_| !self.args.spilling) {
            message::error(format_args!("no kernel matches '{regex}'"));
            return Status::Finding;
        }
        if self.args.spilling {
            message::note("no kernel is known to spill");
        } else if passed_over > 0 {
            message::note(format_args!(
                "no kernels in machine code; passed over {} of PTX, bitcode, SPIR-V or LTO-IR (--ptx lists PTX entry points)",
                counted(passed_over, "image")
            ));
        } else if outcome.notes.is_empty() {
            message::note("the device code has no kernels");
        }
        Status::Done
    }
}
