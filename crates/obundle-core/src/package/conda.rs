//! conda's lists: `info/paths.json` in a package, and `conda-meta/*.json` in an environment.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Entry, Identity, ManifestFormat, children};

/// The hash of the installed file. `sha256` is that of the package's copy, in which the prefix is
/// still a placeholder.
const IN_PREFIX: &str = "sha256_in_prefix";

pub(super) struct Paths;

impl ManifestFormat for Paths {
    fn root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        (path.ends_with("info/paths.json") || is_installed(path))
            .then(|| path.parent()?.parent())?
    }

    fn installed_in(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = children(&directory.join("conda-meta"), ".json")?;
        paths.push(directory.join("info/paths.json"));
        Ok(paths)
    }

    fn hash(&self, contents: &mut dyn BufRead) -> io::Result<String> {
        let mut hasher = Sha256::new();
        io::copy(contents, &mut hasher)?;
        Ok(format!("{:x}", hasher.finalize()))
    }

    fn entries(&self, text: &[u8]) -> Vec<Entry> {
        let json: Value = serde_json::from_slice(text).unwrap_or_default();
        let lists = [&json["paths"], &json["paths_data"]["paths"], &json["files"]];
        let list = lists.into_iter().find_map(Value::as_array);
        list.into_iter().flatten().filter_map(entry).collect()
    }

    fn update(&self, text: &[u8], map: &dyn Fn(&Entry) -> Option<Entry>) -> Vec<u8> {
        let old: Value = serde_json::from_slice(text).unwrap_or_default();
        let mut json = old.clone();
        for list in ["/paths", "/paths_data/paths", "/files"] {
            let Some(items) = json.pointer_mut(list).and_then(Value::as_array_mut) else {
                continue;
            };
            items.retain_mut(|item| {
                let Some(old) = entry(item) else { return true };
                let new = map(&old);
                if let Some(new) = new.as_ref().filter(|new| **new != old) {
                    for key in ["sha256", IN_PREFIX] {
                        if item[key] == old.hash {
                            item[key] = new.hash.as_str().into();
                        }
                    }
                    if let Some(size) = new.size {
                        item["size_in_bytes"] = size.into();
                    }
                }
                new.is_some()
            });
        }
        if json == old {
            return text.to_vec();
        }
        format!("{json:#}").into_bytes()
    }

    fn identify(&self, path: &Path, read: &dyn Fn(&Path) -> Vec<u8>) -> Option<Identity> {
        let index = if is_installed(path) {
            path.to_owned()
        } else {
            path.with_file_name("index.json")
        };
        let json: Value = serde_json::from_slice(&read(&index)).ok()?;
        Some(Identity {
            name: json["name"].as_str()?.into(),
            version: json["version"].as_str().map(Into::into),
            owns_root: !is_installed(path),
        })
    }
}

fn is_installed(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "json")
        && path.parent().is_some_and(|it| it.ends_with("conda-meta"))
}

/// An item is a path, or an object with one.
fn entry(item: &Value) -> Option<Entry> {
    let hash = item[IN_PREFIX].as_str().or(item["sha256"].as_str());
    Some(Entry {
        path: item.as_str().or(item["_path"].as_str())?.into(),
        hash: hash.unwrap_or_default().into(),
        size: item["size_in_bytes"].as_u64(),
    })
}

/// The older lists in a package, which have a line for each file and no hashes.
pub(super) struct Lists;

impl ManifestFormat for Lists {
    fn root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        (LISTS.iter().any(|list| path.ends_with(list))).then(|| path.parent()?.parent())?
    }

    fn installed_in(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(LISTS.map(|list| directory.join(list)).into())
    }

    /// In `has_prefix`, a placeholder and a mode may come first.
    fn line(&self, line: &[u8]) -> Option<Entry> {
        let line = str::from_utf8(line).ok()?;
        let with_mode = line.split_once(" text ").or(line.split_once(" binary "));
        let path = with_mode.map_or(line, |(_, path)| path).trim_matches('"');
        Some(Entry::unhashed(path.into()))
    }
}

const LISTS: [&str; 3] = ["info/files", "info/has_prefix", "info/no_link"];
