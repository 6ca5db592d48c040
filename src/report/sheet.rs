//! JSON and CSV, written as the rows arrive: a result can be larger than memory should be.

use std::io::{self, Write};

use serde::Serialize;

use super::value::write_json;
use super::{Format, Out, Value};
use crate::message;
use crate::walk::Outcome;

/// Turns rows into bytes. Workers use it, so that encoding is spread over the cores.
#[derive(Clone)]
pub struct Encoder {
    format: Format,
    /// What comes before each cell.
    prefixes: Vec<String>,
}

impl Encoder {
    pub fn push<'a>(&self, out: &mut Vec<u8>, row: impl IntoIterator<Item = Value<'a>>) {
        for (prefix, value) in self.prefixes.iter().zip(row) {
            out.extend_from_slice(prefix.as_bytes());
            match self.format {
                Format::Json => value.write_json(out),
                Format::Csv => value.write_csv(out),
            }
        }
        out.push(if self.format == Format::Json {
            b'}'
        } else {
            b'\n'
        });
    }
}

/// A JSON document of arrays and fields, or the CSV of its one array.
pub struct Sheet {
    out: Out,
    encoder: Encoder,
    /// The open array's number of rows, if one is open.
    rows: Option<usize>,
}

impl Sheet {
    pub fn new(format: Format) -> io::Result<Sheet> {
        let mut out = Out::new();
        if format == Format::Json {
            out.write_all(b"{\"schema\":1")?;
        }
        Ok(Sheet {
            out,
            encoder: Encoder {
                format,
                prefixes: Vec::new(),
            },
            rows: None,
        })
    }

    /// See [`Out::stopping_early`].
    pub fn stopping_early(mut self) -> Sheet {
        self.out = self.out.stopping_early();
        self
    }

    /// Starts the array `key`, whose rows have these columns.
    pub fn begin<'a>(
        &mut self,
        key: &str,
        columns: impl IntoIterator<Item = &'a str>,
    ) -> io::Result<Encoder> {
        self.end_array()?;
        let columns: Vec<&str> = columns.into_iter().collect();
        let prefix = |(index, column)| match (self.encoder.format, index) {
            (Format::Json, 0) => format!(",\n{{\"{column}\":"),
            (Format::Json, _) => format!(",\"{column}\":"),
            (Format::Csv, 0) => String::new(),
            (Format::Csv, _) => ",".to_owned(),
        };
        self.encoder.prefixes = columns.iter().enumerate().map(prefix).collect();
        match self.encoder.format {
            Format::Json => write!(self.out, ",\n\"{key}\":[")?,
            Format::Csv => writeln!(self.out, "{}", columns.join(","))?,
        }
        self.rows = Some(0);
        Ok(self.encoder.clone())
    }

    /// Writes rows that the array's [`Encoder`] made.
    pub fn write_encoded(&mut self, rows: &[u8]) -> io::Result<()> {
        let Some(count) = self.rows.as_mut().filter(|_| !rows.is_empty()) else {
            return Ok(());
        };
        let needless_comma = usize::from(*count == 0 && self.encoder.format == Format::Json);
        *count += 1;
        self.out.write_all(&rows[needless_comma..])
    }

    pub fn row<'a>(&mut self, row: impl IntoIterator<Item = Value<'a>>) -> io::Result<()> {
        let mut encoded = Vec::new();
        self.encoder.push(&mut encoded, row);
        self.write_encoded(&encoded)
    }

    /// Adds a top-level key, which CSV has no place for.
    pub fn field<'a>(&mut self, key: &str, value: impl Into<Value<'a>>) -> io::Result<()> {
        self.serialized(key, &value.into())
    }

    /// Like [`field`](Self::field), for a value that describes itself.
    pub fn serialized(&mut self, key: &str, value: &impl Serialize) -> io::Result<()> {
        if self.encoder.format == Format::Csv {
            return Ok(());
        }
        self.end_array()?;
        let mut encoded = format!(",\n\"{key}\":").into_bytes();
        write_json(value, &mut encoded);
        self.out.write_all(&encoded)
    }

    fn end_array(&mut self) -> io::Result<()> {
        match (self.encoder.format, self.rows.take()) {
            (Format::Json, Some(0)) => self.out.write_all(b"]"),
            (Format::Json, Some(_)) => self.out.write_all(b"\n]"),
            _ => Ok(()),
        }
    }

    pub fn finish(mut self, outcome: &Outcome) -> io::Result<()> {
        let notes = outcome.notes.iter().map(|(place, note)| {
            message::note(format_args!("{place}: {note}"));
            remark(place, note.clone())
        });
        self.field("notes", notes.collect::<Value<'_>>())?;
        let errors = outcome.errors.iter().map(|problem| {
            let place = &problem.location.place;
            let members: String = place
                .members
                .iter()
                .map(|member| format!("({member})"))
                .collect();
            let inside = match problem.location.within_file() {
                within if within.is_empty() => members,
                within => format!("{members} [{within}]"),
            };
            let separator = if inside.is_empty() { "" } else { ": " };
            remark(
                place,
                format!("{}{separator}{}", inside.trim_start(), problem.message),
            )
        });
        self.field("errors", errors.collect::<Value<'_>>())?;
        if self.encoder.format == Format::Json {
            self.out.write_all(b"}\n")?;
        }
        self.out.flush()
    }
}

fn remark(place: &crate::walk::Place, message: String) -> Value<'_> {
    Value::Object(vec![
        ("path", Value::Text(place.path.to_string_lossy())),
        ("members", Value::Texts(&place.members)),
        ("message", message.into()),
    ])
}
