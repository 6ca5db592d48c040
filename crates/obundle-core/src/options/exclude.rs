//! Leaving files and members out by name.

use std::path::Path;

use crate::error::Location;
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

/// Whether `pattern` would exclude the file at `location`, which lies in `root`.
pub fn matches_file(pattern: &str, location: &Location, root: &Path) -> bool {
    let path = location.path();
    match (location.members().last(), path.strip_prefix(root)) {
        (Some(member), _) => matches_name(pattern, member),
        (None, Ok(name)) => {
            matches_name(pattern, &name.to_string_lossy()) || matches_path(pattern, path)
        }
        (None, Err(_)) => false,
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
    any_glob(&format!("*/{pattern}/*"), &format!("/{}/", tidy(name)))
}

/// Whether `pattern` spells out `path` from its start, as a shell's completion does. Other patterns
/// must not see the directories above the one that is read: `*test*` could then match every file.
fn matches_path(pattern: &str, path: &Path) -> bool {
    let pattern = tidy(pattern);
    let path = tidy(&path.to_string_lossy());
    pattern.contains('/')
        && !pattern.starts_with('*')
        && any_glob(&format!("{pattern}/*"), &format!("{path}/"))
}

/// A glob in which `{a,b}` stands for either.
fn any_glob(pattern: &str, text: &str) -> bool {
    let braces = pattern.split_once('}').and_then(|(start, after)| {
        let (before, choices) = start.rsplit_once('{')?;
        choices.contains(',').then_some((before, choices, after))
    });
    match braces {
        Some((before, choices, after)) => {
            (choices.split(',')).any(|choice| any_glob(&format!("{before}{choice}{after}"), text))
        }
        None => glob(pattern, text),
    }
}

fn tidy(path: &str) -> String {
    let path = path.replace('\\', "/");
    path.trim_start_matches("./").trim_end_matches('/').into()
}
