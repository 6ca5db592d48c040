use std::io::{self, Write};

use clap::builder::styling::Style;
use obundle_core::job::diff::{Change, Class, Instance, Length, Report, TargetName, Unmatched};
use obundle_core::wording::{and_more, byte_size, counted, grouped};

use crate::cli::outcome::Outcome;
use crate::cli::report::Align::Left;
use crate::cli::report::{BAD, Format, GOOD, HEADING, Out, Sheet, Table};
use crate::process::printable::Printable;

/// What fits a screen. `--long` shows the rest.
const MAX_REGRESSIONS: usize = 6;
const MAX_OTHERS: usize = 2;

pub fn print_json(report: &Report, outcome: &Outcome) -> io::Result<()> {
    let mut sheet = Sheet::new(Format::Json)?;
    sheet.field("targets_added", &report.targets_added)?;
    sheet.field("targets_removed", &report.targets_removed)?;
    sheet.field("lost_in_files", &report.lost_in_files)?;
    for (key, kernels) in [("added", &report.added), ("removed", &report.removed)] {
        sheet.begin(key, &Unmatched::blank())?;
        kernels.iter().try_for_each(|row| sheet.row(row))?;
    }
    sheet.begin("changed", &Change::blank())?;
    report.changed.iter().try_for_each(|row| sheet.row(row))?;
    sheet.field("unchanged", &report.unchanged)?;
    sheet.field("length", &report.length)?;
    sheet.field("passes", &report.passes)?;
    sheet.fields(&report.remarks)?;
    sheet.finish(outcome)
}

pub fn print_text(report: &Report, long: bool, outcome: &Outcome) -> io::Result<()> {
    let mut out = Out::new().wide(long);
    let lists = [
        ("Targets lost", BAD, &report.targets_removed),
        ("Targets gained", GOOD, &report.targets_added),
    ];
    for (title, style, targets) in lists.into_iter().filter(|list| !list.2.is_empty()) {
        let names: Vec<&str> = targets.iter().map(TargetName::as_str).collect();
        let title = out.screen.paint(style, title);
        writeln!(out, "{title}: {}\n", Printable(names.join(", ")))?;
    }

    let lost = report.lost_in_files.iter().map(|it| {
        let members: String = it.members.iter().map(|name| format!("({name})")).collect();
        Row::File(&it.target, format!("{}{members}", it.path))
    });
    let changes = |class| {
        let changes = report.changed.iter().filter(|it| it.class() == class);
        changes.map(Row::Change).collect::<Vec<_>>()
    };
    let spilling = |is_allowed| {
        let added = report.added.iter().filter(move |it| it.is_regression);
        added
            .filter(move |it| it.is_allowed == is_allowed)
            .map(|it| Row::Spilling(&it.kernel))
    };
    let regressions = |class, is_allowed| {
        changes(class)
            .into_iter()
            .chain(spilling(is_allowed))
            .collect()
    };
    let sections = [
        (
            "Targets lost in single files",
            MAX_REGRESSIONS,
            lost.collect(),
        ),
        (
            "Regressions",
            MAX_REGRESSIONS,
            regressions(Class::Regression, false),
        ),
        (
            "Allowed regressions",
            MAX_OTHERS,
            regressions(Class::AllowedRegression, true),
        ),
        (
            "Removed",
            MAX_OTHERS,
            apart_from(&report.removed, &report.targets_removed),
        ),
        (
            "Added",
            MAX_OTHERS,
            apart_from(&report.added, &report.targets_added),
        ),
        (
            "Changed in resources",
            MAX_OTHERS,
            changes(Class::Resources),
        ),
        ("Renamed", MAX_OTHERS, changes(Class::Renamed)),
        (
            "Changed in code alone",
            MAX_OTHERS,
            changes(Class::CodeAlone),
        ),
        (
            "Changed in addresses or encodings alone",
            0,
            changes(Class::AddressesAlone),
        ),
    ];
    for (title, limit, rows) in sections.iter().filter(|it| !it.2.is_empty()) {
        let style = if *limit == MAX_REGRESSIONS {
            BAD
        } else {
            HEADING
        };
        let title = out.screen.paint(style, title);
        writeln!(out, "{title} ({})", grouped(rows.len()))?;
        print_rows(&mut out, rows, if long { usize::MAX } else { *limit })?;
    }
    for diff in report.changed.iter().flat_map(|it| &it.code_diff) {
        print_code_diff(&mut out, diff)?;
    }
    writeln!(out, "{}", totals(report))?;
    if let Length {
        old: Some(old),
        new: Some(new),
    } = report.length
        && old != new
    {
        let percent = 100.0 * (new as f64 / old.max(1) as f64 - 1.0);
        let (old, new) = (byte_size(old), byte_size(new));
        writeln!(out, "Bytes: {old} -> {new} ({percent:+.1}%).")?;
    }
    out.finish(outcome)
}

