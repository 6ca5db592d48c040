//! The files under the paths that were given.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::discover::Discovery;
use super::{Place, Problem, Roots};
use crate::input::Bytes;
use crate::sys::file::{Identity, identity};

impl Discovery<'_> {
    pub fn roots(&mut self) -> Result<()> {
        let paths = match &self.walk.roots {
            Roots::Opened(place, bytes) => {
                return self.file(place.clone(), bytes.clone(), bytes.len() as u64, 0);
            }
            Roots::Paths(paths) => paths,
        };
        let mut seen = HashSet::new();
        for path in *paths {
            let place = Place::root(path.clone(), true, self.walk.limits.container);
            if path != Path::new("-") && path.is_dir() {
                self.enclosing(place, |discovery, _| discovery.directory(path, &mut seen))?;
            } else {
                seen.extend(fs::metadata(path).and_then(|metadata| identity(path, &metadata)));
                self.open(place)?;
            }
        }
        Ok(())
    }

    fn open(&mut self, place: Arc<Place>) -> Result<()> {
        match Bytes::open(&place.path) {
            Ok(bytes) => self.file(place, bytes.clone(), bytes.len() as u64, 0),
            Err(error) => self.problem(Problem::new(&place, error)),
        }
    }

    /// Goes depth first in name order. Links come last, so that a file is met by its own name, and
    /// nothing is entered twice, so that they cannot form a loop.
    fn directory(&mut self, root: &Path, seen: &mut HashSet<Identity>) -> Result<()> {
        let skipped = self.walk.skipped_directory.as_deref();
        let skipped = skipped.and_then(|path| identity(path, &fs::metadata(path).ok()?).ok());
        let (mut stack, mut links) = (vec![root.to_owned()], VecDeque::new());
        while let Some(path) = stack.pop().or_else(|| links.pop_front()) {
            let place = Place::root(path, false, self.walk.limits.container);
            let mut is_new_file = || -> io::Result<bool> {
                let metadata = fs::metadata(&place.path)?;
                let identity = identity(&place.path, &metadata)?;
                if place.path != root && Some(&identity) == skipped.as_ref()
                    || !seen.insert(identity)
                {
                    return Ok(false);
                }
                if metadata.is_dir() {
                    let (linked, real): (Vec<_>, Vec<_>) = children(&place.path)?
                        .into_iter()
                        .partition(|child| child.1);
                    links.extend(linked.into_iter().map(|child| child.0));
                    stack.extend(real.into_iter().rev().map(|child| child.0));
                }
                Ok(metadata.is_file())
            };
            match is_new_file() {
                Ok(true) => self.open(place)?,
                Ok(false) => {}
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && place.path.is_symlink() => {}
                Err(error) => self.problem(Problem::new(&place, error))?,
            }
        }
        Ok(())
    }
}

/// The entries in name order, each with whether it is a symbolic link.
fn children(directory: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.path(), entry.file_type()?.is_symlink()))
    };
    let mut children = fs::read_dir(directory)?
        .map(describe)
        .collect::<io::Result<Vec<_>>>()?;
    children.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(children)
}
