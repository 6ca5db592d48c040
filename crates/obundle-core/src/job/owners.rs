//! Which package each file belongs to.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Location;
use crate::format::file::Absence;
use crate::format::is_named_as_code;
use crate::io::os::normalized;
use crate::io::source::Bytes;
use crate::library::GpuFile;
use crate::package::{Links, Manifest, editable, wheel};
use crate::tree::walk::FileEnd;

/// An installed package of pip, conda or dpkg, a package file, or a path that the caller gave.
pub struct Owner {
    pub name: String,
    pub version: Option<String>,
    pub path: PathBuf,
    /// Whether a manifest says which files are its own.
    pub has_manifest: bool,
    /// Whether it is a package even if no file with device code is its own.
    pub stands_alone: bool,
}

/// What a walk shows of the packages in it.
#[derive(Default)]
pub struct Owners {
    /// Each manifest, at any depth. Paths in archives are [joined](Location::joined_path).
    records: Vec<(Manifest, Location)>,
    /// The members that describe packages.
    texts: HashMap<PathBuf, Bytes>,
    /// The links in tar streams, and their members that are named as code.
    links: Links,
    code_members: HashSet<PathBuf>,
    packages: Vec<Location>,
    /// The paths that the caller gave, and whether each holds a manifest.
    roots: Vec<(PathBuf, bool)>,
    records_in_earlier_roots: usize,
    /// The `.egg-link` files, with which setuptools installs from a source tree.
    egg_links: Vec<PathBuf>,
    /// What was not read, and may hold device code.
    pub unopened: Vec<Location>,
    /// The files that a known library opens on some GPUs only.
    pub gpu_files: Vec<(Location, GpuFile)>,
}

/// The owners, and the way to each from a path.
#[derive(Default)]
pub struct Index {
    pub owners: Vec<Owner>,
    /// The libraries and code objects that a manifest lists, and that are not there.
    pub lost: Vec<PathBuf>,
    /// The source trees of editable installs.
    pub sources: Vec<PathBuf>,
    by_path: HashMap<PathBuf, usize>,
}

impl Owners {
    /// Returns whether files under `end` went unread that may hold device code. The compressed
    /// files of a wheel or Python package are taken for data, as most have some and nothing loads them.
    pub fn add(&mut self, end: &FileEnd) -> bool {
        let (location, path) = (&end.location, end.location.path());
        let joined = location.joined_path();
        if let Some(manifest) = Manifest::at(&joined) {
            let is_new_root = self
                .records
                .last()
                .is_none_or(|(last, _)| last.root != manifest.root);
            if is_new_root && location.members().is_empty() && !wheel::is_record(&joined) {
                self.add_links_in(&normalized(&manifest.root));
            }
            self.records.push((manifest, location.clone()));
        }
        if let Some(text) = &end.metadata {
            // A copy, so that the archive can be let go of.
            self.texts.insert(joined.clone(), text.to_vec().into());
        }
        if let Some(unpacked) = &end.unpacked {
            self.links.extend(&normalized(&joined), &unpacked.links);
        }
        if location.is_placed() && is_named_as_code(&location.file_name()) {
            self.code_members.insert(normalized(&joined));
        }
        match end.absence {
            Some(Absence::Unopened(_) | Absence::Dangling(_)) => {
                self.unopened.push(location.clone())
            }
            Some(Absence::Excluded) => return false,
            _ => {}
        }
        if location.members().is_empty() && path.extension().is_some_and(|it| it == "egg-link") {
            self.egg_links.push(path.to_owned());
        }
        let gpu_file = GpuFile::at(&joined);
        self.gpu_files
            .extend(gpu_file.map(|file| (location.clone(), file)));
        if end.is_package && (location.members().is_empty() || location.is_placed()) {
            self.packages.push(location.clone());
        }
        if !end.is_named {
            return false;
        }
        let has_record = self.records.len() > self.records_in_earlier_roots;
        self.records_in_earlier_roots = self.records.len();
        self.roots.push((path.to_owned(), has_record));
        end.unopened > 0 && !has_record && !end.is_zip
    }

    /// Only those at the top of a system, such as `/lib`.
    fn add_links_in(&mut self, root: &Path) {
        for entry in fs::read_dir(Path::new(".").join(root))
            .into_iter()
            .flatten()
            .flatten()
        {
            if let Ok(target) = fs::read_link(entry.path()) {
                self.links
                    .insert(root, root.join(entry.file_name()), &target);
            }
        }
    }

    fn read(&self, path: &Path) -> Vec<u8> {
        let text = self.texts.get(path).map(|text| text.to_vec());
        text.or_else(|| fs::read(path).ok()).unwrap_or_default()
    }

