//! Diagnostics.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::printable::Printable;

static PROGRAM: OnceLock<String> = OnceLock::new();
static HAS_ERRED: AtomicBool = AtomicBool::new(false);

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

pub fn has_erred() -> bool {
    HAS_ERRED.load(Ordering::Relaxed)
}

pub fn error(message: impl Display) {
    HAS_ERRED.store(true, Ordering::Relaxed);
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
    let describe = |cause: &(dyn std::error::Error + 'static)| {
        let mut text = cause.to_string();
        if let Some((rest, code)) = text
            .strip_suffix(')')
            .and_then(|text| text.rsplit_once(" (os error "))
            && code.parse::<i32>().is_ok()
        {
            text.truncate(rest.len());
        }
        text
    };
    let text = Vec::from_iter(error.chain().map(describe)).join(": ");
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
