//! Adds the measurements up into rows.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;

use super::host::HostTally;
use super::measure::{Measured, Meter, Part};
use super::waste::WasteTally;
use super::{Amount, By, Row};
use crate::kernel::demangle::template;
use crate::kernel::names::Name;
use crate::tree::walk::FileEnd;
use crate::wording::grouped;

#[derive(Default)]
pub struct Tally {
    /// Each with its count.
    rows: HashMap<Name, (Amount, u64)>,
    /// By file, target and kernel, for the treemap.
    pub leaves: HashMap<[Name; 3], Amount>,
    pub waste: WasteTally,
    pub host: HostTally,
    unselected: Amount,
    /// The stored bytes of `device` that stripping takes out.
    pub strippable: u64,
    pub device: Amount,
    overhead: Amount,
    pub total: u64,
    /// What all files come to once zip members are inflated, and how much of that is accounted for.
    expanded: u64,
    covered: u64,
    pub inputs: Vec<PathBuf>,
}

impl Tally {
    pub fn add(&mut self, Meter { request, names, .. }: &Meter<'_>, measured: &Measured) {
        self.waste.add(measured);
        self.covered += measured.covered;
        self.overhead += measured.overhead;
        self.unselected += measured.unselected;
        self.host.in_containers += measured.covered + measured.unselected.size;
        let file = names.intern(&measured.file.to_string());
        let mut count = |name: &Name, amount| {
            let row = self.rows.entry(name.clone()).or_default();
            row.0 += amount;
            row.1 += 1;
        };
        for image in &measured.images {
            if request.name.is_some() && image.amount.size == 0 {
                continue;
            }
            self.device += image.amount;
            self.strippable += image.debug.stored.saturating_sub(image.frames);
            let count_part = |part: &Part| count(&part.name, part.amount);
            match request.by {
                By::Kernel | By::Template => image.symbols.iter().for_each(count_part),
                By::Section | By::Category => image.sections.iter().for_each(count_part),
                By::Target => count(&image.target, image.amount),
                By::File => count(&file, image.amount),
            }
            for part in image.symbols.iter().filter(|_| request.treemap) {
                let path = [file.clone(), image.target.clone(), part.name.clone()];
                *self.leaves.entry(path).or_default() += part.amount;
            }
        }
    }

    pub fn end_file(&mut self, end: FileEnd) {
        self.total += end.size_on_disk;
        let expanded = end.size_on_disk.saturating_add(end.expansion);
        self.expanded = self.expanded.saturating_add(expanded);
        let is_in_wheel = end.expansion > 0;
        self.waste
            .end_file(end.location.members().is_empty() || is_in_wheel);
        if end.size_on_disk > 0 && (end.is_named || end.findings > 0) {
            self.inputs.push(end.location.path().to_owned());
        }
        self.host.end_file(end);
    }

    /// The rows of device code, the largest first.
    pub fn rows(&self, Meter { request, names, .. }: &Meter<'_>) -> Vec<Row> {
        let mut joined: HashMap<Name, (Amount, u64)> = HashMap::new();
        for (name, (amount, count)) in &self.rows {
            let name = match request.by {
                By::Template => names.intern(&template(name.as_str())),
                _ => name.clone(),
            };
            let row = joined.entry(name).or_default();
            row.0 += *amount;
            row.1 += count;
        }
        let row = |(name, (amount, count))| Row {
            name,
            amount,
            count: Some(count),
        };
        let mut rows: Vec<Row> = joined.into_iter().map(row).collect();
        rows.sort_by(|a, b| (b.amount, a.name.as_str()).cmp(&(a.amount, b.name.as_str())));
        if let Some(top) = request.top.filter(|top| rows.len() > *top) {
            let others = rows.split_off(top);
            let name = format!("[{} more]", grouped(others.len()));
            rows.push(leftover(&name, others.iter().map(|row| row.amount).sum()));
        }
        rows
    }

    /// The rows for all else.
    pub fn leftovers(&self, meter: &Meter<'_>) -> Vec<Row> {
        let accounted = self.device.stored.saturating_add(self.overhead.stored);
        let stored = self.total.saturating_sub(accounted);
        let size = if self.expanded == self.total {
            stored
        } else {
            self.expanded.saturating_sub(self.covered)
        };
        let name = if meter.is_filtered {
            "[everything else]"
        } else {
            "[not device code]"
        };
        let (mut rows, mut left) = (Vec::new(), Amount { stored, size });
        let parts = [("[device code that is not loaded]", self.unselected)].into_iter();
        for (name, part) in parts.chain(self.host.rows()).filter(|_| meter.is_for_gpus) {
            let (stored, size) = (part.stored.min(left.stored), part.size.min(left.size));
            left.stored -= stored;
            left.size -= size;
            rows.extend((size > 0).then(|| leftover(name, Amount { stored, size })));
        }
        rows.sort_by_key(|row| Reverse(row.amount));
        rows.push(leftover(name, left));
        if self.overhead.size > 0 {
            rows.insert(
                0,
                leftover("[container headers and padding]", self.overhead),
            );
        }
        rows
    }
}

fn leftover(name: &str, amount: Amount) -> Row {
    Row {
        name: Name::unshared(name),
        amount,
        count: None,
    }
}
