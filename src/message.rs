//! Diagnostics, and the wording of numbers and lists.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write as _};
use std::path::Path;
use std::sync::OnceLock;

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

/// Shows text from an input file with everything escaped that a terminal would act on.
pub struct Printable<T>(pub T);

/// Without an early exit the compiler checks many bytes at once.
pub fn is_plain_ascii(text: &str) -> bool {
    text.bytes()
        .fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
}

pub fn drives_terminal(c: char) -> bool {
    let reorders_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text
}

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        struct Escaping<'a, 'b>(&'a mut fmt::Formatter<'b>);
        impl fmt::Write for Escaping<'_, '_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                if is_plain_ascii(text) {
                    return self.0.write_str(text);
                }
                text.chars().try_for_each(|c| match drives_terminal(c) {
                    true => write!(self.0, "{}", c.escape_default()),
                    false => self.0.write_char(c),
                })
            }
        }
        write!(Escaping(f), "{}", self.0)
    }
}

/// `1,234,567`
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 kernel`, `2,048 kernels`
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", grouped(count)),
    }
}

/// `512 B`, `1.3 GB`
pub fn byte_size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    // The margin keeps 999,990 bytes from reading as 1000.0 kB.
    match units
        .into_iter()
        .find(|(unit, _)| bytes as f64 >= unit * 0.99995)
    {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

/// Reads `4096`, `64K` or `32GiB`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, unit) = lower.split_at(
        lower
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(lower.len()),
    );
    let unit = unit.trim().trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit);
    (digits.parse::<u64>().ok().zip(power))
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)))
        .ok_or_else(|| format!("'{text}' is not a number such as 4096, 64K or 32G"))
}

/// `A`, `A and B`, `A, B, and C`
pub fn listed(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest @ [_, _, ..])) => format!("{}, and {last}", rest.join(", ")),
        _ => items.join(" and "),
    }
}
