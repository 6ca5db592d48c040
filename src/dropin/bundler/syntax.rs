//! LLVM's option syntax. clap has neither its single dashes nor its error texts.

/// The options of every LLVM program that print its help.
pub const HELP: [&str; 4] = ["help", "help-hidden", "help-list", "help-list-hidden"];
/// The flags of every LLVM program that change nothing here.
pub const IGNORED: [&str; 3] = ["color", "print-options", "print-all-options"];

/// An option's name and what follows its `=`. `None` if the word is no option.
pub fn option(word: &[u8]) -> Option<(&str, Option<&[u8]>)> {
    let option = word.strip_prefix(b"--").or(word.strip_prefix(b"-"))?;
    let (name, attached) = split_at_equals(option);
    (!option.is_empty()).then(|| (str::from_utf8(name).unwrap_or_default(), attached))
}

pub fn split_at_equals(word: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = word.splitn(2, |byte| *byte == b'=');
    (parts.next().unwrap_or_default(), parts.next())
}

/// An option's value, which is attached to it or is the next word.
pub fn value<'a>(
    attached: Option<&'a [u8]>,
    following: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<&'a [u8], String> {
    (attached.or_else(|| following.next())).ok_or_else(|| "requires a value!".into())
}

pub fn flag(attached: Option<&[u8]>) -> Result<bool, String> {
    match attached.unwrap_or_default() {
        b"" | b"1" | b"true" | b"True" | b"TRUE" => Ok(true),
        b"0" | b"false" | b"False" | b"FALSE" => Ok(false),
        other => Err(format!(
            "'{}' is invalid value for boolean argument! Try 0 or 1",
            text(other)
        )),
    }
}

pub fn unknown(word: &[u8], program: &str) -> String {
    let word = text(word);
    format!("Unknown command line argument '{word}'.  Try: '{program} --help'")
}

pub fn misused(name: &str, problem: &str) -> String {
    let dashes = if name.len() == 1 { "-" } else { "--" };
    format!("for the {dashes}{name} option: {problem}")
}

pub fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

/// Reads a number with C's prefixes.
pub fn number<T: TryFrom<i64>>(word: &[u8], kind: &str) -> Result<T, String> {
    let given = text(word);
    let (sign, magnitude) = given
        .strip_prefix('-')
        .map_or((1, &given[..]), |rest| (-1, rest));
    let (radix, digits) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &magnitude[2..]),
        [b'0', b'b' | b'B', ..] => (2, &magnitude[2..]),
        [b'0', b'o', ..] => (8, &magnitude[2..]),
        [b'0', _, ..] => (8, &magnitude[1..]),
        _ => (10, magnitude),
    };
    (i64::from_str_radix(digits, radix).ok())
        .filter(|_| !digits.starts_with(['+', '-']))
        .and_then(|value| T::try_from(sign * value).ok())
        .ok_or_else(|| format!("'{given}' value invalid for {kind} argument!"))
}
