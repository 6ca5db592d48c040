use std::cmp::{Ordering, Reverse};

use obundle_core::internal::figures::Field;

use super::snapshot::{Instance, Snapshot, TargetName};

pub struct Change<'a> {
    pub old: &'a Instance,
    pub new: &'a Instance,
}

/// From the most to the least serious.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Regression,
    Resources,
    CodeAlone,
}

impl Change<'_> {
    pub fn fields(&self) -> impl Iterator<Item = (Field, Option<u32>, Option<u32>)> {
        let pairs = Field::all().map(|field| {
            (
                field,
                self.old.figures.get(field),
                self.new.figures.get(field),
            )
        });
        pairs.filter(|(_, old, new)| old != new)
    }

    pub fn code_changed(&self) -> bool {
        self.old.code_hash != self.new.code_hash
    }

    pub fn class(&self) -> Class {
        let is_worse =
            |(field, old, new): (Field, Option<u32>, Option<u32>)| match (field, old.zip(new)) {
                (Field::Occupancy, Some((old, new))) => new < old,
                (_, Some((old, new))) => {
                    new > old && (field == Field::Scratch || Field::SPILLS.contains(&field))
                }
                (_, None) => false,
            };
        let (old, new) = (&self.old.figures, &self.new.figures);
        // An old toolkit gives no count, but without a stack there was nowhere to spill to.
        let began_to_spill = old.spills == Some(false) && new.spills == Some(true);
        if self.fields().any(is_worse)
            || began_to_spill
            || new.scratch_is_lower_bound && !old.scratch_is_lower_bound
        {
            Class::Regression
        } else if self.fields().any(|(field, ..)| field != Field::CodeSize)
            || old.scratch_is_lower_bound != new.scratch_is_lower_bound
        {
            Class::Resources
        } else {
            Class::CodeAlone
        }
    }

    fn growth(&self, field: Field) -> i64 {
        let value = |instance: &Instance| i64::from(instance.figures.get(field).unwrap_or(0));
        value(self.new) - value(self.old)
    }
}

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
    pub fn between(old: &'a mut Snapshot, new: &'a mut Snapshot) -> Difference<'a> {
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
                (Some(old), Some(new)) => difference.pair(old, new),
                (old, new) => {
                    difference.removed.extend(old.map(|variants| &variants[0]));
                    difference.added.extend(new.map(|variants| &variants[0]));
                }
            }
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
    fn pair(&mut self, old: &'a [Instance], new: &'a [Instance]) {
        let only_in = |own: &'a [Instance], other: &[Instance]| -> Vec<&'a Instance> {
            own.iter()
                .filter(|variant| {
                    other
                        .binary_search_by_key(&variant.contents(), Instance::contents)
                        .is_err()
                })
                .collect()
        };
        let (gone, fresh) = (only_in(old, new), only_in(new, old));
        self.unchanged += new.len() - fresh.len();
        self.changed
            .extend((0..gone.len().max(fresh.len())).map(|index| {
                Change {
                    old: gone
                        .get(index)
                        .or(gone.last())
                        .copied()
                        .unwrap_or(&old[old.len() - 1]),
                    new: fresh
                        .get(index)
                        .or(fresh.last())
                        .copied()
                        .unwrap_or(&new[0]),
                }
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
