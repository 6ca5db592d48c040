//! `@file` arguments.

use std::io::Read;

/// How the words of a response file are quoted. LLVM goes by the system that it runs on.
#[derive(Clone, Copy)]
pub enum Quoting {
    /// As a Unix shell would.
    Gnu,
    /// As Windows' C library would.
    Windows,
}

/// The words of a response file in UTF-8 or, with a byte order mark, UTF-16.
pub fn split(contents: &[u8], quoting: Quoting) -> Vec<Vec<u8>> {
    let text = super::text::reader(contents).bytes().map_while(Result::ok);
    let mut words = match quoting {
        Quoting::Gnu => split_gnu(text),
        Quoting::Windows => split_windows(text),
    };
    words.retain(|word| !word.is_empty());
    words
}

/// Either kind of quote protects blanks, and a backslash protects anything, inside quotes too.
fn split_gnu(mut bytes: impl Iterator<Item = u8>) -> Vec<Vec<u8>> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, Some(open)) if byte == open => quote = None,
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words
}

/// Backslashes are ordinary, as in `C:\build`, unless a double quote follows them.
fn split_windows(text: impl Iterator<Item = u8>) -> Vec<Vec<u8>> {
    let (mut words, mut word, mut quoted) = (Vec::new(), Vec::new(), false);
    let mut bytes = text.peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                let count = 1 + std::iter::from_fn(|| bytes.next_if_eq(&b'\\')).count();
                let before_quote = bytes.peek() == Some(&b'"');
                word.extend(std::iter::repeat_n(
                    b'\\',
                    if before_quote { count / 2 } else { count },
                ));
                word.extend(bytes.next_if(|_| before_quote && count % 2 == 1));
            }
            b'"' if quoted && bytes.next_if_eq(&b'"').is_some() => word.push(b'"'),
            b'"' => quoted = !quoted,
            b' ' | b'\t' | b'\r' | b'\n' if !quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str, quoting: Quoting) -> Vec<String> {
        let words = split(text.as_bytes(), quoting).into_iter();
        words.map(|word| String::from_utf8(word).unwrap()).collect()
    }

    #[test]
    fn gnu_quotes_and_backslashes_protect() {
        let text = "a\\ b 'c \"d' \"e\\\"f\" '' #g\r\nh";
        assert_eq!(
            words(text, Quoting::Gnu),
            ["a b", "c \"d", "e\"f", "#g", "h"]
        );
    }

    #[test]
    fn windows_paths_keep_their_backslashes() {
        let text = r#"-input=C:\b\k.o "-output=D:\my dir\\" \\host\it's a\"b "c""d""#;
        let expected = [
            r"-input=C:\b\k.o",
            r"-output=D:\my dir\",
            r"\\host\it's",
            "a\"b",
            "c\"d",
        ];
        assert_eq!(words(text, Quoting::Windows), expected);
    }
}
