//! One cell of CSV, from its value in JSON.

use serde_json::value::RawValue;

use crate::printable::Printable;

pub fn write_cell(key: &str, value: &RawValue, out: &mut Vec<u8>) {
    let json = value.get();
    let text = match json.as_bytes() {
        b"null" => return,
        [b'"', ..] => serde_json::from_str::<String>(json).unwrap_or_default(),
        [b'[', ..] if key == "members" => serde_json::from_str::<Vec<String>>(json)
            .unwrap_or_default()
            .join("!"),
        [b'[' | b'{', ..] => json.to_owned(),
        plain => return out.extend(plain),
    };
    let text = Printable(text).to_string();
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
    out.extend(cell.as_bytes());
}
