//! The links of a directory, once each of its files has been staged.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::input::Input;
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
