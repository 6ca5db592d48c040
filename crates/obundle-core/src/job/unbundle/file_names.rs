//! Names for extracted images that are valid, and distinct, on any file system.

use std::collections::{HashMap, HashSet};

use crate::error::Location;
use crate::format::image_info::Kind;

/// Leaves room for the rest of a name within the 255 bytes that file systems allow.
const MAX_PART_LEN: usize = 80;

#[derive(Default)]
pub struct FileNames {
    /// In lower case, since many file systems ignore case.
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl FileNames {
    pub fn next(&mut self, location: &Location, target: Option<&str>, kind: Kind) -> String {
        let target = target.unwrap_or(if kind == Kind::Host {
            "host"
        } else {
            "unknown"
        });
        let mut file = portable(&location.file_name());
        if file.is_empty() || file.starts_with(['.', '-']) || is_windows_device(&file) {
            file.insert(0, '_');
        }
        let stem = format!(
            "{file}.{}.{}",
            location.container().unwrap_or_default(),
            portable(target)
        );
        let extension = kind.extension();
        let mut name = format!("{stem}.{extension}");
        let key = name.to_lowercase();
        while !self.taken.insert(name.to_lowercase()) {
            let repeat = self.repeats.entry(key.clone()).or_insert(1);
            *repeat += 1;
            name = format!("{stem}.{repeat}.{extension}");
        }
        name
    }
}

fn portable(text: &str) -> String {
    let keep = |c: char| {
        if c.is_ascii_alphanumeric() || "._+-".contains(c) {
            c
        } else {
            '_'
        }
    };
    text.chars()
        .take(MAX_PART_LEN)
        .map(keep)
        .collect::<String>()
        .replace("..", "__")
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_lowercase();
    let is_port = stem.len() == 4 && (stem.starts_with("com") || stem.starts_with("lpt"));
    ["con", "prn", "aux", "nul"].contains(&stem.as_str())
        || is_port && stem.ends_with(|c: char| c.is_ascii_digit())
}
