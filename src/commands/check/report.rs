use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use gpu_code_object::Gpu;
use obundle_core::internal::coverage::Verdict;
use obundle_core::internal::names::Name;
use obundle_core::internal::wording::{and_more, counted, gpu_label, grouped};
use obundle_core::{FileName, Location};
use serde::Serialize;

use super::budget::{Budget, Violation};
use super::{Answer, Args, Findings};
use crate::gpus::assumption;
use crate::outcome::Outcome;
use crate::printable::Printable;
use crate::report::Align::{Left, Right};
use crate::report::{BAD, DOUBTFUL, Format, GOOD, HEADING, Out, Sheet, Table, shortened};

/// What fits a screen. `--long` shows the rest.
const MAX_FILES: usize = 8;
const MAX_MISSING: usize = 3;
const MAX_VIOLATIONS: usize = 8;

#[derive(Default, Serialize)]
struct ResultRow<'a> {
    #[serde(flatten)]
    file: FileName,
    gpu: String,
    verdict: &'static str,
    reason: String,
    missing_kernels: &'a [Name],
    assumed: Vec<&'static str>,
    otherwise: Vec<OtherVerdict>,
}

#[derive(Serialize)]
struct OtherVerdict {
    gpu: String,
    verdict: &'static str,
}

#[derive(Default, Serialize)]
struct ViolationRow<'a> {
    #[serde(flatten)]
    location: Location,
    target: Option<&'a str>,
    name: Option<&'a Name>,
    budget: &'static str,
    limit: u64,
    value: Option<u32>,
}

pub fn print_sheet(
    findings: &Findings,
    format: Format,
    has_gpus: bool,
    outcome: &Outcome,
) -> io::Result<()> {
    let other = |(gpu, verdict): &(Gpu, Verdict)| OtherVerdict {
        gpu: gpu.to_string(),
        verdict: verdict.name(),
    };
    let results = findings.answers.iter().map(|answer| ResultRow {
        file: FileName(answer.file.clone()),
        gpu: answer.gpu.to_string(),
        verdict: answer.judgement.verdict.name(),
        reason: answer.full_reason(),
        missing_kernels: &answer.judgement.missing,
        assumed: answer.gpu.assumed_features(),
        otherwise: answer.otherwise.iter().map(other).collect(),
    });
    let violations = findings.violations.iter().map(|violation| ViolationRow {
        location: Location::clone(&violation.location),
        target: violation.target.as_deref(),
        name: violation.name.as_ref(),
        budget: violation.budget.name(),
        limit: violation.limit,
        value: violation.value,
    });
    let mut sheet = Sheet::new(format)?;
    if format == Format::Json || has_gpus {
        sheet.array("results", results)?;
    }
    if format == Format::Json || !has_gpus {
        sheet.array("violations", violations)?;
    }
    sheet.finish(outcome)
}

pub fn print_text(
    findings: &Findings,
    args: &Args,
    gpus: &[Gpu],
    outcome: &Outcome,
) -> io::Result<()> {
    let mut out = Out::new().wide(args.long);
    let mut separator = "";
    for gpu in gpus {
        write!(out, "{}", std::mem::replace(&mut separator, "\n"))?;
        let answers = findings.answers.iter().filter(|answer| answer.gpu == *gpu);
        print_answers(&mut out, gpu, answers.collect(), args.long)?;
    }
    if args.budgets.are_set() {
        write!(out, "{separator}")?;
        match findings.violations.is_empty() {
            true => print_no_violations(&mut out, findings.budgeted, outcome)?,
            false => print_violations(&mut out, findings, args.long)?,
        }
    }
    // With a GPU, the answers have already said which files have no device code.
    if gpus.is_empty() {
        out.finish(outcome)
    } else {
        out.flush()
    }
}

fn print_answers(
    out: &mut Out,
    gpu: &Gpu,
    mut answers: Vec<&Answer>,
    long: bool,
) -> io::Result<()> {
    let assumed = assumption(gpu)
        .map(|features| format!(", assuming {features}"))
        .unwrap_or_default();
    writeln!(
        out,
        "{}{assumed}",
        out.screen.paint(HEADING, gpu_label(gpu))
    )?;
    let is_cut = !long && answers.len() > MAX_FILES;
    if is_cut {
        answers.sort_by_key(|answer| Reverse(answer.judgement.verdict));
    }
    for answer in answers
        .iter()
        .take(if is_cut { MAX_FILES } else { usize::MAX })
    {
        let (verdict, missing) = (answer.judgement.verdict, &answer.judgement.missing);
        let style = match verdict {
            Verdict::HostOnly | Verdict::Native => GOOD,
            Verdict::Jit | Verdict::Unknown => DOUBTFUL,
            Verdict::Partial | Verdict::No => BAD,
        };
        let word = out
            .screen
            .paint(style, format_args!("{:9}", verdict.name()));
        writeln!(
            out,
            "  {word}  {}: {}",
            Printable(&answer.file),
            Printable(&answer.judgement.reason)
        )?;
        if let Some(alternative) = answer.alternative() {
            writeln!(out, "{:13}{alternative}", "")?;
        }
        let shown = match (long, verdict, is_cut) {
            (true, ..) => missing.len(),
            (_, Verdict::Partial, false) => missing.len().min(MAX_MISSING),
            _ => 0,
        };
        for name in &missing[..shown] {
            let line = format!("{:13}missing: {}", "", Printable(name.shown()));
            writeln!(out, "{}", shortened(line, out.screen.width))?;
        }
        if 0 < shown && shown < missing.len() {
            writeln!(out, "{:13}{}", "", and_more(missing.len() - shown))?;
        }
    }
    if is_cut {
        let tally = answers.chunk_by(|a, b| a.judgement.verdict == b.judgement.verdict);
        let tally = tally.map(|same| {
            format!(
                "{} {}",
                grouped(same.len()),
                same[0].judgement.verdict.name()
            )
        });
        writeln!(
            out,
            "  {}: {}; --long lists them",
            counted(answers.len(), "file"),
            tally.collect::<Vec<_>>().join(", ")
        )?;
    }
    if !gpu.needs_every_container()
        && answers
            .iter()
            .any(|answer| answer.judgement.verdict == Verdict::Partial)
    {
        writeln!(
            out,
            "  A library that picks its kernels by GPU may never launch the missing ones; --allow-partial accepts that."
        )?;
    }
    let has_code = answers
        .iter()
        .any(|answer| answer.judgement.verdict != Verdict::HostOnly);
    if !assumed.is_empty() && has_code && answers.iter().all(|answer| answer.otherwise.is_empty()) {
        writeln!(out, "  No other setting changes the answer.")?;
    }
    Ok(())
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

fn print_violations(out: &mut Out, findings: &Findings, long: bool) -> io::Result<()> {
    let mut by_budget: BTreeMap<Budget, Vec<&Violation>> = BTreeMap::new();
    for violation in &findings.violations {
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
            counted(findings.budgeted, "kernel"),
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
