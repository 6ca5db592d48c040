use std::io::{self, Write};

use clap::builder::styling::Style;
use obundle_core::Location;
use obundle_core::internal::figures::Field;
use obundle_core::internal::wording::{and_more, counted, grouped};
use serde::{Serialize, Serializer};

use super::compare::{Change, Class, Difference};
use super::snapshot::{Instance, TargetName};
use crate::outcome::Outcome;
use crate::printable::Printable;
use crate::report::Align::Left;
use crate::report::{BAD, Format, GOOD, HEADING, Out, Sheet, Table};

/// What fits a screen. `--long` shows the rest.
const MAX_REGRESSIONS: usize = 6;
const MAX_OTHERS: usize = 2;

#[derive(Default, Serialize)]
struct KernelRow<'a> {
    target: &'a str,
    name: &'a str,
    old: Option<&'a Location>,
    new: Option<&'a Location>,
}

impl<'a> KernelRow<'a> {
    fn new(named: &'a Instance, old: Option<&'a Instance>, new: Option<&'a Instance>) -> Self {
        KernelRow {
            target: named.origin.target.as_str(),
            name: named.name.as_str(),
            old: old.map(|instance| &instance.origin.location),
            new: new.map(|instance| &instance.origin.location),
        }
    }
}

#[derive(Default, Serialize)]
struct ChangeRow<'a> {
    #[serde(flatten)]
    kernel: KernelRow<'a>,
    code_changed: bool,
    #[serde(serialize_with = "by_key")]
    fields: Vec<(Field, Option<u32>, Option<u32>)>,
    regression: bool,
}

fn by_key<S: Serializer>(
    fields: &[(Field, Option<u32>, Option<u32>)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(
        fields
            .iter()
            .map(|(field, old, new)| (field.key(), [old, new])),
    )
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
        fields: change.fields().collect(),
        regression: change.class() == Class::Regression,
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

    if difference.is_empty() {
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
        if let Some(summary) = change.map(summary).filter(|summary| !summary.is_empty()) {
            write!(
                out,
                "{}",
                table.line(&["", "", &format!("  {summary}")], out.screen.unbounded())
            )?;
        }
    }
    if shown.len() < rows.len() {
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
    let stack = match (
        change.old.figures.scratch_is_lower_bound,
        change.new.figures.scratch_is_lower_bound,
    ) {
        (false, true) => Some("stack now unbounded".to_owned()),
        (true, false) => Some("stack now bounded".to_owned()),
        _ => None,
    };
    let parts = fields
        .into_iter()
        .map(|(field, old, new)| format!("{} {} -> {}", field.key(), show(old), show(new)));
    stack
        .into_iter()
        .chain(parts)
        .collect::<Vec<_>>()
        .join(", ")
}
