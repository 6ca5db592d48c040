//! dpkg's lists: `DEBIAN/md5sums` in a package, and those of its database in an installed system.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use super::{Entry, Identity, ManifestFormat, children, field};
use crate::io::os::{path_from_bytes, within_root};

/// The second is that of images without dpkg itself.
const DATABASES: [&str; 2] = ["var/lib/dpkg/info", "var/lib/dpkg/status.d"];
const UNPACKED: &str = "DEBIAN/md5sums";
pub const CONTROL: &str = "DEBIAN/control";
const MD5_DIGITS: usize = 32;

fn installed_root<'a>(path: &'a Path, extension: &str) -> Option<&'a Path> {
    let folder = path
        .parent()
        .filter(|_| path.extension() == Some(extension.as_ref()))?;
    (DATABASES.iter().any(|it| folder.ends_with(it))).then(|| folder.ancestors().nth(4))?
}

/// Whether a file of this name has packages' names and versions.
pub(super) fn is_status(path: &Path) -> bool {
    path.ends_with("var/lib/dpkg/status")
        || path.ends_with(CONTROL)
        || path.parent().is_some_and(|it| it.ends_with(DATABASES[1]))
}

/// A line for each regular file, with its hash.
pub(super) struct Md5sums;

impl ManifestFormat for Md5sums {
    fn root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let unpacked = path.ancestors().nth(2).filter(|_| path.ends_with(UNPACKED));
        unpacked.or_else(|| installed_root(path, "md5sums"))
    }

    fn installed_in(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = vec![directory.join(UNPACKED)];
        for database in DATABASES {
            paths.extend(children(&directory.join(database), ".md5sums")?);
        }
        Ok(paths)
    }

    fn hash(&self, contents: &mut dyn BufRead) -> io::Result<String> {
        let mut hasher = fast_md5::Md5::new();
        while let chunk @ [_, ..] = contents.fill_buf()? {
            hasher.update(chunk);
            let len = chunk.len();
            contents.consume(len);
        }
        Ok(format!("{:032x}", u128::from_be_bytes(hasher.finalize())))
    }

    fn line(&self, line: &[u8]) -> Option<Entry> {
        let (hash, rest) = line.split_at_checked(MD5_DIGITS)?;
        Some(Entry {
            path: within_root(&path_from_bytes(rest.get(2..)?)),
            hash: str::from_utf8(hash).ok()?.into(),
            size: None,
        })
    }

    fn is_system_wide(&self) -> bool {
        true
    }

    fn identify(&self, path: &Path, read: &dyn Fn(&Path) -> Vec<u8>) -> Option<Identity> {
        let text = |path: PathBuf| String::from_utf8_lossy(&read(&path)).into_owned();
        if path.ends_with(UNPACKED) {
            let control = text(path.with_file_name("control"));
            return Some(Identity {
                name: field(&control, "Package:")?,
                version: field(&control, "Version:"),
                owns_root: true,
            });
        }
        // It is called NAME.md5sums or NAME:ARCHITECTURE.md5sums.
        let name = path.file_stem()?.to_str()?.split(':').next()?;
        let status = match path.parent()? {
            folder if folder.ends_with(DATABASES[0]) => text(folder.with_file_name("status")),
            _ => text(path.with_extension("")),
        };
        let start = status.find(&format!("Package: {name}\n"));
        Some(Identity {
            name: name.into(),
            version: start.and_then(|start| field(&status[start..], "Version:")),
            owns_root: false,
        })
    }
}

/// A line for each file, link and directory.
pub(super) struct List;

impl ManifestFormat for List {
    fn root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        installed_root(path, "list")
    }

    fn installed_in(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        children(&directory.join(DATABASES[0]), ".list")
    }

    fn line(&self, line: &[u8]) -> Option<Entry> {
        Some(Entry::unhashed(within_root(&path_from_bytes(line))))
    }

    fn is_system_wide(&self) -> bool {
        true
    }
}

/// A `control` file with so much added to its `Installed-Size`.
pub fn resized(control: &[u8], growth_in_kib: i64) -> Vec<u8> {
    let resize = |line: &[u8]| {
        let size = str::from_utf8(line).ok()?.strip_prefix("Installed-Size:")?;
        let size = size
            .trim()
            .parse::<u64>()
            .ok()?
            .saturating_add_signed(growth_in_kib);
        Some(format!("Installed-Size: {size}\n").into_bytes())
    };
    let lines = control.split_inclusive(|byte| *byte == b'\n');
    lines
        .flat_map(|line| resize(line).unwrap_or_else(|| line.to_vec()))
        .collect()
}
