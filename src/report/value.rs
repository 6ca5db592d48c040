//! One cell of a result, which can be written as JSON or as CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use crate::printable::{Printable, drives_terminal, is_plain_ascii};
use crate::walk::Location;

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Number(u64),
    Text(Cow<'a, str>),
    Texts(&'a [String]),
    List(Vec<Value<'a>>),
    Object(Vec<(&'static str, Value<'a>)>),
}

pub const LOCATION: [&str; 5] = ["path", "members", "section", "container", "image"];

pub fn location_values(location: &Location) -> [Value<'_>; 5] {
    [
        Value::Text(location.place.path.to_string_lossy()),
        Value::Texts(&location.place.members),
        location.section.as_deref().into(),
        location.container.into(),
        location.image.into(),
    ]
}

impl Value<'_> {
    pub(super) fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            // Kernel names are most of the output, and next to none needs escaping.
            Value::Text(text)
                if is_plain_ascii(text)
                    && memchr::memchr2(b'"', b'\\', text.as_bytes()).is_none() =>
            {
                out.push(b'"');
                out.extend_from_slice(text.as_bytes());
                out.push(b'"');
            }
            _ => write_json(self, out),
        }
    }

    pub(super) fn write_csv(&self, out: &mut Vec<u8>) {
        let text = match self {
            Value::Null => return,
            Value::Bool(_) | Value::Number(_) => return self.write_json(out),
            Value::Text(text) => Printable(text).to_string(),
            Value::Texts(texts) => Printable(texts.join("!")).to_string(),
            Value::List(_) | Value::Object(_) => {
                let mut json = Vec::new();
                self.write_json(&mut json);
                String::from_utf8_lossy(&json).into_owned()
            }
        };
        // A spreadsheet would run a cell that begins like a formula.
        let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) {
            "'"
        } else {
            ""
        };
        let cell = match text.contains([',', ';', '"']) {
            true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
            false => format!("{guard}{text}"),
        };
        out.extend_from_slice(cell.as_bytes());
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(value) => value.serialize(serializer),
            Value::Number(value) => value.serialize(serializer),
            Value::Text(value) => value.serialize(serializer),
            Value::Texts(values) => values.serialize(serializer),
            Value::List(values) => values.serialize(serializer),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

pub(super) fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    let mut serializer = serde_json::Serializer::with_formatter(out, TerminalSafe);
    value
        .serialize(&mut serializer)
        .expect("results have only text for keys, and a Vec takes any write");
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
        text.chars().try_for_each(|c| match drives_terminal(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}

macro_rules! from_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Value<'_> {
            fn from(number: $number) -> Self {
                Value::Number(number as u64)
            }
        }
    )*};
}
from_numbers!(u32, u64, usize);

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Value::Bool(value)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Value::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Value::Text(text.into())
    }
}

impl<'a> From<&'a Location> for Value<'a> {
    fn from(location: &'a Location) -> Self {
        Value::Object(
            LOCATION
                .into_iter()
                .zip(location_values(location))
                .collect(),
        )
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}
