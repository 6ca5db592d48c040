//! The symbolic links in an archive, through which a manifest may name its files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::io::os::within_root;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Links {
    targets: HashMap<PathBuf, PathBuf>,
}

impl Links {
    /// Adds the link at `path`. No link leads out of `root`, which `path` starts with.
    pub fn insert(&mut self, root: &Path, path: PathBuf, target: &Path) {
        let inner = path.strip_prefix(root).unwrap_or(&path);
        let target = root.join(within_root(&inner.with_file_name(".").join(target)));
        self.targets.insert(path, target);
    }

    /// Adds those of an archive that is unpacked into `root`.
    pub fn extend(&mut self, root: &Path, other: &Links) {
        let moved = (other.targets.iter()).map(|(path, to)| (root.join(path), root.join(to)));
        self.targets.extend(moved);
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.targets.keys().map(PathBuf::as_path)
    }

    /// `path` without links.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let follow = |path: &PathBuf| {
            let leads_to = |link| Some((link, self.targets.get(link)?));
            let (link, target) = path.ancestors().filter_map(leads_to).last()?;
            let rest = path.strip_prefix(link).ok()?;
            Some(target.components().chain(rest.components()).collect())
        };
        let way = std::iter::successors(Some(path.to_owned()), follow);
        way.take(MAX_LINKS).last().unwrap_or_default()
    }
}
