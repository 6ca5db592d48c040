//! Text from an input file must not drive the terminal.

use std::fmt::{self, Display, Write};

/// Shows text from an input file with everything escaped that a terminal would act on.
pub struct Printable<T>(pub T);

/// Whether all of `text` is printable ASCII. Without an early exit the compiler checks many bytes at once.
pub fn is_plain_ascii(text: &str) -> bool {
    text.bytes()
        .fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
}

/// Whether a terminal would act on `c`, and not just show it.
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
                for c in text.chars() {
                    if drives_terminal(c) {
                        write!(self.0, "{}", c.escape_default())?;
                    } else {
                        self.0.write_char(c)?;
                    }
                }
                Ok(())
            }
        }
        write!(Escaping(f), "{}", self.0)
    }
}
