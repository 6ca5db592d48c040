//! Leaving files and members out by name.

use std::path::Path;

use crate::options::Options;
use crate::options::select::glob;

impl Options {
    pub(crate) fn excludes_member(&self, name: &str) -> bool {
        (self.exclude.iter()).any(|pattern| matches_name(pattern, name))
    }

    pub(crate) fn excludes_as_version_control(&self, path: &Path, directory: &Path) -> bool {
        self.skips_version_control
            && path
                .strip_prefix(directory)
                .is_ok_and(is_in_repository_store)
    }

    /// `directory` is the one that is being read, if the file was found in one.
    pub(crate) fn excludes_file(&self, path: &Path, directory: Option<&Path>) -> bool {
        let name = path.strip_prefix(directory.or(path.parent()).unwrap_or(path));
        directory.is_some_and(|directory| self.excludes_as_version_control(path, directory))
            || name.is_ok_and(|name| self.excludes_member(&name.to_string_lossy()))
            || (self.exclude.iter()).any(|pattern| matches_path(pattern, path))
    }
}

/// Whether `path` leads through a folder in which version control keeps its data. Files there are
/// named by their hashes, and may be the only copy.
pub fn is_in_repository_store(path: &Path) -> bool {
    const STORES: [&str; 8] = [
        ".git", ".hg", ".svn", ".bzr", ".jj", ".sl", ".dvc", "_darcs",
    ];
    path.ancestors().any(|folder| {
        let is_bare_git = || folder.parent().and_then(Path::extension) == Some("git".as_ref());
        STORES.iter().any(|store| folder.ends_with(store))
            || folder.ends_with("lfs") && is_bare_git()
    })
}

/// Whether `pattern` matches some whole components of `name`, which is a path within a directory or
/// an archive. A pattern for a directory thus covers all that is under it.
fn matches_name(pattern: &str, name: &str) -> bool {
    let pattern = tidy(pattern);
    let anywhere = pattern.trim_start_matches('*').strip_prefix('/');
    let pattern = anywhere.unwrap_or(&pattern);
    glob(&format!("*/{pattern}/*"), &format!("/{}/", tidy(name)))
}

/// Whether `pattern` spells out `path` from its start, as a shell's completion does. Other patterns
/// must not see the directories above the one that is read: `*test*` could then match every file.
fn matches_path(pattern: &str, path: &Path) -> bool {
    let pattern = tidy(pattern);
    let path = tidy(&path.to_string_lossy());
    pattern.contains('/')
        && !pattern.starts_with('*')
        && glob(&format!("{pattern}/*"), &format!("{path}/"))
}

fn tidy(path: &str) -> String {
    let path = path.replace('\\', "/");
    path.trim_start_matches("./").trim_end_matches('/').into()
}
