//! JSON and CSV, written as the rows arrive: a result can be larger than memory should be.

use std::io::{self, Write};

use obundle_core::kernel::rows::{Remark, SCHEMA};
use obundle_core::wording::sheet::{Cell, write_json};
use serde::Serialize;
use serde_json::{Map, Value};

use super::fields::entries;
use super::out::Out;
use super::{Format, fields};
use crate::cli::outcome::{Outcome, explanation};
use crate::process::message;

/// A JSON document of arrays and fields, or the CSV of its one array.
pub struct Sheet {
    out: Out,
    format: Format,
    /// Whether the open array has any rows, if one is open.
    has_rows: Option<bool>,
    /// The keys of the rows of all arrays so far.
    keys: Vec<String>,
    /// With `--fields`, the output so far, until the keys are known to be right.
    held: Option<Vec<u8>>,
    has_one_array: bool,
}

impl Sheet {
    pub fn new(format: Format) -> io::Result<Sheet> {
        let mut sheet = Sheet {
            out: Out::new(),
            format,
            has_rows: None,
            keys: Vec::new(),
            held: fields::chosen().map(|_| Vec::new()),
            has_one_array: false,
        };
        if format == Format::Json {
            sheet.open_document()?;
        }
        Ok(sheet)
    }

    /// For a command that only prints one array, of any length. See [`Out::stopping_early`].
    pub fn stopping_early(mut self) -> Sheet {
        self.out = self.out.stopping_early();
        self.has_one_array = true;
        self
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.held {
            Some(held) => held.write_all(bytes),
            None => self.out.write_all(bytes),
        }
    }

    fn open_document(&mut self) -> io::Result<()> {
        self.write(format!("{{\"schema\":{SCHEMA}").as_bytes())
    }

    /// Checks `--fields` and writes what was held back. In a document without arrays of rows, it
    /// chooses among the top-level keys.
    fn release(&mut self) -> io::Result<()> {
        let Some(mut held) = self.held.take() else {
            return Ok(());
        };
        if !self.keys.is_empty() || self.format == Format::Csv {
            fields::check(&self.keys)?;
            return self.write(&held);
        }
        held.push(b'}');
        let mut entries: Map<String, Value> = serde_json::from_slice(&held)?;
        entries.shift_remove("schema");
        fields::check_against(&entries)?;
        self.open_document()?;
        let chosen = fields::select(entries.iter().collect(), |(key, _)| key);
        chosen
            .into_iter()
            .try_for_each(|(key, value)| self.field(key, value))
    }

    /// Starts the array `key`, whose rows have the same keys as `blank`.
    pub fn begin(&mut self, key: &str, blank: &impl Serialize) -> io::Result<()> {
        self.begin_with_keys(key, entries(blank).keys().map(String::as_str))
    }

    pub fn begin_with_keys<'a>(
        &mut self,
        key: &str,
        row_keys: impl Iterator<Item = &'a str>,
    ) -> io::Result<()> {
        self.end_array()?;
        self.has_rows = Some(false);
        let row_keys: Vec<_> = row_keys.collect();
        for key in &row_keys {
            if !self.keys.iter().any(|known| known == key) {
                self.keys.push(key.to_string());
            }
        }
        if self.has_one_array {
            self.release()?;
        }
        if self.format == Format::Json {
            return self.write(format!(",\n\"{key}\":[").as_bytes());
        }
        let header = fields::select(row_keys, |key| key);
        self.write((header.join(",") + "\n").as_bytes())
    }

    /// Writes a whole array.
    pub fn array<R: Serialize + Default>(
        &mut self,
        key: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> io::Result<()> {
        self.begin(key, &R::default())?;
        rows.into_iter().try_for_each(|row| self.row(&row))
    }

    /// Writes rows that [`Format::encode`] made.
    pub fn write_encoded(&mut self, rows: &[u8]) -> io::Result<()> {
        let Some(has_rows) = self.has_rows.as_mut().filter(|_| !rows.is_empty()) else {
            return Ok(());
        };
        let is_first = !std::mem::replace(has_rows, true);
        let needless_comma = usize::from(is_first && self.format == Format::Json);
        self.write(&rows[needless_comma..])
    }

    pub fn row(&mut self, row: &impl Serialize) -> io::Result<()> {
        let mut encoded = Vec::new();
        if self.format == Format::Json && fields::chosen().is_none() {
            encoded.extend(b",\n");
            write_json(row, &mut encoded);
        } else {
            let entries = entries(row);
            let chosen = fields::select(entries.iter().collect(), |(key, _)| key).into_iter();
            let cells = chosen.map(|(key, value)| (&**key, Cell::Value(value.clone())));
            self.format.encode(cells, &mut encoded);
        }
        self.write_encoded(&encoded)
    }

    /// Adds a top-level key, which CSV has no place for.
    pub fn field(&mut self, key: &str, value: &impl Serialize) -> io::Result<()> {
        if self.format == Format::Csv {
            return Ok(());
        }
        self.end_array()?;
        let mut member = format!(",\n\"{key}\":").into_bytes();
        write_json(value, &mut member);
        self.write(&member)
    }

    /// Adds each field of `object` as a top-level key.
    pub fn fields(&mut self, object: &impl Serialize) -> io::Result<()> {
        entries(object)
            .iter()
            .try_for_each(|(key, value)| self.field(key, value))
    }

    fn end_array(&mut self) -> io::Result<()> {
        match (self.format, self.has_rows.take()) {
            (Format::Json, Some(false)) => self.write(b"]"),
            (Format::Json, Some(true)) => self.write(b"\n]"),
            _ => Ok(()),
        }
    }

    pub fn finish(mut self, outcome: &Outcome) -> io::Result<()> {
        self.release()?;
        let notes = outcome.notes.iter().map(|(location, note)| {
            message::note(format_args!("{location}: {note}"));
            Remark::new(location, note.clone())
        });
        self.field("notes", &notes.collect::<Vec<_>>())?;
        let errors = outcome.errors.iter().map(|error| {
            let within = error.location().within_path();
            let separator = if within.is_empty() { "" } else { ": " };
            let message = format!("{}{separator}{}", within.trim_start(), explanation(error));
            Remark::new(error.location(), message)
        });
        self.field("errors", &errors.collect::<Vec<_>>())?;
        if self.format == Format::Json {
            self.out.write_all(b"}\n")?;
        }
        self.out.flush()
    }
}
