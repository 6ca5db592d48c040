//! Libraries whose device code was moved out to kpack archives.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use offload_bundle::host::Object;
use serde::Deserialize;

use crate::wording::listed;

const PLACEHOLDER: &str = "@GFXARCH@";
/// A message that named more would not be read.
const MAX_NAMED: usize = 32;

/// What a library's reference section holds, in MessagePack. A linker may have joined several.
#[derive(Deserialize)]
struct Reference {
    kpack_search_paths: Vec<String>,
}

fn search_paths(mut section: &[u8]) -> BTreeSet<String> {
    let next = || {
        section = &section[section.iter().position(|byte| *byte != 0)?..];
        let mut reader = rmp_serde::Deserializer::new(&mut section);
        reader.set_max_depth(16);
        Reference::deserialize(&mut reader).ok()
    };
    let paths = std::iter::from_fn(next).flat_map(|reference| reference.kpack_search_paths);
    BTreeSet::from_iter(paths)
        .into_iter()
        .take(MAX_NAMED)
        .collect()
}

/// Says which archives the file refers to and whether they exist, if it refers to any.
pub fn describe(library: Option<&Path>, data: &[u8], object: &Object<'_>) -> Option<String> {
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
    let describe = |pattern: &String| {
        let Some(library) = library else {
            return pattern.clone();
        };
        match matches(library, pattern) {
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
