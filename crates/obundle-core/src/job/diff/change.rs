//! What differs between two copies of a kernel, and how much that matters.

use std::fmt;

use gpu_code_object::Limiter;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::snapshot::{Instance, Place};
use crate::kernel::figures::Field;

/// One kernel on both sides. It prints as `scratch 0 -> 80, occupancy 8 -> 4`.
#[non_exhaustive]
pub struct Change {
    /// The old copy.
    pub old: Instance,
    /// The new copy.
    pub new: Instance,
    /// Whether the request accepts regressions of this kernel.
    pub is_allowed: bool,
    /// A unified diff, if the request has disassemblers. It is empty if only addresses or encodings differ.
    pub code_diff: Option<String>,
}

/// From the most to the least serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Class {
    /// See [`Change::is_regression`].
    Regression,
    /// One that the request accepts.
    AllowedRegression,
    /// Other figures than the code's size differ.
    Resources,
    /// Its name differs, and perhaps its code.
    Renamed,
    /// Only its code differs.
    CodeAlone,
    /// Its instructions differ only in addresses or encodings.
    AddressesAlone,
}

impl Change {
    pub(super) fn new(old: &Instance, new: &Instance) -> Change {
        Change {
            old: old.clone(),
            new: new.clone(),
            is_allowed: false,
            code_diff: None,
        }
    }

    /// The figures that differ, each with its old and new value. That a baseline lacks one is no difference.
    pub fn fields(&self) -> impl Iterator<Item = (Field, Option<u32>, Option<u32>)> {
        let says =
            |side: &Instance, field| side.code_hash.is_some() || side.figures.get(field).is_some();
        Field::all()
            .filter(move |&field| says(&self.old, field) && says(&self.new, field))
            .map(|field| {
                (
                    field,
                    self.old.figures.get(field),
                    self.new.figures.get(field),
                )
            })
            .filter(|(_, old, new)| old != new)
    }

    /// Whether a GPU that had machine code now has to compile PTX.
    fn is_now_ptx(&self) -> bool {
        !self.old.origin.is_ptx && self.new.origin.is_ptx
    }

    /// The old and the new limiter, if they are known to differ.
    pub fn limiters(&self) -> Option<[Option<Limiter>; 2]> {
        let [old, new] = [&self.old, &self.new].map(|side| side.figures.limiter);
        (self.old.knows_limiter && self.new.knows_limiter && old != new).then_some([old, new])
    }

    /// Whether the stack is now unbounded, if that is known to have changed.
    pub fn is_now_unbounded(&self) -> Option<bool> {
        let [old, new] = [&self.old, &self.new].map(|side| side.figures.scratch_is_lower_bound);
        (self.old.knows_stack_bound && self.new.knows_stack_bound && old != new).then_some(new)
    }

    /// Whether the code differs. A baseline tells only by the size of the code.
    pub fn code_changed(&self) -> Option<bool> {
        match self.old.code_hash.zip(self.new.code_hash) {
            Some((old, new)) => Some(old != new),
            None => self
                .fields()
                .any(|(field, ..)| field == Field::CodeSize)
                .then_some(true),
        }
    }

    /// Whether it was followed to another name.
    pub fn is_renamed(&self) -> bool {
        self.old.key() != self.new.key()
    }

    /// Whether nothing is known to differ.
    pub(super) fn is_empty(&self) -> bool {
        self.class() == Class::CodeAlone && self.code_changed() != Some(true)
    }

    /// Whether it has more spills or scratch, a lower occupancy, or no more machine code.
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
        self.fields().any(is_worse)
            || began_to_spill
            || self.is_now_ptx()
            || self.is_now_unbounded() == Some(true)
    }

    /// How much it matters.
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

    pub(super) fn growth(&self, field: Field) -> i64 {
        let value = |value: Option<u32>| i64::from(value.unwrap_or(0));
        let changed = self.fields().find(|changed| changed.0 == field);
        changed.map_or(0, |(_, old, new)| value(new) - value(old))
    }
}

/// What makes a regression comes first.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_now_ptx() {
            return f.write_str("machine code -> PTX");
        }
        let mut parts = Vec::new();
        if let Some(is_unbounded) = self.is_now_unbounded() {
            let bound = if is_unbounded { "unbounded" } else { "bounded" };
            parts.push(format!("stack now {bound}"));
        }
        let mut fields: Vec<_> = self.fields().collect();
        fields.sort_by_key(|(field, ..)| match field {
            Field::Scratch | Field::Occupancy => 0,
            _ if Field::SPILLS.contains(field) => 0,
            Field::CodeSize => 2,
            _ => 1,
        });
        let show = |value: Option<u32>| value.map_or("?".to_owned(), |value| value.to_string());
        for (field, old, new) in fields {
            parts.push(format!("{} {} -> {}", field.key(), show(old), show(new)));
        }
        let key = |limiter: Option<Limiter>| limiter.map_or("none", Limiter::key);
        match (self.limiters(), self.new.figures.limiter) {
            (Some([old, new]), _) => parts.push(format!("limiter {} -> {}", key(old), key(new))),
            (None, Some(limiter)) if self.growth(Field::Occupancy) != 0 => {
                parts.push(format!("limiter {}", limiter.key()))
            }
            _ => {}
        }
        f.write_str(&parts.join(", "))
    }
}

/// The keys that all kernels of a report have.
#[derive(Default, Serialize)]
pub(super) struct Row<'a> {
    pub target: &'a str,
    pub name: &'a str,
    pub old: Option<&'a Place>,
    pub new: Option<&'a Place>,
    pub regression: bool,
    pub allowed: bool,
}

#[derive(Default, Serialize)]
struct ChangeRow<'a> {
    #[serde(flatten)]
    kernel: Row<'a>,
    old_name: Option<&'a str>,
    code_changed: Option<bool>,
    /// `{"registers": [old, new]}`.
    fields: Map<String, Value>,
    limiter: Option<&'static str>,
    code_diff: Option<&'a str>,
}

impl Change {
    /// A row with the same keys.
    pub fn blank() -> impl Serialize {
        ChangeRow::default()
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let figures = self
            .fields()
            .map(|(field, old, new)| (field.key().into(), json!([old, new])));
        let limiters = self
            .limiters()
            .map(|both| ("limiter".into(), json!(both.map(|it| it.map(Limiter::key)))));
        let row = ChangeRow {
            kernel: Row {
                target: self.new.target().as_str(),
                name: self.new.name.as_str(),
                old: Some(&self.old.origin.place),
                new: Some(&self.new.origin.place),
                regression: self.is_regression(),
                allowed: self.class() == Class::AllowedRegression,
            },
            old_name: self.is_renamed().then(|| self.old.name.as_str()),
            code_changed: self.code_changed(),
            fields: figures.chain(limiters).collect(),
            limiter: self.new.figures.limiter.map(Limiter::key),
            code_diff: self.code_diff.as_deref(),
        };
        row.serialize(serializer)
    }
}
