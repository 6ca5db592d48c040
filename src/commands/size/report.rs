use std::io::{self, Write};

use super::advice::advice;
use super::amount::Amount;
use super::tally::Summary;
use super::{Args, By};
use crate::printable::Printable;
use crate::report::Align::{Left, Right};
use crate::report::{Format, HEADING, Out, Sheet, Table, Value, shortened};
use crate::walk::Outcome;
use crate::wording::{byte_size, grouped};

const BAR_WIDTH: usize = 12;

pub fn print_sheet(
    summary: &Summary,
    args: &Args,
    format: Format,
    outcome: &Outcome,
) -> io::Result<()> {
    let amount = |amount: Amount| {
        vec![
            ("stored_size", amount.stored.into()),
            ("size", amount.size.into()),
        ]
    };
    let mut sheet = Sheet::new(format)?;
    sheet.field("total", summary.total)?;
    sheet.field("device", Value::Object(amount(summary.device)))?;
    sheet.begin(
        "rows",
        ["name", "stored_size", "size", "count"]
            .into_iter()
            .chain(args.demangle.then_some("demangled")),
    )?;
    for row in &summary.rows {
        let count = Some(row.count).filter(|count| *count > 0);
        let values = [
            row.name.as_str().into(),
            row.amount.stored.into(),
            row.amount.size.into(),
            count.into(),
        ];
        sheet.row(
            values
                .into_iter()
                .chain(args.demangle.then(|| row.name.demangled().into())),
        )?;
    }
    if format == Format::Json {
        sheet.begin("duplicates", ["name", "copies", "stored_size", "size"])?;
        for (name, repeats) in &summary.repeats {
            sheet.row([
                name.as_str().into(),
                repeats.copies.into(),
                repeats.amount.stored.into(),
                repeats.amount.size.into(),
            ])?;
        }
    }
    let waste = vec![
        ("debug", Value::Object(amount(summary.debug))),
        ("duplicates", Value::Object(amount(summary.repeated()))),
        ("prelink", Value::Object(amount(summary.prelink))),
        ("compression_estimate", summary.compressible.into()),
    ];
    sheet.field("waste", Value::Object(waste))?;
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
