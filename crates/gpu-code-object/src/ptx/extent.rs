//! Telling a whole PTX module from a fragment or a template, amid other data.
//!
//! Compilers' libraries hold headers, snippets and printf formats that look like
//! PTX. This prefers to miss an odd module rather than to report one of those.

use std::collections::HashSet;

use super::header::{target, version};
use super::lexer::Lexer;

pub(crate) const VERSION_DIRECTIVE: &[u8] = b".version";

/// What a statement outside all functions can start with.
#[rustfmt::skip]
const STATEMENTS: &[&[u8]] = &[
    b".visible", b".weak", b".extern", b".common", b".entry", b".func", b".global", b".const",
    b".shared", b".local", b".tex", b".section", b".pragma", b".alias",
];

/// Whether `text` starts with `.version`, a blank and a digit.
pub(crate) fn opens_module(text: &[u8]) -> bool {
    let rest = text.strip_prefix(VERSION_DIRECTIVE);
    matches!(rest, Some([b' ' | b'\t', ..]))
        && rest.is_some_and(|rest| {
            rest.trim_ascii_start()
                .first()
                .is_some_and(u8::is_ascii_digit)
        })
}

/// The text before the first NUL or the next module, which keeps a scan linear.
fn window(data: &[u8]) -> &[u8] {
    let mut seen_version = false;
    let ends_text = |&at: &usize| {
        data[at] == 0
            || at > 0 && opens_module(&data[at - 1..]) && std::mem::replace(&mut seen_version, true)
    };
    match memchr::memchr2_iter(0, b'v', data).find(ends_text) {
        Some(at) if data[at] == 0 => &data[..at],
        Some(at) => &data[..at - 1],
        None => data,
    }
}

/// The module that `data` starts with. It need not end in a NUL, as Rust's strings do not.
pub(crate) fn whole_module(data: &[u8]) -> Option<&[u8]> {
    let text = window(data);
    let mut lexer = Lexer::new(text);
    version(&mut lexer)?;
    target(&mut lexer)?;
    while lexer.eat(b",") {
        lexer.next()?;
    }
    if lexer.eat(b".address_size") {
        lexer.number().filter(|size| matches!(size, 32 | 64))?;
    }
    let mut registers = HashSet::new();
    loop {
        let end = lexer.position();
        match lexer.next() {
            Some(b".file") => skip_file(&mut lexer)?,
            Some(b";") => {}
            Some(first) if STATEMENTS.contains(&first) => {
                skip_statement(&mut lexer, &mut registers)?
            }
            // Text that is appended with printf.
            Some([b'%', ..]) if text.len() < data.len() && text[end..].is_ascii() => return None,
            None if data.get(text.len()).is_none_or(|&byte| byte == 0) => return Some(text),
            _ => {
                let line_ends = text[end..].iter().take_while(|byte| b"\r\n".contains(byte));
                return Some(&text[..end + line_ends.count()]);
            }
        }
    }
}

/// `.file 1 "name"`, perhaps with a time and a size.
fn skip_file(lexer: &mut Lexer<'_>) -> Option<()> {
    lexer.number()?;
    lexer.next().filter(|name| name.starts_with(b"\""))?;
    while lexer.eat(b",") {
        lexer.next()?;
    }
    Some(())
}

/// Moves past a declaration or a definition. `None` if it is cut short or has a placeholder.
fn skip_statement<'data>(
    lexer: &mut Lexer<'data>,
    registers: &mut HashSet<&'data [u8]>,
) -> Option<()> {
    let mut depth = 0usize;
    let mut declares_registers = false;
    let (mut previous, mut before_previous): (&[u8], &[u8]) = (b"", b"");
    loop {
        let token = lexer.next()?;
        match token {
            b".reg" => declares_registers = true,
            b";" if depth == 0 && !previous.starts_with(b"\"") => return Some(()),
            b";" if depth == 0 && before_previous.is_empty() => return Some(()),
            b";" => declares_registers = false,
            b"{" if previous == b"$" => return None,
            b"{" => depth += 1,
            // `{}` where an operand belongs.
            b"}" if previous == b"{" && matches!(before_previous, b"," | b"+" | b"[" | b"<") => {
                return None;
            }
            b"}" if depth == 1 => return Some(()),
            b"}" => depth = depth.checked_sub(1)?,
            [b'"', ..] => {}
            _ if has_conversion(token) && declares_registers && previous != b"<" => {
                registers.insert(token);
            }
            _ if has_conversion(token) && !registers.contains(token) => return None,
            [mark] if !mark.is_ascii_graphic() || b"\\#'`".contains(mark) => return None,
            _ => {}
        }
        before_previous = previous;
        previous = token;
    }
}

/// Whether a word could hold a printf conversion. `%f` can also be a register's name.
fn has_conversion(word: &[u8]) -> bool {
    match word {
        [b'%', rest @ ..] if !rest.contains(&b'%') => {
            let is_modifier = |byte: &&u8| byte.is_ascii_digit() || b"lhz".contains(byte);
            let conversion = &rest[rest.iter().take_while(is_modifier).count()..];
            matches!(conversion, [b's' | b'd' | b'i' | b'u' | b'x' | b'f' | b'c'])
        }
        _ => word.contains(&b'%'),
    }
}
