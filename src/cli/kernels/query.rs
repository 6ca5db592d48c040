//! Finds the kernels that were asked for, in order.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use gpu_code_object::{CodeObject, Kernel};
use obundle_core::kernel::figures::{Field, Figures};
use obundle_core::kernel::names::Names;
use obundle_core::kernel::rows::{Argument, KernelRow};
use obundle_core::wording::counted;
use obundle_core::{Cause, Checks, Container, ImageInfo, Kind, Reader};

use super::Args;
use super::encode::Encoder;
use super::row::{Origin, Row};
use crate::cli::figure_options::SortKey;
use crate::cli::outcome::Outcome;
use crate::cli::reading::Reading;
use crate::cli::report::Sheet;
use crate::cli::status::Status;
use crate::process::message;

pub struct Query<'a> {
    args: &'a Args,
    reading: Reading,
    names: Names,
    matched: AtomicU64,
    /// Kernels that `--spilling` had to leave out because their file does not tell.
    undecided: AtomicU64,
    /// Images that have kernels of another sort, or that cannot be read for theirs.
    passed_over: AtomicU64,
}

impl<'a> Query<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        Ok(Query {
            args,
            reading: args.inputs.reading(Checks::Streams)?,
            names: Names::default(),
            matched: 0.into(),
            undecided: 0.into(),
            passed_over: 0.into(),
        })
    }

    /// Calls `take` with the matching kernels of each image.
    fn visit(
        &self,
        container: &Container,
        reader: &mut Reader,
        mut take: impl FnMut(Origin, &[Kernel<'_>]) -> Result<(), Cause>,
    ) {
        let is_wanted = |kind: Kind| kind.is_machine_code() || kind == Kind::Ptx && self.args.ptx;
        let is_other_code = |kind: Kind| {
            !is_wanted(kind)
                && matches!(kind, Kind::Ptx | Kind::Bitcode | Kind::Spirv | Kind::LtoIr)
        };
        let others = container
            .selected()
            .filter(|image| is_other_code(image.kind));
        add(&self.passed_over, others.count());
        let is_read = |image: &ImageInfo| image.is_selected && is_wanted(image.kind);
        reader.read(container, is_read, |image, payload| {
            let object = CodeObject::parse(payload)?;
            let mut kernels = container.kernels(&object)?;
            kernels.retain(|kernel| self.admits(kernel));
            if kernels.is_empty() {
                return Ok(());
            }
            add(&self.matched, kernels.len());
            let target = image.label.as_ref().unwrap_or(object.target()).clone();
            let origin = Origin {
                location: container.location_of(image),
                target_name: target.to_string(),
                target,
                kind: image.kind,
            };
            take(origin, &kernels)
        });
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
                add(&self.undecided, is_named().into());
                false
            }
        }
    }

    fn arguments(&self, kernel: &Kernel<'_>) -> Result<Option<Arc<[Argument]>>, Cause> {
        match self.args.args {
            true => Argument::all_of(kernel),
            false => Ok(None),
        }
    }

    /// The fast path: rows are encoded where they are read, and no name is copied twice.
    pub fn stream_encoded(&self, encoder: &Encoder, sheet: &mut Sheet) -> Result<Outcome> {
        let inspect =
            |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Vec<u8>)| {
                self.visit(container, reader, |origin, kernels| {
                    let mut image = encoder.begin_image(&origin, kernels);
                    for kernel in kernels {
                        let interned = self.args.demangle.then(|| self.names.intern(kernel.name));
                        let figures = Figures::of(kernel, self.args.launch.launch());
                        let arguments = self.arguments(kernel)?;
                        image.add(&KernelRow {
                            demangled: interned.as_ref().map(|name| name.demangled()),
                            args: Some(arguments.as_deref()),
                            ..origin.sheet_row(kernel.name, figures)
                        });
                    }
                    emit(image.finish());
                    Ok(())
                });
            };
        self.reading
            .items(inspect, |encoded| Ok(sheet.write_encoded(&encoded)?))
    }

    /// Calls `take` with the rows of each image.
    pub fn rows(&self, take: impl FnMut(Vec<Row>) -> Result<()>) -> Result<Outcome> {
        let shows_all_demangled =
            self.args.report.format().is_none() && !self.args.mangled && self.args.top.is_none();
        let inspect =
            |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Vec<Row>)| {
                self.visit(container, reader, |origin, kernels| {
                    let origin = Arc::new(origin);
                    let is_alone = kernels.len() == 1 || self.args.top == Some(1);
                    let row = |kernel: &Kernel<'_>| {
                        let name = self.names.intern(kernel.name);
                        if shows_all_demangled {
                            // Done now, on a worker, and remembered.
                            name.demangled();
                        }
                        let launch = self.args.launch.launch();
                        let next_step = is_alone.then(|| kernel.next_step(launch)).flatten();
                        Ok(Row {
                            origin: origin.clone(),
                            name,
                            figures: Figures::of(kernel, launch),
                            arguments: self.arguments(kernel)?,
                            next_step: next_step.map(Box::new),
                        })
                    };
                    kernels
                        .iter()
                        .map(row)
                        .collect::<Result<_, Cause>>()
                        .map(&mut *emit)
                });
            };
        self.reading.items(inspect, take)
    }

    pub fn sorted(&self, key: SortKey, top: Option<usize>) -> Result<(Vec<Row>, Outcome)> {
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
    pub fn conclude(&self, outcome: &Outcome) -> Status {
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

fn add(counter: &AtomicU64, more: usize) {
    counter.fetch_add(more as u64, Ordering::Relaxed);
}
