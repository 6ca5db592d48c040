//! Finding files whose paths hold a version number.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

/// The existing paths under `base` that match `pattern`, highest version first.
///
/// The pattern's components are separated by `/`, and each may hold `*`.
pub fn glob(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![base.to_owned()];
    for component in pattern.split('/') {
        paths = paths
            .iter()
            .flat_map(|dir| children(dir, component))
            .collect();
    }
    paths
}

/// [`glob`] for each pattern in turn.
pub fn glob_all(base: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    patterns
        .iter()
        .flat_map(|pattern| glob(base, pattern))
        .collect()
}

fn children(dir: &Path, pattern: &str) -> Vec<PathBuf> {
    if !pattern.contains('*') {
        let path = dir.join(pattern);
        return if path.exists() {
            vec![path]
        } else {
            Vec::new()
        };
    }
    let (pattern, entries) = (
        WildMatch::new(pattern),
        fs::read_dir(dir).into_iter().flatten(),
    );
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names: Vec<String> = names.filter(|name| pattern.matches(name)).collect();
    names.sort_by_cached_key(|name| (Reverse(numbers(name)), name.clone()));
    names.iter().map(|name| dir.join(name)).collect()
}

/// The program of that name in `dir`, whether or not it may be executed.
pub fn program(dir: &Path, name: &str) -> Option<PathBuf> {
    [format!("{name}.exe"), name.to_owned()]
        .into_iter()
        .map(|name| dir.join(name))
        .find(|path| path.is_file())
}

/// Keeps the first of the paths that lead to each file, and none that lead nowhere.
pub fn distinct(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    paths.retain(|path| fs::canonicalize(path).is_ok_and(|real| seen.insert(real)));
    paths
}

/// The path with its links followed.
pub fn resolve(path: &Path) -> PathBuf {
    match fs::canonicalize(path) {
        // Windows answers in the `\\?\` form, which few compilers accept.
        Ok(real) => match real.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
            Some(share) if share.starts_with("UNC") => path.to_owned(),
            Some(local) => local.into(),
            None => real,
        },
        Err(_) => path.to_owned(),
    }
}

/// The first dotted number in `text`, such as `6.2.0` in `rocm-6.2.0-66`.
pub fn version_in(text: &str) -> Option<String> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|word| word.trim_matches('.'))
        .find(|word| word.contains('.'))
        .map(str::to_owned)
}

/// Each run of digits in `text`.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|run| run.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_among_other_numbers() {
        assert_eq!(version_in("rocm-6.2.0-66").unwrap(), "6.2.0");
        assert_eq!(
            version_in("x86_64 clang 22.1.8 (1~deb12u1)").unwrap(),
            "22.1.8"
        );
        assert_eq!(
            version_in("rocm_sdk_core-7.14.0.dist-info").unwrap(),
            "7.14.0"
        );
        assert_eq!(version_in("cu13."), None);
    }
}
