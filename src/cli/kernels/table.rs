//! The kernel table, which is printed as it grows.

use std::io::{self, Write};
use std::path::PathBuf;

use gpu_code_object::Limiter;
use obundle_core::kernel::figures::Field;
use obundle_core::kernel::names::Name;
use obundle_core::kernel::rows::KernelRow;
use obundle_core::{Kind, Location};

use super::Args;
use crate::cli::outcome::Outcome;
use crate::cli::report::Align::{Left, Right};
use crate::cli::report::{Out, Table};
use crate::process::printable::Printable;

pub struct KernelTable {
    out: Out,
    table: Table,
    mangled: bool,
    shows_arguments: bool,
    named: Vec<PathBuf>,
    /// A location in the file that was printed last.
    last: Option<Location>,
    first_name: Option<Name>,
    /// What would raise the occupancy on each target, for as long as all rows are of one kernel.
    next_steps: Option<Vec<String>>,
}

impl KernelTable {
    pub fn new(args: &Args) -> KernelTable {
        let figures =
            ["REGS", "SGPRS", "SPILLS", "SCRATCH", "SHARED", "OCC"].map(|name| (name, Right));
        let table = Table::new([("TARGET", Left)].into_iter().chain(figures).chain([
            ("LIMITER   ", Left),
            ("  CODE", Right),
            ("KERNEL", Left),
        ]));
        KernelTable {
            out: Out::new().stopping_early().wide(args.wide),
            table,
            mangled: args.mangled,
            named: args.inputs.paths.clone(),
            last: None,
            shows_arguments: args.args,
            first_name: None,
            next_steps: Some(Vec::new()),
        }
    }

    /// Prints the kernels of one image, under a heading if they begin a file.
    pub fn print_image(&mut self, rows: &[KernelRow]) -> io::Result<()> {
        let Some(first) = rows.first() else {
            return Ok(());
        };
        let location = &first.origin.location;
        let is_same_file = |last: &Location| last.is_in_same_file(location);
        if !self.last.as_ref().is_some_and(is_same_file) {
            // The targets to come are not known yet, so there is room for the usual longest.
            let longest = match first.origin.kind {
                Kind::Amdgpu => "gfx90a:xnack-",
                _ => "sm_100a ptx",
            };
            self.table.fit(&[longest, ""]);
            self.table.fit(&[&first.origin.target_name, ""]);
            if self.last.replace(location.clone()).is_some() {
                writeln!(self.out)?;
            }
            self.out.print_heading(location)?;
            write!(self.out, "{}", self.table.heading(self.out.screen))?;
        }
        rows.iter().try_for_each(|row| self.print_row(row, ""))
    }

    /// Prints rows that come from anywhere, each with its file if there are several.
    pub fn print_sorted(&mut self, rows: &[KernelRow]) -> io::Result<()> {
        let Some(first) = rows.first() else {
            return Ok(());
        };
        let is_elsewhere =
            |row: &KernelRow| !row.origin.location.is_in_same_file(&first.origin.location);
        let has_several_files = rows.iter().any(is_elsewhere);
        let location = &first.origin.location;
        let is_named =
            location.members().is_empty() && self.named.iter().any(|path| path == location.path());
        if !has_several_files && !is_named {
            self.out.print_heading(location)?;
        }
        for row in rows {
            self.table.fit(&cells(row, String::new()));
        }
        write!(self.out, "{}", self.table.heading(self.out.screen))?;
        for row in rows {
            let file = has_several_files.then(|| row.origin.location.file_name() + ": ");
            self.print_row(row, &file.unwrap_or_default())?;
        }
        Ok(())
    }

    fn print_row(&mut self, row: &KernelRow, prefix: &str) -> io::Result<()> {
        let name = if self.mangled {
            row.name.as_str()
        } else {
            row.name.shown()
        };
        let line = self
            .table
            .line(&cells(row, format!("{prefix}{name}")), self.out.screen);
        self.out.write_all(line.as_bytes())?;
        self.note_next_step(row);
        if self.shows_arguments && row.arguments.is_none() {
            writeln!(
                self.out,
                "    arguments unknown: the kernel has no metadata"
            )?;
        }
        for argument in row.arguments.as_deref().unwrap_or_default() {
            let (offset, size) = (argument.offset, argument.size);
            write!(self.out, "    offset {offset:>4}  size {size:>3}")?;
            let words = [&argument.kind, &argument.type_name, &argument.name];
            for word in words.into_iter().flatten() {
                write!(self.out, "  {}", Printable(word))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn note_next_step(&mut self, row: &KernelRow) {
        if *self.first_name.get_or_insert_with(|| row.name.clone()) != row.name {
            self.next_steps = None;
        }
        if let (Some(lines), Some(step)) = (&mut self.next_steps, &row.next_step) {
            let line = format!("On {}, {step}.", row.origin.target_name);
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
    }

    pub fn finish(mut self, outcome: &Outcome) -> io::Result<()> {
        for line in self.next_steps.iter().flatten() {
            writeln!(self.out, "{}", Printable(line))?;
        }
        self.out.finish(outcome)
    }
}

/// `-` is "does not apply" and `?` is "the file does not say".
fn cells(row: &KernelRow, name: String) -> [String; 10] {
    let (figures, origin) = (&row.figures, &row.origin);
    let is_ptx = origin.kind == Kind::Ptx;
    let or = |value: Option<u32>, absent: &str| {
        value.map_or_else(|| absent.to_owned(), |value| value.to_string())
    };
    let unknown = if is_ptx { "-" } else { "?" };
    let show = |field| or(figures.get(field), unknown);
    let spills = match (
        figures.get(Field::VgprSpills),
        figures.get(Field::SgprSpills),
    ) {
        (Some(vector @ 1..), Some(0)) => format!("{vector}v"),
        (Some(0), Some(scalar @ 1..)) => format!("{scalar}s"),
        (Some(vector @ 1..), Some(scalar)) => format!("{vector}v{scalar}s"),
        _ => or(figures.spill_count(), unknown),
    };
    let no_limiter = figures.get(Field::Occupancy).map_or(unknown, |_| "-");
    let is_open_ended = figures.scratch_is_lower_bound && figures.get(Field::Scratch).is_some();
    [
        format!("{}{}", origin.target_name, if is_ptx { " ptx" } else { "" }),
        show(Field::Registers),
        or(figures.get(Field::Sgprs), "-"),
        spills,
        show(Field::Scratch) + if is_open_ended { "+" } else { "" },
        show(Field::Shared),
        show(Field::Occupancy),
        figures.limiter.map_or(no_limiter, Limiter::key).to_owned(),
        show(Field::CodeSize),
        name,
    ]
}