fn totals(report: &Report) -> String {
    match (report.is_empty(), report.unchanged) {
        (true, 0) => "There are no kernels to compare.".into(),
        (true, count) => format!("No differences in {}.", counted(count, "kernel")),
        (false, unchanged) => {
            let counts = [
                report.added.len(),
                report.removed.len(),
                report.changed.len(),
            ];
            let ([added, removed, changed], same) = (counts.map(grouped), grouped(unchanged));
            let scope = match report.targets_added.len() + report.targets_removed.len() {
                0 => "",
                _ => " (lost and gained ones too)",
            };
            format!(
                "Kernels, once per target{scope}: {added} added, {removed} removed, {changed} changed, {same} the same."
            )
        }
    }
}

fn print_code_diff(out: &mut Out, diff: &str) -> io::Result<()> {
    for (index, line) in diff
        .lines()
        .chain((!diff.is_empty()).then_some(""))
        .enumerate()
    {
        let style = match (index, line.as_bytes()) {
            (0 | 1, _) => HEADING,
            (_, [b'-', ..]) => BAD,
            (_, [b'+', ..]) => GOOD,
            _ => Style::new(),
        };
        writeln!(out, "{}", out.screen.paint(style, line))?;
    }
    Ok(())
}

enum Row<'a> {
    File(&'a TargetName, String),
    Kernel(&'a Instance),
    Spilling(&'a Instance),
    Change(&'a Change),
}

/// The kernels of a target that came or went as a whole go without saying.
fn apart_from<'a>(kernels: &'a [Unmatched], targets: &[TargetName]) -> Vec<Row<'a>> {
    let is_shown =
        |it: &&Unmatched| !it.is_regression && targets.binary_search(it.kernel.target()).is_err();
    kernels
        .iter()
        .filter(is_shown)
        .map(|it| Row::Kernel(&it.kernel))
        .collect()
}

fn print_rows(out: &mut Out, rows: &[Row<'_>], limit: usize) -> io::Result<()> {
    let mut table = Table::new([("", Left); 3]);
    let shown = rows.iter().take(limit).map(|row| match row {
        Row::File(target, file) => (["", target.as_str(), file], row),
        Row::Kernel(it) | Row::Spilling(it) => (["", it.target().as_str(), it.name.shown()], row),
        Row::Change(Change { new, .. }) => (["", new.target().as_str(), new.name.shown()], row),
    });
    shown.clone().for_each(|(cells, _)| table.fit(&cells));
    for (cells, row) in shown {
        write!(out, "{}", table.line(&cells, out.screen))?;
        if let Row::Change(change) = row
            && change.is_renamed()
        {
            let was = format!("  was {}", change.old.name.shown());
            write!(out, "{}", table.line(&["", "", &was], out.screen))?;
        }
        let summary = match row {
            Row::Change(change) => format!("  {change}"),
            Row::Spilling(_) => "  added, and spills".to_owned(),
            _ => continue,
        };
        if !summary.trim().is_empty() {
            write!(
                out,
                "{}",
                table.line(&["", "", &summary], out.screen.unbounded())
            )?;
        }
    }
    if (1..rows.len()).contains(&limit) {
        writeln!(out, "  {}", and_more(rows.len() - limit))?;
    }
    writeln!(out)
}
