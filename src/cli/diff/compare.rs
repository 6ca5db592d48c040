//! Matches the kernels of two sides.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;

use obundle_core::kernel::figures::Field;
use obundle_core::kernel::names::Name;
use regex::bytes::Regex;

use super::change::{Change, Class};
use super::renames::{self, Variants};
use super::snapshot::{Instance, Snapshot, TargetName};

#[derive(Default)]
pub struct Difference<'a> {
    pub targets_added: Vec<&'a TargetName>,
    pub targets_removed: Vec<&'a TargetName>,
    pub added: Vec<&'a Instance>,
    pub removed: Vec<&'a Instance>,
    pub changed: Vec<Change<'a>>,
    pub unchanged: usize,
}

impl<'a> Difference<'a> {
    /// Of the kernels that match one of `judged` on either side, or of all if there is no pattern.
    pub fn between(
        old: &'a mut Snapshot,
        new: &'a mut Snapshot,
        judged: &[Regex],
        allowed: &[Regex],
    ) -> Difference<'a> {
        // A kernel that was compiled into many units counts once for each distinct result.
        for kernels in [&mut old.kernels, &mut new.kernels] {
            kernels.sort_by(|a, b| {
                a.key()
                    .cmp(&b.key())
                    .then_with(|| a.contents().cmp(&b.contents()))
            });
            kernels.dedup_by(|a, b| a.key() == b.key() && a.contents() == b.contents());
        }
        let mut difference = Difference {
            targets_added: new.targets.difference(&old.targets).collect(),
            targets_removed: old.targets.difference(&new.targets).collect(),
            ..Difference::default()
        };
        let groups =
            |kernels: &'a [Instance]| kernels.chunk_by(|a, b| a.key() == b.key()).peekable();
        let (mut olds, mut news) = (groups(&old.kernels), groups(&new.kernels));
        let (mut pairs, mut removed, mut added) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let order = match (olds.peek(), news.peek()) {
                (None, None) => break,
                (Some(old), Some(new)) => old[0].key().cmp(&new[0].key()),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            match (
                olds.next_if(|_| order.is_le()),
                news.next_if(|_| order.is_ge()),
            ) {
                (Some(old), Some(new)) => pairs.push((old, new)),
                (old, new) => {
                    removed.extend(old);
                    added.extend(new);
                }
            }
        }
        let kept = Vec::from_iter(pairs.iter().map(|pair| pair.1));
        pairs.extend(renames::take(&mut removed, &mut added, &kept));

        let mut verdicts: HashMap<Name, bool> = HashMap::new();
        let mut is_judged = |variants: Variants<'_>| {
            let kernel = &variants[0];
            judged.is_empty()
                || *verdicts
                    .entry(kernel.name.clone())
                    .or_insert_with(|| matches_any(kernel, judged))
        };
        for (old, new) in pairs {
            if is_judged(old) || is_judged(new) {
                difference.pair(old, new);
            }
        }
        for (listed, all) in [
            (&mut difference.removed, removed),
            (&mut difference.added, added),
        ] {
            listed.extend(
                all.into_iter()
                    .filter(|it| is_judged(it))
                    .map(|variants| &variants[0]),
            );
        }
        if !judged.is_empty() {
            let has = |kernels: &[&Instance], target: &TargetName| {
                kernels.iter().any(|kernel| kernel.origin.target == *target)
            };
            difference
                .targets_removed
                .retain(|target| has(&difference.removed, target));
            difference
                .targets_added
                .retain(|target| has(&difference.added, target));
        }
        for change in &mut difference.changed {
            change.is_allowed =
                matches_any(change.old, allowed) || matches_any(change.new, allowed);
        }
        let by_name = |instance: &'a Instance| (&instance.origin.target, instance.name.as_str());
        difference.added.sort_by_key(|instance| by_name(instance));
        difference.removed.sort_by_key(|instance| by_name(instance));
        difference.changed.sort_by_cached_key(|change| {
            let harm = [
                change.growth(Field::Scratch),
                -change.growth(Field::Occupancy),
                change.growth(Field::Registers).abs(),
            ];
            (change.class(), Reverse(harm), by_name(change.new))
        });
        difference
    }

    /// Pairs the variants of one kernel that the other side does not have. Each side has at least one.
    fn pair(&mut self, old: Variants<'a>, new: Variants<'a>) {
        let has_baseline = old[0].code_hash.is_none() || new[0].code_hash.is_none();
        let is_renamed = old[0].key() != new[0].key();
        let is_in = |variant: &Instance, others: Variants<'_>, is_old: bool| match has_baseline {
            false => {
                !is_renamed
                    && (others.binary_search_by_key(&variant.contents(), Instance::contents))
                        .is_ok()
            }
            true => others.iter().any(|other| match is_old {
                true => Change::new(variant, other).is_empty(),
                false => Change::new(other, variant).is_empty(),
            }),
        };
        let gone = Vec::from_iter(old.iter().filter(|variant| !is_in(variant, new, true)));
        let fresh = Vec::from_iter(new.iter().filter(|variant| !is_in(variant, old, false)));
        self.unchanged += new.len() - fresh.len();
        self.changed
            .extend((0..gone.len().max(fresh.len())).map(|index| {
                let pick =
                    |variants: &[&'a Instance]| variants.get(index).or(variants.last()).copied();
                Change::new(
                    pick(&gone).unwrap_or(&old[old.len() - 1]),
                    pick(&fresh).unwrap_or(&new[0]),
                )
            }));
    }

    pub fn is_empty(&self) -> bool {
        let counts = [
            self.targets_added.len(),
            self.targets_removed.len(),
            self.added.len(),
            self.removed.len(),
            self.changed.len(),
        ];
        counts == [0; 5]
    }

    pub fn has_regression(&self) -> bool {
        !self.targets_removed.is_empty()
            || self
                .changed
                .first()
                .is_some_and(|change| change.class() == Class::Regression)
    }
}

fn matches_any(kernel: &Instance, patterns: &[Regex]) -> bool {
    patterns.iter().any(|regex| kernel.name.matches(regex))
}
