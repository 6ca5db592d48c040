//! Diagnostics.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use obundle_core::without_code;
use obundle_core::{Cause, Error, Limit, OverLimit};

use crate::process::environment::with_remedy;
use crate::process::printable::Printable;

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
    crate::process::progress::clear();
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
    let causes: Vec<_> = error.chain().map(|cause| without_code(cause)).collect();
    let limit = |cause: &(dyn std::error::Error + 'static)| {
        (cause.downcast_ref().and_then(Limit::of))
            .or_else(|| cause.downcast_ref().map(OverLimit::limit))
            .or_else(|| cause.downcast_ref::<Error>()?.cause().limit())
    };
    with_remedy(causes.join(": "), error.chain().find_map(limit))
}

/// Whether the reader of our output has gone, as `head` does when it has enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut failures =
        error
            .chain()
            .filter_map(|cause| match cause.downcast_ref().map(Error::cause) {
                Some(Cause::Write(failure)) => Some(failure),
                _ => cause.downcast_ref::<io::Error>(),
            });
    failures.any(|failure| failure.kind() == io::ErrorKind::BrokenPipe)
}

pub fn quoted(path: &Path) -> String {
    format!("'{}'", path.display())
}
