//! The report on budgets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use obundle_core::job::check::{Budget, Report, Violation};
use obundle_core::wording::{and_more, counted, grouped};

use crate::cli::outcome::Outcome;
use crate::cli::report::Align::{Left, Right};
use crate::cli::report::{BAD, DOUBTFUL, GOOD, Out, Table};

/// What fits a screen. `--long` shows the rest.
const MAX_VIOLATIONS: usize = 8;

pub fn print(out: &mut Out, report: &Report, long: bool, outcome: &Outcome) -> io::Result<()> {
    match report.violations.is_empty() {
        true => print_no_violations(out, report.budgeted, outcome),
        false => print_violations(out, report, long),
    }
}

fn print_no_violations(out: &mut Out, kernels: u64, outcome: &Outcome) -> io::Result<()> {
    let verdict = match (kernels, outcome.errors.is_empty()) {
        (0, _) => return writeln!(out, "No kernels were found to hold to the budgets."),
        (_, true) => out.screen.paint(GOOD, "Within budget"),
        (_, false) => out
            .screen
            .paint(DOUBTFUL, "Within budget in what could be read"),
    };
    writeln!(out, "{verdict}: {} checked", counted(kernels, "kernel"))
}

fn print_violations(out: &mut Out, report: &Report, long: bool) -> io::Result<()> {
    let mut by_budget: BTreeMap<Budget, Vec<&Violation>> = BTreeMap::new();
    for violation in &report.violations {
        by_budget
            .entry(violation.budget)
            .or_default()
            .push(violation);
    }
    for (budget, mut violations) in by_budget {
        match budget {
            Budget::Occupancy => {
                violations.sort_by_key(|violation| violation.value.unwrap_or(u32::MAX))
            }
            _ => violations.sort_by_key(|violation| Reverse(violation.value)),
        }
        let unknown = violations
            .iter()
            .filter(|violation| violation.value.is_none())
            .count() as u64;
        let limit = if budget == Budget::Spills {
            String::new()
        } else {
            format!(" {}", violations[0].limit)
        };
        let flag = out
            .screen
            .paint(BAD, format_args!("--{}{limit}", budget.name()));
        let (broken, total) = (
            grouped(violations.len() as u64 - unknown),
            counted(report.budgeted, "kernel"),
        );
        let images = violations
            .iter()
            .filter(|violation| violation.name.is_none())
            .count() as u64;
        let doubts = [(unknown - images, "kernel"), (images, "unreadable image")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let doubt =
            match Vec::from_iter(doubts.map(|(count, noun)| counted(count, noun))).join(" and ") {
                doubts if doubts.is_empty() => doubts,
                doubts => format!(", unknown for {doubts} (--allow-unknown accepts that)"),
            };
        writeln!(out, "{flag}: broken by {broken} of {total}{doubt}")?;

        let mut table = Table::new([
            ("  VALUE", Right),
            ("TARGET", Left),
            ("FILE", Left),
            ("KERNEL", Left),
        ]);
        let shown = if long {
            violations.len()
        } else {
            violations.len().min(MAX_VIOLATIONS)
        };
        for violation in &violations[..shown] {
            table.push([
                violation
                    .value
                    .map_or("unknown".to_owned(), |value| value.to_string()),
                violation.target.as_deref().unwrap_or("-").to_owned(),
                violation.location.file_name(),
                violation
                    .name
                    .as_ref()
                    .map_or("(its kernels cannot be read)", |name| name.shown())
                    .to_owned(),
            ]);
        }
        table.print(out)?;
        if shown < violations.len() {
            writeln!(out, "  {}", and_more(violations.len() - shown))?;
        }
    }
    Ok(())
}
