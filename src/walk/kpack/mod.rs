//! Libraries whose device code was moved out to kpack archives.

mod reference;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use offload_bundle::host::Object;

use self::reference::{MAX_NAMED, search_paths};
use super::Place;
use crate::wording::listed;

const PLACEHOLDER: &str = "@GFXARCH@";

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
    let describe = |pattern: &&str| {
        // A path means nothing inside a wheel.
        if !place.members.is_empty() {
            return (*pattern).to_owned();
        }
        match matches(&place.path, pattern) {
            found if found.is_empty() => format!("{pattern} (not found)"),
            found => format!("{pattern} (found: {})", found.join(", ")),
        }
    };
    let archives = match patterns.iter().map(describe).collect::<Vec<_>>() {
        archives if archives.is_empty() => "the file does not say which".to_owned(),
        archives => listed(&archives),
    };
    Some(format!(
        "its device code was moved to kpack archives: {archives}"
    ))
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
