//! Python packages that were installed from a source tree, and still have their libraries there.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::io::os::path_from_bytes;

/// What a source tree holds that is not the package's own.
pub const FOREIGN: [&str; 3] = [".*", "site-packages", "node_modules"];

/// The folders that the package with this `RECORD` is imported from, if it is editable.
pub fn sources(record: &Path, owned: &[PathBuf]) -> Vec<PathBuf> {
    let Some(project) = project(&record.with_file_name("direct_url.json")) else {
        return Vec::new();
    };
    let is_path_file = |path: &&PathBuf| path.extension().is_some_and(|it| it == "pth");
    let mut folders: Vec<PathBuf> = owned
        .iter()
        .filter(is_path_file)
        .flat_map(|it| folders_in(it))
        .collect();
    // A finder written in Python may lead anywhere in the project.
    folders.retain(|folder| folder.is_dir());
    if folders.is_empty() {
        folders.push(project);
    }
    folders
}

/// The paths in a `.pth` or an `.egg-link` file, which are relative to its folder.
pub fn folders_in(file: &Path) -> Vec<PathBuf> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let lines = text.lines().map(str::trim_end);
    let is_path =
        |line: &&str| !(line.is_empty() || line.starts_with('#') || line.starts_with("import "));
    lines
        .filter(is_path)
        .map(|line| file.with_file_name("").join(line))
        .collect()
}

fn project(direct_url: &Path) -> Option<PathBuf> {
    let origin: serde_json::Value = serde_json::from_slice(&fs::read(direct_url).ok()?).ok()?;
    let url = origin["url"]
        .as_str()
        .filter(|_| origin["dir_info"]["editable"] == true)?;
    let scheme = if cfg!(windows) { "file:///" } else { "file://" };
    let path: Vec<u8> = percent_decode_str(url.strip_prefix(scheme)?).collect();
    Some(path_from_bytes(&path))
}
