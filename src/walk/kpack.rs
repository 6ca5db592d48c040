//! Libraries whose device code was moved out to kpack archives.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use memchr::memmem;
use offload_bundle::host::Object;

use super::Place;
use crate::message::listed;

const PLACEHOLDER: &str = "@GFXARCH@";
const MAX_NAMED: usize = 32;

/// Says which archives the file refers to and whether they exist, if it refers to any.
pub fn describe(place: &Place, data: &[u8], object: &Object<'_>) -> Option<String> {
    let contents = |names: [&str; 2]| {
        let section = object
            .sections()
            .iter()
            .find(|section| names.map(str::as_bytes).contains(&section.name))?;
        Some(&data[section.range.clone()?])
    };
    let references = contents([".rocm_kpack_ref", ".kpackrf"]);
    let wrappers = contents([".hipFatBinSegment", ".hipFatB"]).unwrap_or_default();
    if references.is_none() && !wrappers.starts_with(b"HIPK") {
        return None;
    }
    let patterns = search_paths(references.unwrap_or_default());
    let describe = |pattern: &&str| match place
        .members
        .is_empty()
        .then(|| matches(&place.path, pattern))
    {
        Some(found) if found.is_empty() => format!("{pattern} (not found)"),
        Some(found) => format!("{pattern} (found: {})", found.join(", ")),
        None => (*pattern).to_owned(),
    };
    let archives = match patterns.iter().map(describe).collect::<Vec<_>>() {
        archives if archives.is_empty() => "the file does not say which".to_owned(),
        archives => listed(&archives),
    };
    Some(format!(
        "its device code was moved to kpack archives: {archives}"
    ))
}

/// The strings in each MessagePack array that follows the key `kpack_search_paths`.
fn search_paths(section: &[u8]) -> BTreeSet<&str> {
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

/// The names of the files that `pattern`, which is relative to `library`, stands for.
fn matches(library: &Path, pattern: &str) -> Vec<String> {
    let path = library.with_file_name(".").join(pattern);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let fits = |candidate: &String| match name.split_once(PLACEHOLDER) {
        Some((prefix, suffix)) => candidate.starts_with(prefix) && candidate.ends_with(suffix),
        None => *candidate == name,
    };
    let entries = path
        .parent()
        .and_then(|directory| fs::read_dir(directory).ok())
        .into_iter()
        .flatten()
        .flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    names
        .filter(fits)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .take(MAX_NAMED)
        .collect()
}
