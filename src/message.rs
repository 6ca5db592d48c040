//! Diagnostics.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use crate::printable::Printable;

static PROGRAM: OnceLock<String> = OnceLock::new();

pub fn set_program(name: String) {
    PROGRAM.get_or_init(|| name);
}

pub fn program() -> &'static str {
    PROGRAM.get().map_or("obundle", String::as_str)
}

/// Writes one line to stderr. If that fails there is nobody left to tell.
pub fn print_line(line: impl Display) {
    crate::progress::clear();
    let _ = io::stderr().write_all(format!("{}\n", Printable(line)).as_bytes());
}

pub fn error(message: impl Display) {
    print_line(format_args!("{}: error: {message}", program()));
}

pub fn warning(message: impl Display) {
    print_line(format_args!("{}: warning: {message}", program()));
}

pub fn note(message: impl Display) {
    print_line(format_args!("{}: note: {message}", program()));
}

/// An error with its causes on one line. System errors read as `strerror` has them.
pub fn describe(error: &anyhow::Error) -> String {
    let mut text = format!("{error:#}");
    while let Some(start) = text.find(" (os error ") {
        let end = text[start..]
            .find(')')
            .map_or(text.len(), |close| start + close + 1);
        text.replace_range(start..end, "");
    }
    match crate::limits::remedy(error) {
        Some(remedy) => format!("{text}; {remedy}"),
        None => text,
    }
}

/// Whether the reader of our output has gone, as `head` does when it has enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn quoted(path: &Path) -> String {
    format!("'{}'", path.display())
}
