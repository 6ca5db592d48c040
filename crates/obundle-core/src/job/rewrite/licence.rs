//! The warning that a package's licence forbids what a job does.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::job::Job;
use super::write::Totals;
use crate::error::Location;
use crate::package::licence;
use crate::wording::{counted, shell_word};

impl Job<'_> {
    pub fn licence_warning(&self, totals: &Totals) -> Option<String> {
        let (wholes, index) = (&self.survey.wholes, self.survey.owners.index());
        let metadata = wholes.iter().filter(|it| it.forbids_changes);
        let owners: HashSet<usize> = metadata
            .filter_map(|it| index.owner_of(&it.location))
            .collect();
        let owned_outside = self.files_of_outer_packages();
        let is_bound = |location: &&Location| {
            let real_path = || location.path().canonicalize().unwrap_or_default();
            index
                .owner_of(location)
                .is_some_and(|it| owners.contains(&it))
                || !owned_outside.is_empty() && owned_outside.contains(&real_path())
        };
        let changed: HashSet<_> = totals.outcome.changed.iter().map(|it| &it.0).collect();
        let libraries = wholes.iter().filter(|it| it.is_library() && !it.is_package);
        let locations = libraries
            .map(|it| &it.location)
            .filter(|it| changed.contains(it));
        let names: BTreeSet<PathBuf> = locations
            .filter(is_bound)
            .map(|it| self.name_of(it))
            .collect();

        let holds_all = |folder: &&Path| names.iter().all(|it| it.starts_with(folder));
        let shared = names
            .first()?
            .ancestors()
            .find(holds_all)
            .filter(|it| *it != "");
        let globs = shared.map_or_else(|| names.iter().map(|it| &**it).collect(), |it| vec![it]);
        let options: Vec<_> = globs
            .iter()
            .map(|it| format!("--exclude {}", shell_word(it)))
            .collect();
        Some(format!(
            "NVIDIA's licence forbids changing {} here, going by the packages' metadata; avoid that with {}",
            counted(names.len(), "file"),
            options.join(" ")
        ))
    }

    /// The real paths of what such packages own, if their metadata lie outside of the input.
    fn files_of_outer_packages(&self) -> HashSet<PathBuf> {
        let mut files = HashSet::new();
        for (manifest, _) in &self.input.manifests {
            let path = &manifest.path;
            let metadata = [path.with_file_name("METADATA"), path.clone()];
            let named = metadata.iter().filter(|it| licence::is_named_in(it));
            if named
                .flat_map(fs::read)
                .any(|it| licence::forbids_changes(&it))
            {
                files.extend(manifest.owns(&fs::read(path).unwrap_or_default()));
            }
        }
        files
    }

    /// As `--exclude` would match it.
    fn name_of(&self, file: &Location) -> PathBuf {
        let inside = file.path().strip_prefix(self.input.path()).ok();
        let inside = inside.filter(|it| *it != "").map(Path::to_owned);
        let member = file.members().last().map(PathBuf::from);
        member.or(inside).unwrap_or_else(|| file.file_name().into())
    }
}
