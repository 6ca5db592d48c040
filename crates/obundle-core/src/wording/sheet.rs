//! Encodes rows as JSON or CSV that is safe to print. Workers do it too, to spread it over the cores.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::printable::{Printable, drives_terminal, is_plain_ascii};

/// The value of one key of a row. Text is borrowed, since it is most of the bytes.
pub enum Cell<'a> {
    /// A string.
    Text(Cow<'a, str>),
    /// Any value.
    Value(Value),
}

/// How rows are written for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An object on a line of its own, after a comma.
    Json,
    /// A line of values.
    Csv,
}

impl Format {
    /// Appends a row. Keys need no escapes.
    pub fn encode<'a>(self, cells: impl Iterator<Item = (&'a str, Cell<'a>)>, out: &mut Vec<u8>) {
        if self == Format::Json {
            out.extend(b",\n{");
        }
        for (index, (key, cell)) in cells.enumerate() {
            out.extend((index > 0).then_some(b','));
            match self {
                Format::Json => write_member(key, &cell, out),
                Format::Csv => write_csv(key, &cell, out),
            }
        }
        out.push(if self == Format::Json { b'}' } else { b'\n' });
    }
}

fn write_member(key: &str, cell: &Cell<'_>, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend(key.as_bytes());
    out.extend(b"\":");
    let needs_no_escapes = |text: &str| {
        is_plain_ascii(text) && memchr::memchr2(b'"', b'\\', text.as_bytes()).is_none()
    };
    match cell {
        // Mangled names are most of the output, and this is quicker than serde's search.
        Cell::Text(text) if needs_no_escapes(text) => {
            out.push(b'"');
            out.extend(text.as_bytes());
            out.push(b'"');
        }
        Cell::Text(text) => write_json(text, out),
        Cell::Value(value) => write_json(value, out),
    }
}

fn write_csv(key: &str, cell: &Cell<'_>, out: &mut Vec<u8>) {
    let text = match cell {
        Cell::Text(text) => Printable(text).to_string(),
        Cell::Value(Value::Null) => return,
        Cell::Value(plain @ (Value::Bool(_) | Value::Number(_))) => return write_json(plain, out),
        Cell::Value(Value::String(text)) => Printable(text).to_string(),
        Cell::Value(Value::Array(names)) if key == "members" => {
            let names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
            Printable(names.join("!")).to_string()
        }
        Cell::Value(nested) => {
            let mut json = Vec::new();
            write_json(nested, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        }
    };
    // A spreadsheet would run a cell that begins like a formula.
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if is_formula { "'" } else { "" };
    if memchr::memchr3(b',', b';', b'"', text.as_bytes()).is_some() {
        out.extend(format!("\"{guard}{}\"", text.replace('"', "\"\"")).as_bytes());
    } else {
        out.extend(guard.as_bytes());
        out.extend(text.as_bytes());
    }
}

/// Appends `value`, whose maps have only text for keys.
pub fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    let mut serializer = serde_json::Serializer::with_formatter(out, TerminalSafe);
    let written = value.serialize(&mut serializer);
    written.expect("results have only text for keys, and a Vec takes any write");
}

/// JSON itself leaves DEL, the C1 controls and the like unescaped.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if is_plain_ascii(text) {
            return out.write_all(text.as_bytes());
        }
        for c in text.chars() {
            if drives_terminal(c) {
                write!(out, "\\u{:04x}", u32::from(c))?;
            } else {
                write!(out, "{c}")?;
            }
        }
        Ok(())
    }
}
