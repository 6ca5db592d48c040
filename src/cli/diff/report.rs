use std::io::{self, Write};

use clap::builder::styling::Style;
use gpu_code_object::Limiter;
use obundle_core::kernel::figures::Field;
use obundle_core::wording::{and_more, counted, grouped};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::change::{Change, Class};
use super::compare::Difference;
use super::snapshot::{Instance, Place, TargetName};
use crate::cli::outcome::Outcome;
use crate::cli::report::Align::Left;
use crate::cli::report::{BAD, Format, GOOD, HEADING, Out, Sheet, Table};
use crate::process::printable::Printable;

/// What fits a screen. `--long` shows the rest.
const MAX_REGRESSIONS: usize = 6;
const MAX_OTHERS: usize = 2;

#[derive(Default, Serialize)]
struct KernelRow<'a> {
    target: &'a str,
    name: &'a str,
    old: Option<&'a Place>,
    new: Option<&'a Place>,
}

impl<'a> KernelRow<'a> {
    fn new(named: &'a Instance, old: Option<&'a Instance>, new: Option<&'a Instance>) -> Self {
        KernelRow {
            target: named.origin.target.as_str(),
            name: named.name.as_str(),
            old: old.map(|instance| &instance.origin.place),
            new: new.map(|instance| &instance.origin.place),
        }
    }
}

#[derive(Default, Serialize)]
struct ChangeRow<'a> {
    #[serde(flatten)]
    kernel: KernelRow<'a>,
    old_name: Option<&'a str>,
    code_changed: Option<bool>,
    #[serde(serialize_with = "changed_fields")]
    fields: Option<&'a Change<'a>>,
    limiter: Option<&'static str>,
    regression: bool,
    allowed: bool,
    code_diff: Option<&'a str>,
}

/// `{"registers": [old, new]}`.
fn changed_fields<S: Serializer>(
    change: &Option<&Change<'_>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    for (field, old, new) in change.iter().flat_map(|change| change.fields()) {
        map.serialize_entry(field.key(), &[old, new])?;
    }
    if let Some(limiters) = change.and_then(Change::limiters) {
        map.serialize_entry("limiter", &limiters.map(|it| it.map(Limiter::key)))?;
    }
    map.end()
}

pub fn print_json(difference: &Difference<'_>, outcome: &Outcome) -> io::Result<()> {
    let mut sheet = Sheet::new(Format::Json)?;
    for (key, targets) in [
        ("targets_added", &difference.targets_added),
        ("targets_removed", &difference.targets_removed),
    ] {
        sheet.field(
            key,
            &Vec::from_iter(targets.iter().map(|target| target.as_str())),
        )?;
    }
    sheet.array(
        "added",
        difference
            .added
            .iter()
            .map(|new| KernelRow::new(new, None, Some(new))),
    )?;
    sheet.array(
        "removed",
        difference
            .removed
            .iter()
            .map(|old| KernelRow::new(old, Some(old), None)),
    )?;
    let changed = difference.changed.iter().map(|change| ChangeRow {
        kernel: KernelRow::new(change.new, Some(change.old), Some(change.new)),
        code_changed: change.code_changed(),
        old_name: change.is_renamed().then(|| change.old.name.as_str()),
        fields: Some(change),
        limiter: change.new.figures.limiter.map(Limiter::key),
        regression: change.is_regression(),
        allowed: change.class() == Class::AllowedRegression,
        code_diff: change.code_diff.as_deref(),
    });
    sheet.array("changed", changed)?;
    sheet.field("unchanged", &difference.unchanged)?;
    sheet.finish(outcome)
}

pub fn print_text(difference: &Difference<'_>, long: bool, outcome: &Outcome) -> io::Result<()> {
    let mut out = Out::new().wide(long);
    let lists = [
        ("Targets lost", BAD, &difference.targets_removed),
        ("Targets gained", GOOD, &difference.targets_added),
    ];
    for (title, style, targets) in lists.into_iter().filter(|list| !list.2.is_empty()) {
        let names: Vec<&str> = targets.iter().map(|target| target.as_str()).collect();
        writeln!(
            out,
            "{}: {}\n",
            out.screen.paint(style, title),
            Printable(names.join(", "))
        )?;
    }

    let sections = [
        ("Regressions", changes(difference, Class::Regression)),
        (
            "Allowed regressions",
            changes(difference, Class::AllowedRegression),
        ),
        (
            "Removed",
            apart_from(&difference.removed, &difference.targets_removed),
        ),
        (
            "Added",
            apart_from(&difference.added, &difference.targets_added),
        ),
        (
            "Changed in resources",
            changes(difference, Class::Resources),
        ),
        ("Renamed", changes(difference, Class::Renamed)),
        (
            "Changed in code alone",
            changes(difference, Class::CodeAlone),
        ),
    ];
    for (index, (title, rows)) in sections.iter().enumerate() {
        let (style, usual) = if index == 0 {
            (BAD, MAX_REGRESSIONS)
        } else {
            (HEADING, MAX_OTHERS)
        };
        let limit = if long { usize::MAX } else { usual };
        print_section(&mut out, title, style, rows, limit)?;
    }
    let moved = changes(difference, Class::AddressesAlone);
    let title = "Changed in addresses or encodings alone";
    print_section(
        &mut out,
        title,
        HEADING,
        &moved,
        if long { usize::MAX } else { 0 },
    )?;
    for diff in difference
        .changed
        .iter()
        .filter_map(|change| change.code_diff.as_deref())
    {
        print_code_diff(&mut out, diff)?;
    }

    if difference.is_empty() && difference.unchanged == 0 {
        writeln!(out, "There are no kernels to compare.")?;
    } else if difference.is_empty() {
        writeln!(
            out,
            "No differences in {}.",
            counted(difference.unchanged, "kernel")
        )?;
    } else {
        let [added, removed, changed, unchanged] = [
            difference.added.len(),
            difference.removed.len(),
            difference.changed.len(),
            difference.unchanged,
        ]
        .map(grouped);
        let has_same_targets =
            difference.targets_added.is_empty() && difference.targets_removed.is_empty();
        let scope = if has_same_targets {
            ""
        } else {
            " (lost and gained ones too)"
        };
        writeln!(
            out,
            "Kernels, once per target{scope}: {added} added, {removed} removed, {changed} changed, {unchanged} the same."
        )?;
    }
    out.finish(outcome)
}

