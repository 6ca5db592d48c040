use std::io::{self, Write};

use gpu_code_object::Needs;
use obundle_core::job::rewrite::{Saving, runtime_options};
use obundle_core::job::size::{Amount, By, Report, Row};
use obundle_core::wording::{byte_size, grouped, shell_word};
use serde::Serialize;

use super::Args;
use super::advice::advice;
use crate::cli::gpus::Runtimes;
use crate::cli::outcome::Outcome;
use crate::cli::report::Align::{Left, Right};
use crate::cli::report::{Format, HEADING, Out, Sheet, Table, shortened};
use crate::process::printable::Printable;

const BAR_WIDTH: usize = 12;

#[derive(Serialize)]
struct NamedRow<'a> {
    #[serde(flatten)]
    row: &'a Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    demangled: Option<&'a str>,
}

pub fn print_sheet(
    report: &Report,
    args: &Args,
    format: Format,
    outcome: &Outcome,
) -> io::Result<()> {
    let (mut sheet, blank) = (Sheet::new(format)?, Row::default());
    let named = |row| NamedRow {
        row,
        demangled: args.demangle.then(|| row.name.demangled()),
    };
    sheet.field("total", &report.total)?;
    sheet.field("device", &report.device)?;
    sheet.begin("rows", &named(&blank))?;
    report
        .rows
        .iter()
        .try_for_each(|row| sheet.row(&named(row)))?;
    if format == Format::Json {
        sheet.array("duplicates", report.duplicates.iter().cloned())?;
    }
    sheet.field("waste", &report.waste)?;
    if let Some(savings) = &report.savings {
        sheet.field("savings", savings)?;
    }
    sheet.field("passes", &report.passes)?;
    sheet.fields(&report.remarks)?;
    sheet.finish(outcome)
}

pub fn print_text(report: &Report, args: &Args, outcome: &Outcome) -> io::Result<()> {
    let mut out = Out::new().wide(args.wide);
    if report.device.size == 0 && !(outcome.notes.is_empty() && outcome.errors.is_empty()) {
        return out.finish(outcome);
    }
    let (unit, heading) = match args.by {
        By::Target => ("IMAGES", "TARGET"),
        By::Kernel => ("COPIES", "KERNEL"),
        By::Template => ("KERNELS", "TEMPLATE"),
        By::Section => ("COUNT", "SECTION"),
        By::Category => ("COUNT", "CATEGORY"),
        By::File => ("IMAGES", "FILE"),
    };
    let mut table = Table::new([
        ("STORED", Right),
        ("SHARE", Right),
        ("", Left),
        ("SIZE", Right),
        (unit, Right),
        (heading, Left),
    ]);
    table.has_paths = args.by == By::File;
    let largest = report.rows.iter().map(|row| row.amount.stored).max();
    let percent = |bytes: u64| format!("{:.1}%", 100.0 * bytes as f64 / report.total.max(1) as f64);
    let mut push = |Amount { stored, size }, bar, count: Option<u64>, name: &str| {
        let count = count.map(grouped).unwrap_or_default();
        table.push([
            byte_size(stored),
            percent(stored),
            bar,
            byte_size(size),
            count,
            name.to_owned(),
        ]);
    };
    for row in &report.rows {
        if row.amount != Amount::default() || row.count.is_some() {
            let bar = bar(row.amount.stored, largest.unwrap_or(0));
            push(row.amount, bar, row.count, row.name.shown());
        }
    }
    let sum = report.rows.iter().map(|row| row.amount).sum();
    push(sum, String::new(), None, "total");
    table.print(&mut out)?;

    let advice = advice(report);
    if !advice.is_empty() {
        let heading = out.screen.paint(HEADING, "Could be saved");
        writeln!(out, "\n{heading} (the amounts overlap)")?;
    }
    for advice in &advice {
        writeln!(out, "{:>9}  {}", byte_size(advice.saving), advice.text)?;
        for example in advice.examples {
            let name = Printable(example.name.shown());
            let line = format!("{:>20}  {name}", byte_size(example.amount.stored));
            writeln!(out, "{}", shortened(line, out.screen.width))?;
        }
    }
    if let Some(steps) = report.savings.as_ref().filter(|it| !it.is_empty()) {
        print_steps(&mut out, steps, report.total, args)?;
    }
    out.finish(outcome)
}

fn print_steps(out: &mut Out, steps: &[Saving], total: u64, args: &Args) -> io::Result<()> {
    let mut table = Table::new([("SAVES", Right), ("LEAVES", Right), ("STEP", Left)]);
    let mut left = total;
    for step in steps {
        left = left.saturating_sub(step.bytes);
        table.push([byte_size(step.bytes), byte_size(left), step.option.clone()]);
    }
    writeln!(out)?;
    table.print(out)?;
    let paths = args.inputs.paths.iter();
    let mut words = vec!["obundle prune".to_owned()];
    words.extend(paths.map(|path| shell_word(path)));
    for glob in &args.inputs.options.exclude {
        words.push(format!("--exclude {}", shell_word(glob.as_ref())));
    }
    for gpu in &args.gpu.gpus {
        words.push(format!("--keep {}", shell_word(gpu.as_ref())));
    }
    words.extend(steps[1..].iter().map(|step| step.option.clone()));
    // A step names a newer runtime than was given.
    let has = |words: &[String], option: &str| words.iter().any(|it| it.contains(option));
    let Runtimes { rocm, driver } = args.gpu.runtimes;
    let rocm = rocm.filter(|_| !has(&words, "--rocm "));
    let driver = driver.filter(|_| !has(&words, "--driver "));
    words.extend(Some(runtime_options(Needs::new(rocm, driver))).filter(|it| !it.is_empty()));
    writeln!(out, "\n{} -o OUT", Printable(words.join(" ")))
}

fn bar(value: u64, largest: u64) -> String {
    let eighths = (value as f64 / largest.max(1) as f64 * (8 * BAR_WIDTH) as f64).round() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    "█".repeat(eighths / 8) + tip
}
