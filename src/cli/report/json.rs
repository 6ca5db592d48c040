//! JSON that is safe to print, and the keys and values of an object that has been written.

use std::fmt;
use std::io::{self, Write};

use serde::Serialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::process::printable::{drives_terminal, is_plain_ascii};

pub fn write(value: &impl Serialize, out: &mut Vec<u8>) {
    let mut serializer = serde_json::Serializer::with_formatter(out, TerminalSafe);
    (value.serialize(&mut serializer))
        .expect("results have only text for keys, and a Vec takes any write");
}

pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::new();
    write(value, &mut json);
    json
}

/// Like [`write()`], but quicker for long text that needs no escapes, as mangled names do not.
pub fn write_text(text: &str, out: &mut Vec<u8>) {
    if !is_plain_ascii(text) || memchr::memchr2(b'"', b'\\', text.as_bytes()).is_some() {
        return write(&text, out);
    }
    out.push(b'"');
    out.extend(text.as_bytes());
    out.push(b'"');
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

/// The keys and values, in order, of an object that [`write()`] wrote.
pub fn fields(object: &[u8]) -> Vec<(&str, &RawValue)> {
    struct Fields;
    impl<'de> Visitor<'de> for Fields {
        type Value = Vec<(&'de str, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let mut reader = serde_json::Deserializer::from_slice(object);
    reader
        .deserialize_map(Fields)
        .expect("a row is an object with plain keys")
}
