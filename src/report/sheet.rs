//! JSON and CSV, written as the rows arrive: a result can be larger than memory should be.

use std::io::{self, Write};

use obundle_core::internal::rows::{Remark, SCHEMA};
use serde::Serialize;

use super::out::Out;
use super::{csv, json};
use crate::message;
use crate::outcome::{Outcome, explanation};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
}

impl Format {
    /// Appends a row. Workers call it too, so that encoding is spread over the cores.
    pub fn encode(self, row: &impl Serialize, out: &mut Vec<u8>) {
        if self == Format::Json {
            out.extend(b",\n");
            return json::write(row, out);
        }
        for (index, (key, value)) in json::fields(&json::to_vec(row)).into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            csv::write_cell(key, value, out);
        }
        out.push(b'\n');
    }
}

/// A JSON document of arrays and fields, or the CSV of its one array.
pub struct Sheet {
    out: Out,
    format: Format,
    /// Whether the open array has any rows, if one is open.
    has_rows: Option<bool>,
}

impl Sheet {
    pub fn new(format: Format) -> io::Result<Sheet> {
        let mut out = Out::new();
        if format == Format::Json {
            write!(out, "{{\"schema\":{SCHEMA}")?;
        }
        Ok(Sheet {
            out,
            format,
            has_rows: None,
        })
    }

    /// See [`Out::stopping_early`].
    pub fn stopping_early(mut self) -> Sheet {
        self.out = self.out.stopping_early();
        self
    }

    /// Starts the array `key`, whose rows have the same keys as `blank`.
    pub fn begin(&mut self, key: &str, blank: &impl Serialize) -> io::Result<()> {
        self.end_array()?;
        self.has_rows = Some(false);
        if self.format == Format::Json {
            return write!(self.out, ",\n\"{key}\":[");
        }
        let blank = json::to_vec(blank);
        let keys: Vec<&str> = json::fields(&blank)
            .into_iter()
            .map(|(key, _)| key)
            .collect();
        writeln!(self.out, "{}", keys.join(","))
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
        self.out.write_all(&rows[needless_comma..])
    }

    pub fn row(&mut self, row: &impl Serialize) -> io::Result<()> {
        let mut encoded = Vec::new();
        self.format.encode(row, &mut encoded);
        self.write_encoded(&encoded)
    }

    /// Adds a top-level key, which CSV has no place for.
    pub fn field(&mut self, key: &str, value: &impl Serialize) -> io::Result<()> {
        if self.format == Format::Csv {
            return Ok(());
        }
        self.end_array()?;
        write!(self.out, ",\n\"{key}\":")?;
        self.out.write_all(&json::to_vec(value))
    }

    /// Adds each field of `object` as a top-level key.
    pub fn fields(&mut self, object: &impl Serialize) -> io::Result<()> {
        let object = json::to_vec(object);
        json::fields(&object)
            .into_iter()
            .try_for_each(|(key, value)| self.field(key, &value))
    }

    fn end_array(&mut self) -> io::Result<()> {
        match (self.format, self.has_rows.take()) {
            (Format::Json, Some(false)) => self.out.write_all(b"]"),
            (Format::Json, Some(true)) => self.out.write_all(b"\n]"),
            _ => Ok(()),
        }
    }

    pub fn finish(mut self, outcome: &Outcome) -> io::Result<()> {
        let notes = outcome.notes.iter().map(|(location, note)| {
            message::note(format_args!("{location}: {note}"));
            Remark::new(location, note.clone())
        });
        self.field("notes", &Vec::from_iter(notes))?;
        let errors = outcome.errors.iter().map(|error| {
            let within = error.location().within_path();
            let separator = if within.is_empty() { "" } else { ": " };
            let message = format!("{}{separator}{}", within.trim_start(), explanation(error));
            Remark::new(error.location(), message)
        });
        self.field("errors", &Vec::from_iter(errors))?;
        if self.format == Format::Json {
            self.out.write_all(b"}\n")?;
        }
        self.out.flush()
    }
}