fn print_code_diff(out: &mut Out, diff: &str) -> io::Result<()> {
    for (index, line) in diff.lines().enumerate() {
        let style = match (index, line.as_bytes()) {
            (0 | 1, _) => HEADING,
            (_, [b'-', ..]) => BAD,
            (_, [b'+', ..]) => GOOD,
            _ => Style::new(),
        };
        writeln!(out, "{}", out.screen.paint(style, line))?;
    }
    if diff.is_empty() {
        Ok(())
    } else {
        writeln!(out)
    }
}

type Row<'a> = (&'a Instance, Option<&'a Change<'a>>);

fn changes<'a>(difference: &'a Difference<'a>, class: Class) -> Vec<Row<'a>> {
    let changes = difference.changed.iter();
    let of_class = changes.filter(|change| change.class() == class);
    of_class.map(|change| (change.new, Some(change))).collect()
}

/// The kernels of a target that came or went as a whole go without saying.
fn apart_from<'a>(kernels: &[&'a Instance], targets: &[&TargetName]) -> Vec<Row<'a>> {
    let others = kernels
        .iter()
        .filter(|kernel| targets.binary_search(&&kernel.origin.target).is_err());
    others.map(|kernel| (*kernel, None)).collect()
}

fn print_section(
    out: &mut Out,
    title: &str,
    style: Style,
    rows: &[Row<'_>],
    limit: usize,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "{} ({})",
        out.screen.paint(style, title),
        grouped(rows.len())
    )?;
    let mut table = Table::new([("", Left), ("", Left), ("", Left)]);
    let shown = &rows[..rows.len().min(limit)];
    shown
        .iter()
        .for_each(|(kernel, _)| table.fit(&["", kernel.origin.target.as_str(), ""]));
    for (kernel, change) in shown {
        write!(
            out,
            "{}",
            table.line(
                &["", kernel.origin.target.as_str(), kernel.name.shown()],
                out.screen
            )
        )?;
        if let Some(change) = change.filter(|change| change.is_renamed()) {
            let was = format!("  was {}", change.old.name.shown());
            write!(out, "{}", table.line(&["", "", &was], out.screen))?;
        }
        if let Some(summary) = change.map(summary).filter(|summary| !summary.is_empty()) {
            write!(
                out,
                "{}",
                table.line(&["", "", &format!("  {summary}")], out.screen.unbounded())
            )?;
        }
    }
    if (1..rows.len()).contains(&shown.len()) {
        writeln!(out, "  {}", and_more(rows.len() - shown.len()))?;
    }
    writeln!(out)
}

/// `scratch 0 -> 80, occupancy 8 -> 4`, with what makes a regression first.
fn summary(change: &Change<'_>) -> String {
    let show = |value: Option<u32>| value.map_or("?".to_owned(), |value| value.to_string());
    let mut fields: Vec<_> = change.fields().collect();
    fields.sort_by_key(|(field, ..)| match field {
        Field::Scratch
        | Field::Occupancy
        | Field::VgprSpills
        | Field::SgprSpills
        | Field::SpillInstructions => 0,
        Field::CodeSize => 2,
        _ => 1,
    });
    let stack = change
        .is_now_unbounded()
        .map(|is_unbounded| match is_unbounded {
            true => "stack now unbounded".to_owned(),
            false => "stack now bounded".to_owned(),
        });
    let key = |limiter: Option<Limiter>| limiter.map_or("none", Limiter::key);
    let limiter = match (change.limiters(), change.new.figures.limiter) {
        (Some([old, new]), _) => Some(format!("limiter {} -> {}", key(old), key(new))),
        (None, Some(limiter)) if change.growth(Field::Occupancy) != 0 => {
            Some(format!("limiter {}", limiter.key()))
        }
        _ => None,
    };
    let parts = fields
        .into_iter()
        .map(|(field, old, new)| format!("{} {} -> {}", field.key(), show(old), show(new)));
    stack
        .into_iter()
        .chain(parts)
        .chain(limiter)
        .collect::<Vec<_>>()
        .join(", ")
}