    /// Adds the package of a manifest on disk or in a tar stream.
    fn add_installed(&self, manifest: &Manifest, location: &Location, index: &mut Index) {
        let Some(mut owner) = self.owner(manifest) else {
            return;
        };
        let text = self.read(&manifest.path);
        let mut files: Vec<PathBuf> = manifest.owns(&text).map(|it| self.real(&it)).collect();
        let is_on_disk = location.members().is_empty();
        let is_lost = |path: &&PathBuf| {
            is_named_as_code(&path.file_name().unwrap_or_default().to_string_lossy())
                && !self.code_members.contains(*path)
                && self.links.resolve(path) == **path
                && !path.exists()
        };
        index.lost.extend(files.iter().filter(is_lost).cloned());
        if wheel::is_record(&manifest.path) {
            owner.path.pop();
            if is_on_disk {
                let sources = editable::sources(&manifest.path, &files);
                index.sources.extend(sources.iter().cloned());
                files.extend(sources);
            }
        }
        files.push(owner.path.clone());
        index.add(owner, files);
    }

    /// `path` as the walk spells it. dpkg lists files under `/lib`, which leads to `/usr/lib`.
    fn real(&self, path: &Path) -> PathBuf {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return path.to_owned();
        };
        self.links.resolve(folder).join(name)
    }

    fn owner(&self, manifest: &Manifest) -> Option<Owner> {
        let identity = manifest.identify(&|path| self.read(path))?;
        Some(Owner {
            name: identity.name,
            version: identity.version,
            path: if identity.owns_root {
                &manifest.root
            } else {
                &manifest.path
            }
            .clone(),
            has_manifest: true,
            stands_alone: true,
        })
    }

    /// A manifest claims its files first, and pip's before the others. Then a package file
    /// claims its members, and then each path what is left under it.
    pub fn index(&self) -> Index {
        let mut index = Index::default();
        let (mut installed, mut in_wheels): (Vec<_>, Vec<_>) = (self.records.iter().cloned())
            .partition(|(_, at)| at.members().is_empty() || at.is_placed());
        installed.sort_by_key(|(it, _)| Reverse(wheel::is_record(&it.path)));
        for (manifest, location) in &installed {
            self.add_installed(manifest, location, &mut index);
        }
        for link in &self.egg_links {
            let source = editable::folders_in(link).into_iter().next();
            index.sources.extend(source.clone());
            let owner = Owner {
                name: link
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                version: None,
                path: link.clone(),
                has_manifest: true,
                stands_alone: true,
            };
            index.add(owner, source);
        }
        // A wheel's own comes before those of the packages that it vendors.
        in_wheels.retain(|(it, _)| wheel::is_record(&it.path));
        in_wheels.sort_by_key(|(it, _)| it.path.components().count());
        for (manifest, location) in in_wheels {
            let name = Path::new(location.members().last().map_or("", String::as_str));
            let wheel = manifest
                .path
                .ancestors()
                .nth(normalized(name).components().count());
            if let Some((owner, path)) = self.owner(&manifest).zip(wheel.map(Path::to_owned)) {
                index.add(
                    Owner {
                        path: path.clone(),
                        ..owner
                    },
                    [path],
                );
            }
        }
        let plain = |path: &PathBuf, name: String, stands_alone| Owner {
            name,
            version: None,
            path: path.clone(),
            has_manifest: false,
            stands_alone,
        };
        for file in &self.packages {
            let path = file.joined_path();
            index.add(plain(&path, file.file_name(), false), [path.clone()]);
        }
        for (root, has_record) in &self.roots {
            match index.by_path.get(&normalized(root)) {
                Some(&known) => index.owners[known].stands_alone |= !has_record,
                None => index.add(
                    plain(root, root.display().to_string(), !has_record),
                    [root.clone()],
                ),
            }
        }
        index
    }
}

impl Index {
    /// An owner whose paths are all taken is left out.
    fn add(&mut self, owner: Owner, paths: impl IntoIterator<Item = PathBuf>) {
        let count = self.by_path.len();
        for path in paths {
            self.by_path
                .entry(normalized(&path))
                .or_insert(self.owners.len());
        }
        if self.by_path.len() > count {
            self.owners.push(owner);
        }
    }

    /// The position in `owners` of the one that `file` belongs to.
    pub fn owner_of(&self, file: &Location) -> Option<usize> {
        let path = normalized(&file.joined_path());
        path.ancestors()
            .find_map(|path| self.by_path.get(path).copied())
    }
}
