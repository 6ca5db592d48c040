//! One kernel's instructions, in a form to read and a form to compare.

use crate::process::printable::Printable;

/// Stands for an operand that depends on where code or data lies.
pub const ADDRESS: &str = "<address>";

#[derive(Default)]
pub struct Listing {
    /// With offsets and labels.
    pub shown: String,
    /// Without all that changes when an instruction only moves, or the kernel is renamed.
    pub comparable: String,
}

impl Listing {
    pub(super) fn show(&mut self, line: &str) {
        self.shown.extend([&printable(line), "\n"]);
    }

    pub(super) fn show_instruction(&mut self, offset: u64, text: &str) {
        self.show(&format!("  {offset:04x}  {text}"));
    }

    pub(super) fn compare(&mut self, line: &str) {
        self.comparable.extend([&printable(line), "\n"]);
    }
}

/// Like [`Printable`], but code is laid out with tabs.
fn printable(line: &str) -> String {
    Vec::from_iter(line.split('\t').map(|part| Printable(part).to_string())).join("\t")
}

/// `text` without the number, such as `12` or `3_4`, that follows each `prefix`.
pub fn without_numbers_after(text: &str, prefix: &str) -> String {
    let is_number = |c: char| c.is_ascii_digit() || c == '_';
    let parts = text
        .split(prefix)
        .enumerate()
        .map(|(index, part)| match index {
            0 => part,
            _ => part.trim_start_matches(is_number),
        });
    Vec::from_iter(parts).join(prefix)
}
