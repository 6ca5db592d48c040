//! The `.version` and `.target` lines that open a PTX text.

use super::lexer::Lexer;
use crate::target::Target;
use crate::version::Version;

pub(crate) fn has_version_line(prefix: &[u8]) -> bool {
    version(&mut Lexer::new(prefix)).is_some()
}

/// Whether more text could yet give `prefix` a `.version` line.
pub(crate) fn ends_before_version(prefix: &[u8]) -> bool {
    let tokens: Vec<_> = Lexer::new(prefix).take(4).collect();
    match tokens[..] {
        [] | [b"/"] | [b".version", _] | [b".version", _, b"."] => true,
        [start] => b".version".starts_with(start),
        _ => false,
    }
}

pub(super) fn version(lexer: &mut Lexer<'_>) -> Option<Version> {
    lexer.eat(b".version").then_some(())?;
    let major = lexer.number()?;
    let minor = str::from_utf8(lexer.next()?.strip_prefix(b".")?).ok()?;
    Some(Version::PtxIsa(major, minor.parse().ok()?))
}

/// The SM in a `.target` line, which may also list options.
pub(super) fn target(lexer: &mut Lexer<'_>) -> Option<Target> {
    lexer.eat(b".target").then_some(())?;
    loop {
        let word = lexer.next()?;
        if word.starts_with(b"sm_") || word.starts_with(b"compute_") {
            return str::from_utf8(word).ok()?.parse().ok();
        }
        lexer.eat(b",").then_some(())?;
    }
}
