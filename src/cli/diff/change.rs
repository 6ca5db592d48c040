//! What differs between two copies of a kernel, and how much that matters.

use gpu_code_object::Limiter;
use obundle_core::kernel::figures::Field;

use super::snapshot::Instance;

pub struct Change<'a> {
    pub old: &'a Instance,
    pub new: &'a Instance,
    /// Whether `--allow` names the kernel.
    pub is_allowed: bool,
    /// With `--code`, a unified diff. It is empty if only addresses or encodings differ.
    pub code_diff: Option<String>,
}

/// From the most to the least serious.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Regression,
    AllowedRegression,
    Resources,
    Renamed,
    CodeAlone,
    AddressesAlone,
}

impl<'a> Change<'a> {
    pub fn new(old: &'a Instance, new: &'a Instance) -> Self {
        Change {
            old,
            new,
            is_allowed: false,
            code_diff: None,
        }
    }

    /// Whether a baseline that predates descriptors may have the wrong occupancy for this kernel.
    fn doubts_occupancy(&self) -> bool {
        self.old.has_disputed_occupancy || self.new.has_disputed_occupancy
    }

    /// The figures that differ. That a baseline lacks one is no difference.
    pub fn fields(&self) -> impl Iterator<Item = (Field, Option<u32>, Option<u32>)> {
        let says =
            |side: &Instance, field| side.code_hash.is_some() || side.figures.get(field).is_some();
        Field::all()
            .filter(move |&field| says(self.old, field) && says(self.new, field))
            .filter(|&field| field != Field::Occupancy || !self.doubts_occupancy())
            .map(|field| {
                (
                    field,
                    self.old.figures.get(field),
                    self.new.figures.get(field),
                )
            })
            .filter(|(_, old, new)| old != new)
    }

    /// The old and the new limiter, if they are known to differ.
    pub fn limiters(&self) -> Option<[Option<Limiter>; 2]> {
        let [old, new] = [self.old, self.new].map(|side| side.figures.limiter);
        (self.old.knows_limiter && self.new.knows_limiter && old != new).then_some([old, new])
    }

    /// Whether the stack is now unbounded, if that is known to have changed.
    pub fn is_now_unbounded(&self) -> Option<bool> {
        let [old, new] = [self.old, self.new].map(|side| side.figures.scratch_is_lower_bound);
        (self.old.knows_stack_bound && self.new.knows_stack_bound && old != new).then_some(new)
    }

    /// A baseline tells only by the size of the code.
    pub fn code_changed(&self) -> Option<bool> {
        match self.old.code_hash.zip(self.new.code_hash) {
            Some((old, new)) => Some(old != new),
            None => self
                .fields()
                .any(|(field, ..)| field == Field::CodeSize)
                .then_some(true),
        }
    }

    pub fn is_renamed(&self) -> bool {
        self.old.key() != self.new.key()
    }

    /// Whether nothing is known to differ.
    pub fn is_empty(&self) -> bool {
        self.class() == Class::CodeAlone && self.code_changed() != Some(true)
    }

    pub fn is_regression(&self) -> bool {
        let is_worse =
            |(field, old, new): (Field, Option<u32>, Option<u32>)| match (field, old.zip(new)) {
                (Field::Occupancy, Some((old, new))) => new < old,
                (_, Some((old, new))) => {
                    new > old && (field == Field::Scratch || Field::SPILLS.contains(&field))
                }
                (_, None) => false,
            };
        // An old toolkit gives no count, but without a stack there was nowhere to spill to.
        let began_to_spill =
            self.old.figures.spills == Some(false) && self.new.figures.spills == Some(true);
        self.fields().any(is_worse) || began_to_spill || self.is_now_unbounded() == Some(true)
    }

    pub fn class(&self) -> Class {
        if self.is_regression() {
            if self.is_allowed {
                Class::AllowedRegression
            } else {
                Class::Regression
            }
        } else if self.fields().any(|(field, ..)| field != Field::CodeSize)
            || self.is_now_unbounded().is_some()
            || self.limiters().is_some()
        {
            Class::Resources
        } else if self.is_renamed() {
            Class::Renamed
        } else if self.code_diff.as_deref() == Some("") {
            Class::AddressesAlone
        } else {
            Class::CodeAlone
        }
    }

    pub fn growth(&self, field: Field) -> i64 {
        let value = |value: Option<u32>| i64::from(value.unwrap_or(0));
        let changed = self.fields().find(|changed| changed.0 == field);
        changed.map_or(0, |(_, old, new)| value(new) - value(old))
    }
}
