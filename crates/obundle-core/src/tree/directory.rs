//! The files under a directory.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::format::{Store, is_named_as_code};
use crate::io::os::{Identity, identity};
use crate::options::Options;

pub struct Files {
    /// Each file and container image with its length, or what could not be read.
    pub found: Vec<(PathBuf, io::Result<u64>)>,
    /// Whether something was left out because an earlier path has it.
    pub has_repeats: bool,
    /// The first symbolic link that is named as a library and leads nowhere.
    pub dangling: Option<PathBuf>,
}

/// Leaves out what is in `earlier`, and adds to it all that is not excluded.
///
/// It goes depth first in name order. Excluded names come later, so that they hide no other hard
/// link. Symbolic links come last, so that a file is met by its own name. Nothing is
/// entered again, so that they cannot form a loop.
pub fn files(root: &Path, options: &Options, earlier: &mut HashSet<Identity>) -> Files {
    let (mut seen, mut read, mut has_repeats) = (HashSet::new(), Vec::new(), false);
    let skipped = options.skipped_directory.as_deref();
    let skipped = skipped.and_then(|path| identity(path, &fs::metadata(path).ok()?).ok());
    let (mut stack, mut files) = (vec![root.to_owned()], Vec::new());
    let (mut excluded, mut links) = (VecDeque::new(), VecDeque::new());
    let mut dangling = None;
    while let Some(path) =
        (stack.pop().or_else(|| excluded.pop_front())).or_else(|| links.pop_front())
    {
        let mut len_if_new_file = || -> io::Result<Option<u64>> {
            let metadata = fs::metadata(&path)?;
            let identity = identity(&path, &metadata)?;
            let is_wanted_again =
                || options.lists_hard_links && metadata.is_file() && !path.is_symlink();
            if path != root && Some(&identity) == skipped.as_ref()
                || !seen.insert(identity.to_owned()) && !is_wanted_again()
            {
                return Ok(None);
            }
            if earlier.contains(&identity) {
                has_repeats = true;
                return Ok(None);
            }
            read.extend((!options.excludes_file(&path, Some(root))).then_some(identity));
            if metadata.is_dir() && path != root && Store::is_layout(&path) {
                return Ok(Some(0));
            }
            if metadata.is_dir() {
                let start = stack.len();
                for (child, kind) in children(&path)? {
                    if kind.is_symlink() {
                        links.push_back(child);
                    } else if kind.is_file() && options.excludes_file(&child, Some(root)) {
                        excluded.push_back(child);
                    } else {
                        stack.push(child);
                    }
                }
                stack[start..].reverse();
            }
            Ok(metadata.is_file().then_some(metadata.len()))
        };
        match len_if_new_file().transpose() {
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound && path.is_symlink() => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if is_named_as_code(&name) && !options.excludes_file(&path, Some(root)) {
                    dangling.get_or_insert(path);
                }
            }
            Some(len) => files.push((path, len)),
            None => {}
        }
    }
    earlier.extend(read);
    Files {
        found: files,
        has_repeats,
        dangling,
    }
}

/// The entries of one directory, in name order.
pub fn children(directory: &Path) -> io::Result<Vec<(PathBuf, fs::FileType)>> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok((entry.path(), entry.file_type()?))
    };
    let mut children = (fs::read_dir(directory)?.map(describe)).collect::<io::Result<Vec<_>>>()?;
    children.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(children)
}
