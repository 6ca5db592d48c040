//! Matches the kernels of two sides.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use regex::bytes::Regex;

use super::renames::{self, Variants};
use super::snapshot::{Instance, Snapshot, TargetName};
use super::{Change, Length, Report, Request, Unmatched, files};
use crate::kernel::figures::Field;
use crate::kernel::names::Name;

/// All of the report but `passes` and the remarks.
pub fn compare(old: &mut Snapshot, new: &mut Snapshot, request: &Request<'_>) -> Report {
    // A name recurs on every target, and matching it is slow.
    let verdicts: RefCell<HashMap<Name, bool>> = RefCell::default();
    let is_judged = |kernel: &Instance| {
        let matches = || matches_any(kernel, &request.names);
        request.names.is_empty()
            || *verdicts
                .borrow_mut()
                .entry(kernel.name.clone())
                .or_insert_with(matches)
    };
    let mut report = Report {
        targets_added: new.targets.difference(&old.targets).cloned().collect(),
        targets_removed: old.targets.difference(&new.targets).cloned().collect(),
        lost_in_files: files::lost_targets(
            old,
            new,
            (!request.names.is_empty()).then_some(&is_judged),
        ),
        length: Length {
            old: old.length,
            new: new.length,
        },
        ..Report::default()
    };

    let mut olds: HashMap<_, _> = variants(&mut old.kernels)
        .map(|it| (it[0].key(), it))
        .collect();
    let (mut pairs, mut added) = (Vec::new(), Vec::new());
    for variants in variants(&mut new.kernels) {
        match olds.remove(&variants[0].key()) {
            Some(old) => pairs.push((old, variants)),
            None => added.push(variants),
        }
    }
    let mut removed = olds.into_values().collect();
    let kept: Vec<_> = pairs.iter().map(|pair| pair.1).collect();
    pairs.extend(renames::take(&mut removed, &mut added, &kept));

    for (old, new) in pairs {
        if is_judged(&old[0]) || is_judged(&new[0]) {
            pair(&mut report, old, new);
        }
    }
    for change in &mut report.changed {
        change.is_allowed = matches_any(&change.old, &request.allowed)
            || matches_any(&change.new, &request.allowed);
    }
    report
        .changed
        .sort_by(|a, b| by_name(&a.new).cmp(&by_name(&b.new)));
    report.changed.sort_by_cached_key(|change| {
        let harm = [
            change.growth(Field::Scratch),
            -change.growth(Field::Occupancy),
            change.growth(Field::Registers).abs(),
        ];
        (change.class(), Reverse(harm))
    });

    let unmatched = |all: Vec<Variants<'_>>, is_added: bool| {
        let one = |variants: Variants<'_>| {
            let spilling = variants.iter().find(|it| it.figures.spills == Some(true));
            // On a target that is new as a whole there is nothing to be worse than.
            let is_regression =
                is_added && spilling.is_some_and(|it| old.targets.contains(it.target()));
            let kernel = spilling.unwrap_or(&variants[0]).clone();
            let is_allowed = is_regression && matches_any(&kernel, &request.allowed);
            Unmatched {
                kernel,
                is_added,
                is_regression,
                is_allowed,
            }
        };
        let mut all: Vec<_> = all
            .into_iter()
            .filter(|it| is_judged(&it[0]))
            .map(one)
            .collect();
        all.sort_by(|a, b| by_name(&a.kernel).cmp(&by_name(&b.kernel)));
        all
    };
    report.added = unmatched(added, true);
    report.removed = unmatched(removed, false);
    if !request.names.is_empty() {
        let has = |kernels: &[Unmatched], target: &TargetName| {
            kernels.iter().any(|it| it.kernel.target() == target)
        };
        report.targets_removed.retain(|it| has(&report.removed, it));
        report.targets_added.retain(|it| has(&report.added, it));
    }
    report
}

/// A kernel that was compiled into many units has a variant for each distinct result.
fn variants(kernels: &mut Vec<Instance>) -> impl Iterator<Item = Variants<'_>> {
    kernels.sort_by(|a, b| (a.key(), a.contents()).cmp(&(b.key(), b.contents())));
    kernels.dedup_by(|a, b| a.key() == b.key() && a.contents() == b.contents());
    kernels.chunk_by(|a, b| a.key() == b.key())
}

/// Pairs the variants of one kernel that the other side does not have. Each side has at least one.
fn pair(report: &mut Report, old: Variants<'_>, new: Variants<'_>) {
    let has_baseline = old[0].code_hash.is_none() || new[0].code_hash.is_none();
    let is_renamed = old[0].key() != new[0].key();
    let is_in = |variant: &Instance, others: Variants<'_>| {
        if has_baseline {
            let is_same = |other| {
                Change::new(variant, other).is_empty() && Change::new(other, variant).is_empty()
            };
            return others.iter().any(is_same);
        }
        !is_renamed
            && others
                .binary_search_by_key(&variant.contents(), Instance::contents)
                .is_ok()
    };
    let gone: Vec<_> = old.iter().filter(|it| !is_in(it, new)).collect();
    let fresh: Vec<_> = new.iter().filter(|it| !is_in(it, old)).collect();
    report.unchanged += new.len() - fresh.len();
    for index in 0..gone.len().max(fresh.len()) {
        let [before, after] = [&gone, &fresh].map(|it| it.get(index).or(it.last()).copied());
        report.changed.push(Change::new(
            before.unwrap_or(&old[old.len() - 1]),
            after.unwrap_or(&new[0]),
        ));
    }
}

fn by_name(kernel: &Instance) -> (&TargetName, &str) {
    (kernel.target(), kernel.name.as_str())
}

fn matches_any(kernel: &Instance, patterns: &[Regex]) -> bool {
    patterns.iter().any(|regex| kernel.name.matches(regex))
}
