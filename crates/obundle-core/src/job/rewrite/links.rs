//! The links and folders of a directory, once each of its files has been staged.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::input::Input;
use super::settings::Destination;
use super::write::{Staged, Totals};
use crate::error::{Location, Result};
use crate::io::output::Existing;
use crate::job::copies;
use crate::package::Manifest;
use crate::plan::Plan;

impl Input<'_> {
    /// A manifest drops a symbolic link together with its target, so only such a link can go.
    pub fn follow_removals(&self, plan: &Plan, staged: &Staged, totals: &mut Totals) -> Result<()> {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let gone: HashSet<PathBuf> = totals.removed.iter().filter_map(real).collect();
        for (link, metadata) in self.entries.iter().filter(|it| it.1.is_symlink()) {
            let is_dangling = real(link).is_some_and(|target| gone.contains(&target));
            match (plan.removes(&Location::of_path(link)), is_dangling) {
                (true, true) => {
                    match staged {
                        Staged::Directory(copy) => copy.remove(link)?,
                        Staged::InPlace(transaction) => transaction.remove_link(link, metadata)?,
                        _ => {}
                    }
                    totals.removed_links.push(link.clone());
                }
                (true, false) => {
                    totals.remark(link, "it is a symbolic link to what stays, and stays too")
                }
                (false, true) => totals.remark(link, "it links to a file that was left out"),
                (false, false) => {}
            }
        }
        Ok(())
    }

    /// The folders that `totals` leave empty and that no manifest lists, innermost first, as they
    /// will be named once the result is in place.
    pub fn emptied_folders(&self, totals: &Totals) -> Vec<PathBuf> {
        let root = match self.destination {
            Destination::Path(output) => output,
            Destination::InPlace => self.path(),
            Destination::DryRun => return Vec::new(),
        };
        let gone: HashSet<&PathBuf> = totals.removed.iter().chain(&totals.removed_links).collect();
        let listed = LazyCell::new(|| {
            let owned = self.manifests.iter().flat_map(|(manifest, _)| {
                let text = fs::read(&manifest.path).unwrap_or_default();
                manifest.owns(&text).collect::<Vec<_>>()
            });
            owned
                .flat_map(|path| path.canonicalize())
                .collect::<HashSet<_>>()
        });
        let (mut is_emptied, mut folders) = (HashMap::<&Path, bool>::new(), Vec::new());
        for (path, _) in self.entries.iter().rev().filter(|_| !gone.is_empty()) {
            let is_empty = is_emptied.get(&**path) == Some(&true)
                && path.canonicalize().is_ok_and(|it| !listed.contains(&it));
            folders.extend(
                path.strip_prefix(self.path())
                    .ok()
                    .filter(|_| is_empty)
                    .map(|it| root.join(it)),
            );
            *is_emptied
                .entry(path.parent().unwrap_or(path))
                .or_insert(true) &= is_empty || gone.contains(path);
        }
        folders
    }

    /// Manifests stay apart, since they have yet to follow the changes.
    pub fn link_duplicates(&self, staged: &Staged, totals: &mut Totals) -> Result<()> {
        let is_free = |name: &PathBuf| {
            Manifest::at(name).is_none()
                && !self.file.options().excludes_file(name, Some(self.path()))
        };
        let mut files = std::mem::take(&mut totals.results);
        files.retain(|file| file.names.iter().all(is_free));
        for set in self.file.in_pool(|| copies::equal_sets(files))?? {
            let first = &set[0].names[0];
            for copy in &set[1..] {
                let names: Vec<&Path> = copy.names.iter().map(PathBuf::as_path).collect();
                let existing = Existing {
                    names: &names,
                    metadata: &copy.metadata,
                    is_manifest: false,
                };
                match staged {
                    Staged::Directory(new) => {
                        names.iter().try_for_each(|it| new.relink(first, it))?
                    }
                    Staged::InPlace(transaction) => transaction.relink(first, &existing)?,
                    _ => {}
                }
                totals.linked.extend_from_slice(&copy.names);
                totals.saved_by_links += copy.size[0];
                totals.length[1] -= copy.size[0];
                totals.size_on_disk[1] -= copy.size[1];
            }
        }
        Ok(())
    }
}
