//! One cell of CSV, from its value in JSON.

use crate::process::printable::Printable;

pub fn write_cell(key: &str, json: &[u8], out: &mut Vec<u8>) {
    let text = match json {
        b"null" => return,
        [b'"', ..] => serde_json::from_slice::<String>(json).unwrap_or_default(),
        [b'[', ..] if key == "members" => serde_json::from_slice::<Vec<String>>(json)
            .unwrap_or_default()
            .join("!"),
        [b'[' | b'{', ..] => String::from_utf8_lossy(json).into_owned(),
        plain => return out.extend(plain),
    };
    write_text(&text, out);
}

pub fn write_text(text: &str, out: &mut Vec<u8>) {
    let text = Printable(text).to_string();
    // A spreadsheet would run a cell that begins like a formula.
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    let cell = match memchr::memchr3(b',', b';', b'"', text.as_bytes()).is_some() {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    };
    out.extend(cell.as_bytes());
}
