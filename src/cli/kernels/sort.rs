//! `--sort` and `--top`.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use obundle_core::kernel::figures::Field;
use obundle_core::kernel::query::Query;
use obundle_core::kernel::rows::KernelRow;
use obundle_core::{Container, Reader};

use crate::cli::outcome::Outcome;
use crate::cli::reading::Reading;

#[derive(Clone, Copy)]
pub enum SortKey {
    Field(Field),
    Spills,
    Name,
    Target,
}

impl SortKey {
    /// Takes the JSON keys, also with dashes, and `size` for `code_size`.
    pub fn parser() -> impl TypedValueParser<Value = SortKey> {
        let names = Field::all()
            .map(Field::key)
            .chain(["spills", "name", "target"]);
        let values = names.map(|name| PossibleValue::new(name).alias(name.replace('_', "-")));
        let values = values.chain([PossibleValue::new("size").hide(true)]);
        PossibleValuesParser::new(values).map(|name| {
            match &*name.to_lowercase().replace('-', "_") {
                "spills" => SortKey::Spills,
                "name" => SortKey::Name,
                "target" => SortKey::Target,
                key => SortKey::Field(
                    Field::all()
                        .find(|it| it.key() == key)
                        .unwrap_or(Field::CodeSize),
                ),
            }
        })
    }
}

pub struct Sorter {
    key: SortKey,
    top: usize,
    mangled: bool,
}

impl Sorter {
    pub fn new(key: SortKey, top: Option<usize>, mangled: bool) -> Sorter {
        let top = top.unwrap_or(usize::MAX);
        Sorter { key, top, mangled }
    }

    pub fn read(&self, reading: &Reading, query: &Query) -> Result<(Vec<KernelRow>, Outcome)> {
        let shows_all_demangled = query.next_steps > 0 && !self.mangled && self.top == usize::MAX;
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            query.inspect(container, reader, &mut |rows| {
                emit(super::demangled(rows, shows_all_demangled))
            });
        };
        let (mut rows, mut argument_lists) = (Vec::new(), HashSet::new());
        let outcome = reading.items(inspect, |mut found| {
            // Most kernels have the same arguments on every target.
            for arguments in found.iter_mut().filter_map(|row| row.arguments.as_mut()) {
                match argument_lists.get(arguments) {
                    Some(known) => arguments.clone_from(known),
                    None => _ = argument_lists.insert(arguments.clone()),
                }
            }
            rows.append(&mut found);
            if rows.len() / 2 > self.top.max(4096) {
                self.keep_top(&mut rows);
            }
            Ok(())
        })?;
        self.keep_top(&mut rows);
        Ok((rows, outcome))
    }

    fn keep_top(&self, rows: &mut Vec<KernelRow>) {
        match self.key {
            SortKey::Field(Field::Occupancy) => {
                rows.sort_by_key(|row| row.figures.get(Field::Occupancy).unwrap_or(u32::MAX));
            }
            SortKey::Field(field) => rows.sort_by_key(|row| Reverse(row.figures.get(field))),
            SortKey::Spills => rows.sort_by_key(|row| Reverse(row.figures.spill_count())),
            SortKey::Name if self.mangled => {
                rows.sort_by(|a, b| a.name.as_str().cmp(b.name.as_str()))
            }
            SortKey::Name => rows.sort_by(|a, b| a.name.shown().cmp(b.name.shown())),
            SortKey::Target => rows.sort_by(|a, b| a.origin.target.cmp(&b.origin.target)),
        }
        rows.truncate(self.top);
    }
}
