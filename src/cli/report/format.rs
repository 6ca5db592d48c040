//! Encoding rows. Workers do it too, so that it is spread over the cores.

use serde::Serialize;

use super::{csv, fields, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
}

/// One key of a row, encoded.
pub struct Column {
    pub key: String,
    /// What comes between the previous value and this one.
    pub lead: Vec<u8>,
    pub value: Vec<u8>,
}

impl Format {
    /// Appends a row.
    pub fn encode(self, row: &impl Serialize, out: &mut Vec<u8>) {
        if self == Format::Json && fields::chosen().is_none() {
            out.extend(b",\n");
            return json::write(row, out);
        }
        let object = json::to_vec(row);
        self.begin_row(out);
        for (index, (key, value)) in fields::select(json::fields(&object)).iter().enumerate() {
            self.write_lead(index, key, out);
            self.write_json(key, value.get().as_bytes(), out);
        }
        self.end_row(out);
    }

    /// The parts that [`encode`](Self::encode) writes between the row's start and its end.
    pub fn columns(self, row: &impl Serialize) -> Vec<Column> {
        let object = json::to_vec(row);
        let entries = fields::select(json::fields(&object))
            .into_iter()
            .enumerate();
        let columns = entries.map(|(index, (key, json))| {
            let (mut lead, mut value) = (Vec::new(), Vec::new());
            self.write_lead(index, key, &mut lead);
            self.write_json(key, json.get().as_bytes(), &mut value);
            let key = key.to_owned();
            Column { key, lead, value }
        });
        columns.collect()
    }

    pub fn begin_row(self, out: &mut Vec<u8>) {
        if self == Format::Json {
            out.extend(b",\n{");
        }
    }

    pub fn end_row(self, out: &mut Vec<u8>) {
        out.push(if self == Format::Json { b'}' } else { b'\n' });
    }

    pub fn write_value(self, value: &impl Serialize, out: &mut Vec<u8>) {
        match self {
            Format::Json => json::write(value, out),
            Format::Csv => csv::write_cell("", &json::to_vec(value), out),
        }
    }

    /// Like [`write_value`](Self::write_value), but quicker.
    pub fn write_text(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Format::Json => json::write_text(text, out),
            Format::Csv => csv::write_text(text, out),
        }
    }

    fn write_lead(self, index: usize, key: &str, out: &mut Vec<u8>) {
        out.extend((index > 0).then_some(b','));
        if self == Format::Json {
            json::write_text(key, out);
            out.push(b':');
        }
    }

    fn write_json(self, key: &str, json: &[u8], out: &mut Vec<u8>) {
        match self {
            Format::Json => out.extend(json),
            Format::Csv => csv::write_cell(key, json, out),
        }
    }
}
