//! The section in which a library names its kpack archives.

use std::collections::BTreeSet;

use memchr::memmem;

/// More than this would not be read by anyone.
pub const MAX_NAMED: usize = 32;

/// The strings in each MessagePack array that follows the key `kpack_search_paths`.
pub fn search_paths(section: &[u8]) -> BTreeSet<&str> {
    const KEY: &[u8] = b"\xb2kpack_search_paths";
    let mut paths = BTreeSet::new();
    for at in memmem::find_iter(section, KEY) {
        let (count, mut rest) = match &section[at + KEY.len()..] {
            [tag @ 0x90..=0x9f, rest @ ..] => (u16::from(tag & 0xf), rest),
            [0xdc, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
            _ => continue,
        };
        paths.extend((0..usize::from(count).min(MAX_NAMED)).map_while(|_| string(&mut rest)));
    }
    paths.into_iter().take(MAX_NAMED).collect()
}

fn string<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let (len, rest) = match *input {
        [tag @ 0xa0..=0xbf, rest @ ..] => (u16::from(tag & 0x1f), rest),
        [0xd9, len, rest @ ..] => (u16::from(*len), rest),
        [0xda, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
        _ => return None,
    };
    let text;
    (text, *input) = rest.split_at_checked(len.into())?;
    str::from_utf8(text).ok()
}
