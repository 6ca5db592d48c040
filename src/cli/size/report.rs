use std::io::{self, Write};

use obundle_core::wording::{byte_size, grouped};
use serde::Serialize;

use super::advice::advice;
use super::amount::Amount;
use super::tally::Summary;
use super::{Args, By};
use crate::cli::outcome::Outcome;
use crate::cli::report::Align::{Left, Right};
use crate::cli::report::{Format, HEADING, Out, Sheet, Table, shortened};
use crate::process::printable::Printable;

const BAR_WIDTH: usize = 12;

#[derive(Default, Serialize)]
struct SizeRow<'a> {
    name: &'a str,
    #[serde(flatten)]
    amount: Amount,
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    demangled: Option<&'a str>,
}

#[derive(Default, Serialize)]
struct DuplicateRow<'a> {
    name: &'a str,
    copies: u64,
    #[serde(flatten)]
    amount: Amount,
}

#[derive(Serialize)]
struct WasteFields {
    debug: Amount,
    duplicates: Amount,
    prelink: Amount,
    compression_estimate: u64,
}

pub fn print_sheet(
    summary: &Summary,
    args: &Args,
    format: Format,
    outcome: &Outcome,
) -> io::Result<()> {
    let mut sheet = Sheet::new(format)?;
    sheet.field("total", &summary.total)?;
    sheet.field("device", &summary.device)?;
    let blank = SizeRow {
        demangled: args.demangle.then_some(""),
        ..SizeRow::default()
    };
    sheet.begin("rows", &blank)?;
    for row in &summary.rows {
        sheet.row(&SizeRow {
            name: row.name.as_str(),
            amount: row.amount,
            count: Some(row.count).filter(|count| *count > 0),
            demangled: args.demangle.then(|| row.name.demangled()),
        })?;
    }
    if format == Format::Json {
        let duplicates = summary.repeats.iter().map(|(name, repeats)| DuplicateRow {
            name: name.as_str(),
            copies: repeats.copies,
            amount: repeats.amount,
        });
        sheet.array("duplicates", duplicates)?;
    }
    let waste = WasteFields {
        debug: summary.debug,
        duplicates: summary.repeated(),
        prelink: summary.prelink,
        compression_estimate: summary.shrinkable.saving,
    };
    sheet.field("waste", &waste)?;
    sheet.finish(outcome)
}

pub fn print_text(summary: &Summary, args: &Args, outcome: &Outcome) -> io::Result<()> {
    let mut out = Out::new().wide(args.wide);
    if summary.device.size == 0 && !(outcome.notes.is_empty() && outcome.errors.is_empty()) {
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
    let largest = summary
        .rows
        .iter()
        .map(|row| row.amount.stored)
        .max()
        .unwrap_or(0);
    let percent =
        |bytes: u64| format!("{:.1}%", 100.0 * bytes as f64 / summary.total.max(1) as f64);
    let mut sum = Amount::default();
    for row in summary
        .rows
        .iter()
        .filter(|row| row.amount != Amount::default() || row.count > 0)
    {
        sum += row.amount;
        table.push([
            byte_size(row.amount.stored),
            percent(row.amount.stored),
            bar(row.amount.stored, largest),
            byte_size(row.amount.size),
            if row.count > 0 {
                grouped(row.count)
            } else {
                String::new()
            },
            row.name.shown().to_owned(),
        ]);
    }
    table.push([
        byte_size(sum.stored),
        percent(sum.stored),
        String::new(),
        byte_size(sum.size),
        String::new(),
        "total".into(),
    ]);
    table.print(&mut out)?;

    let advice = advice(summary);
    if !advice.is_empty() {
        writeln!(
            out,
            "\n{} (the amounts overlap)",
            out.screen.paint(HEADING, "Could be saved")
        )?;
    }
    for advice in &advice {
        writeln!(out, "{:>9}  {}", byte_size(advice.saving), advice.text)?;
        for (name, repeats) in advice.examples {
            let line = format!(
                "{:>20}  {}",
                byte_size(repeats.amount.stored),
                Printable(name.shown())
            );
            writeln!(out, "{}", shortened(line, out.screen.width))?;
        }
    }
    out.finish(outcome)
}

fn bar(value: u64, largest: u64) -> String {
    let eighths = (value as f64 / largest.max(1) as f64 * (8 * BAR_WIDTH) as f64).round() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    "█".repeat(eighths / 8) + tip
}
