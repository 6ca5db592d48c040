//! Splitting PTX into words and punctuation, without comments.

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone)]
pub(super) struct Lexer<'data> {
    text: &'data [u8],
    position: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

/// The first brace, slash or quote. Runs without one are tested whole, which compiles to SIMD.
fn next_mark(text: &[u8]) -> Option<usize> {
    let is_mark = |byte: &u8| (*byte == b'{') | (*byte == b'}') | (*byte == b'/') | (*byte == b'"');
    let is_plain = |run: &&[u8; 32]| !run.iter().fold(false, |found, byte| found | is_mark(byte));
    let plain = 32 * text.as_chunks().0.iter().take_while(is_plain).count();
    Some(plain + text[plain..].iter().position(is_mark)?)
}

impl<'data> Lexer<'data> {
    pub fn new(text: &'data [u8]) -> Self {
        let rest = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let position = text.len() - rest.len();
        Lexer { text, position }
    }

    /// The end of the last token.
    pub fn position(&self) -> usize {
        self.position
    }

    fn rest(&self) -> &'data [u8] {
        &self.text[self.position..]
    }

    /// Moves past `opening` bytes and the next `terminator`, or else to the end.
    fn skip_past(&mut self, opening: usize, terminator: &[u8]) {
        let rest = &self.rest()[opening..];
        let found = match terminator {
            [byte] => memchr::memchr(*byte, rest),
            _ => memchr::memmem::find(rest, terminator),
        };
        self.position += opening + found.map_or(rest.len(), |at| at + terminator.len());
    }

    /// Moves past the brace that closes the block just opened. `None` if it never is.
    ///
    /// Blocks are nearly all of the text, so this does not look at their words.
    pub fn skip_block(&mut self) -> Option<()> {
        let mut depth = 1usize;
        while depth > 0 {
            self.position += next_mark(self.rest())?;
            match self.next()? {
                b"{" => depth += 1,
                b"}" => depth -= 1,
                _ => {}
            }
        }
        Some(())
    }

    pub fn eat(&mut self, token: &[u8]) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next() == Some(token);
        if found {
            *self = ahead;
        }
        found
    }

    pub fn number(&mut self) -> Option<u32> {
        let text = str::from_utf8(self.next()?).ok()?;
        match text.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => text.parse().ok(),
        }
    }
}

/// Yields words (with their dot, for a directive), strings and single marks.
impl<'data> Iterator for Lexer<'data> {
    type Item = &'data [u8];

    fn next(&mut self) -> Option<&'data [u8]> {
        loop {
            let start = self.position;
            match self.rest() {
                [] => return None,
                [b'/', b'/', ..] => self.skip_past(2, b"\n"),
                [b'/', b'*', ..] => self.skip_past(2, b"*/"),
                // A preprocessor's line markers, which ptxas takes.
                [b'#', b' ', b'0'..=b'9', ..] | [b'#', b'l', b'i', b'n', b'e', b' ', ..] => {
                    self.skip_past(2, b"\n")
                }
                [space, ..] if space.is_ascii_whitespace() => self.position += 1,
                [first, tail @ ..] => {
                    self.position += 1;
                    if *first == b'"' {
                        self.skip_past(0, b"\"");
                    } else if *first == b'.' || is_word_byte(*first) {
                        self.position += tail.iter().take_while(|&&b| is_word_byte(b)).count();
                    }
                    return Some(&self.text[start..self.position]);
                }
            }
        }
    }
}
