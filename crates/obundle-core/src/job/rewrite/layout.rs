//! Writes a container image that is a directory.

use std::path::PathBuf;

use super::input::Input;
use super::write::{Staged, Totals};
use crate::error::{Locate, Location, Result};
use crate::format::Store;
use crate::io::output::{Existing, Output, Transaction};
use crate::io::source::Bytes;
use crate::plan::{Monitor, Plan};

impl Input<'_> {
    pub fn stage_layout(
        &self,
        old: &Store,
        plan: &Plan,
        monitor: &dyn Monitor,
        staged: &Staged,
    ) -> Result<Totals> {
        let (edits, outcome) = self.file.rebuild_layout(old, plan, monitor)?;
        let (location, path_of) = (self.file.location(), |name| self.path().join(name));
        let mut new = old.clone();
        new.files.retain(|name, _| !edits.removed.contains(name));
        let mut new_len = new.size();
        for (name, (like, contents)) in &edits.written {
            new_len =
                new_len + contents.len() - new.files.get(name).map_or(0, |it| it.len() as u64);
            let (path, like) = (path_of(name), path_of(like));
            let mut output: Output = match staged {
                Staged::Directory(copy) => copy.create_file(&path)?,
                Staged::InPlace(_) => Transaction::create(&like)?,
                _ => continue,
            };
            output.write_sparse(contents)?;
            if let Some(file) = output.staged_file() {
                new.files
                    .insert(name.clone(), Bytes::map(file, None).at(location)?);
            }
            match staged {
                Staged::Directory(copy) => copy.add_file_like(&like, output)?,
                Staged::InPlace(transaction) if path != like => {
                    transaction.add_beside(&like, &path, output)?;
                }
                Staged::InPlace(transaction) => {
                    let names = &[&*path];
                    let metadata = &path.metadata().at(&Location::of_path(&path))?;
                    // It sorts first, so that no index ever names a blob that is gone.
                    let is_manifest = false;
                    transaction.replace(
                        &Existing {
                            names,
                            metadata,
                            is_manifest,
                        },
                        output,
                    )?;
                }
                _ => {}
            }
        }
        if !matches!(staged, Staged::Nothing) {
            self.file.check_layout(plan, old, new)?;
        }

        let removed: Vec<PathBuf> = edits.removed.iter().map(path_of).collect();
        let written: Vec<PathBuf> = edits.written.keys().map(path_of).collect();
        for (path, metadata) in self.entries.iter().filter(|it| !it.1.is_dir()) {
            let (names, is_removed) = (&[&**path], removed.contains(path));
            match staged {
                Staged::InPlace(transaction) if is_removed && metadata.is_file() => {
                    let is_manifest = true;
                    transaction.remove(&Existing {
                        names,
                        metadata,
                        is_manifest,
                    })?;
                }
                Staged::Directory(copy)
                    if metadata.is_file() && !is_removed && !written.contains(path) =>
                {
                    copy.copy(names)?
                }
                _ => {}
            }
        }
        old.files.values().try_for_each(Bytes::check_unchanged)?;
        Ok(Totals {
            outcome,
            length: [old.size(), new_len],
            size_on_disk: [old.size(), new_len],
            ..Totals::default()
        })
    }
}
