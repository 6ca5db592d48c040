//! Adds the measurements up into rows.

use std::cmp::Reverse;
use std::collections::HashMap;

use obundle_core::FileEnd;
use obundle_core::job::rewrite::Estimate;
use obundle_core::kernel::demangle::template;
use obundle_core::kernel::names::{Name, Names};
use obundle_core::wording::grouped;

use super::amount::Amount;
use super::measure::Measured;
use super::waste::{Repeats, Waste};
use super::{Args, By};

pub const OVERHEAD: &str = "[container headers and padding]";

#[derive(Clone)]
pub struct Row {
    pub name: Name,
    pub amount: Amount,
    /// The images, kernel copies or sections in it. 0 for a row of what is left over.
    pub count: u64,
}

pub struct Summary {
    /// The largest first, and what is left over last. The stored sizes add up to `total`.
    pub rows: Vec<Row>,
    pub rest: Row,
    pub total: u64,
    pub device: Amount,
    pub debug: Amount,
    pub prelink: Amount,
    pub shrinkable: Estimate,
    /// The most wasteful first.
    pub repeats: Vec<(Name, Repeats)>,
}

pub struct Tally<'a> {
    args: &'a Args,
    pub names: &'a Names,
    rows: HashMap<Name, (Amount, u64)>,
    /// By file, target and kernel, for the treemap.
    pub leaves: HashMap<[Name; 3], Amount>,
    waste: Waste,
    device: Amount,
    overhead: Amount,
    total: u64,
    /// What all files come to once zip members are inflated, and how much of that is accounted for.
    expanded: u64,
    covered: u64,
}

impl<'a> Tally<'a> {
    pub fn new(args: &'a Args, names: &'a Names) -> Self {
        let (rows, leaves, waste, device, overhead) = Default::default();
        Tally {
            args,
            names,
            rows,
            leaves,
            waste,
            device,
            overhead,
            total: 0,
            expanded: 0,
            covered: 0,
        }
    }

    pub fn add(&mut self, measured: Measured) {
        self.waste.add(&measured);
        self.covered += measured.covered;
        self.overhead += measured.overhead;
        let file = self.names.intern(&measured.file.to_string());
        let mut count = |name: &Name, amount| {
            let row = self.rows.entry(name.clone()).or_default();
            row.0 += amount;
            row.1 += 1;
        };
        for image in measured
            .images
            .iter()
            .filter(|image| self.args.name.is_none() || image.amount.size > 0)
        {
            self.device += image.amount;
            match self.args.by {
                By::Target => count(&image.target, image.amount),
                By::File => count(&file, image.amount),
                By::Kernel | By::Template => image
                    .symbols
                    .iter()
                    .for_each(|part| count(&part.name, part.amount)),
                By::Section | By::Category => image
                    .sections
                    .iter()
                    .for_each(|part| count(&part.name, part.amount)),
            }
            for part in image.symbols.iter().filter(|_| self.args.html.is_some()) {
                *self
                    .leaves
                    .entry([file.clone(), image.target.clone(), part.name.clone()])
                    .or_default() += part.amount;
            }
        }
    }

    pub fn end_file(&mut self, end: &FileEnd) {
        self.total += end.size_on_disk;
        self.expanded = self
            .expanded
            .saturating_add(end.size_on_disk)
            .saturating_add(end.expansion);
        let is_in_wheel = end.expansion > 0;
        self.waste
            .end_file(end.location.members().is_empty() || is_in_wheel);
    }

    pub fn summarize(&self, top: Option<usize>) -> Summary {
        let row = |(name, (amount, count)): (&Name, &(Amount, u64))| Row {
            name: name.clone(),
            amount: *amount,
            count: *count,
        };
        let mut rows: Vec<Row> = match self.args.by {
            By::Template => self.by_template().iter().map(row).collect(),
            _ => self.rows.iter().map(row).collect(),
        };
        rows.sort_by(|a, b| {
            b.amount
                .cmp(&a.amount)
                .then_with(|| a.name.as_str().cmp(b.name.as_str()))
        });
        if let Some(top) = top.filter(|top| rows.len() > *top) {
            let others = rows.split_off(top);
            let name = format!("[{} more]", grouped(others.len()));
            rows.push(self.leftover(&name, others.iter().map(|row| row.amount).sum()));
        }

        let mut accounted = self.device;
        accounted += self.overhead;

        let stored = self.total.saturating_sub(accounted.stored);
        let size = if self.expanded == self.total {
            stored
        } else {
            self.expanded.saturating_sub(self.covered)
        };
        let rest = self.leftover(
            if self.args.is_filtered() {
                "[everything else]"
            } else {
                "[not device code]"
            },
            Amount { stored, size },
        );
        rows.extend(Some(self.leftover(OVERHEAD, self.overhead)).filter(|row| row.amount.size > 0));
        rows.push(rest.clone());

        let mut repeats: Vec<_> = self
            .waste
            .repeats
            .iter()
            .map(|(name, repeats)| (name.clone(), repeats.clone()))
            .collect();
        repeats.sort_by(|a, b| {
            (Reverse(a.1.amount), a.0.as_str()).cmp(&(Reverse(b.1.amount), b.0.as_str()))
        });
        let Waste {
            debug,
            prelink,
            shrinkable,
            ..
        } = self.waste;
        Summary {
            rows,
            rest,
            total: self.total,
            device: self.device,
            debug,
            prelink,
            shrinkable,
            repeats,
        }
    }

    fn leftover(&self, name: &str, amount: Amount) -> Row {
        Row {
            name: self.names.intern(name),
            amount,
            count: 0,
        }
    }

    fn by_template(&self) -> HashMap<Name, (Amount, u64)> {
        let mut templates: HashMap<Name, (Amount, u64)> = HashMap::new();
        for (name, (amount, count)) in &self.rows {
            let row = templates
                .entry(self.names.intern(&template(name.as_str())))
                .or_default();
            row.0 += *amount;
            row.1 += count;
        }
        templates
    }
}

impl Summary {
    pub fn repeated(&self) -> Amount {
        self.repeats.iter().map(|(_, repeats)| repeats.amount).sum()
    }
}
