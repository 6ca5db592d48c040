//! The report by file.

use std::cmp::Reverse;
use std::io::{self, Write};

use clap::builder::styling::Style;
use gpu_code_object::Gpu;
use obundle_core::job::check::{Answer, Verdict, assumption};
use obundle_core::wording::{and_more, counted, grouped};

use super::needs_clause;
use crate::cli::report::{BAD, DOUBTFUL, GOOD, Out, shortened};
use crate::process::printable::Printable;

/// What fits a screen. `--long` shows the rest.
const MAX_FILES: usize = 8;
const MAX_MISSING: usize = 3;

pub fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::HostOnly | Verdict::Native => GOOD,
        Verdict::Jit | Verdict::Unknown => DOUBTFUL,
        Verdict::Partial | Verdict::No => BAD,
    }
}

pub fn print(out: &mut Out, gpu: &Gpu, all: &[Answer], long: bool) -> io::Result<()> {
    let mut answers = Vec::from_iter(all.iter().filter(|answer| answer.gpu == *gpu));
    let is_cut = !long && answers.len() > MAX_FILES;
    let rank = |answer: &&Answer| {
        let judgement = &answer.judgement;
        (
            judgement.is_other_vendor,
            is_cut.then_some(Reverse(judgement.verdict)),
        )
    };
    answers.sort_by_key(rank);
    for answer in answers
        .iter()
        .take(if is_cut { MAX_FILES } else { usize::MAX })
    {
        let missing = match (long, answer.judgement.verdict, is_cut) {
            (true, ..) => usize::MAX,
            (_, Verdict::Partial, false) => MAX_MISSING,
            _ => 0,
        };
        print_answer(out, answer, missing)?;
    }
    if is_cut {
        let tally = answers.chunk_by(|a, b| rank(a) == rank(b)).map(|same| {
            let judgement = &same[0].judgement;
            let whose = if judgement.is_other_vendor {
                " (the other vendor's)"
            } else {
                ""
            };
            format!(
                "{} {}{whose}",
                grouped(same.len()),
                judgement.verdict.name()
            )
        });
        let tally = Vec::from_iter(tally).join(", ");
        writeln!(
            out,
            "  {}: {tally}; --long lists them",
            counted(answers.len(), "file")
        )?;
    }
    if answers.iter().any(|answer| answer.judgement.is_selective) {
        writeln!(
            out,
            "  A library that picks its kernels by GPU may never launch the missing ones; --allow-partial and --by package accept that."
        )?;
    }
    let has_code = answers
        .iter()
        .any(|answer| answer.judgement.verdict != Verdict::HostOnly);
    if assumption(gpu).is_some()
        && has_code
        && answers.iter().all(|answer| answer.otherwise.is_empty())
    {
        writeln!(out, "  No other setting changes the answer.")?;
    }
    Ok(())
}

fn print_answer(out: &mut Out, answer: &Answer, max_missing: usize) -> io::Result<()> {
    let judgement = &answer.judgement;
    let (verdict, missing) = (judgement.verdict, &judgement.missing);
    let word = out
        .screen
        .paint(style(verdict), format_args!("{:9}", verdict.name()));
    let (file, reason) = (Printable(&answer.file), Printable(&judgement.reason));
    let needs = needs_clause(judgement.needs, &answer.gpu);
    writeln!(out, "  {word}  {file}: {reason}{needs}")?;
    if let Some(alternative) = answer.alternative() {
        writeln!(out, "{:13}{alternative}", "")?;
    }
    let shown = missing.len().min(max_missing);
    for name in &missing[..shown] {
        let line = format!("{:13}missing: {}", "", Printable(name.shown()));
        writeln!(out, "{}", shortened(line, out.screen.width))?;
    }
    if 0 < shown && shown < missing.len() {
        writeln!(out, "{:13}{}", "", and_more(missing.len() - shown))?;
    }
    Ok(())
}
