//! Which package each file belongs to.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use crate::error::Location;
use crate::format::file::Absence;
use crate::format::is_named_as_code;
use crate::io::os::normalized;
use crate::library::GpuFile;
use crate::package::{Manifest, editable, wheel};
use crate::tree::Node;
use crate::tree::walk::FileEnd;

/// An installed Python distribution, a package file, or a path that the caller gave.
pub struct Owner {
    pub name: String,
    pub version: Option<String>,
    pub path: PathBuf,
    pub is_python: bool,
    /// Whether it is a package even if no file with device code is its own.
    pub stands_alone: bool,
}

/// What a walk shows of the packages in it.
#[derive(Default)]
pub struct Owners {
    /// Each `RECORD`, on disk or in a wheel.
    records: Vec<Location>,
    packages: Vec<PathBuf>,
    /// The paths that the caller gave, and whether each holds a `RECORD`.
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
        if location.members().len() <= 1 && wheel::is_record(innermost(location).as_ref()) {
            self.records.push(location.clone());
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
        let gpu_file = GpuFile::at(&location.joined_path());
        self.gpu_files
            .extend(gpu_file.map(|file| (location.clone(), file)));
        if end.is_package && location.members().is_empty() {
            self.packages.push(path.to_owned());
            // Only a zip file is a wheel. Another package may hold any number of Python packages.
            let is_inside = |record: &mut Location| !end.is_zip && location.contains(record);
            while self.records.pop_if(is_inside).is_some() {}
        }
        if !end.is_named {
            return false;
        }
        let has_record = self.records.len() > self.records_in_earlier_roots;
        self.records_in_earlier_roots = self.records.len();
        self.roots.push((path.to_owned(), has_record));
        end.unopened > 0 && !has_record && !end.is_zip
    }

    /// A `RECORD` on disk claims its files first, then a package file its members, and then each
    /// path what is left under it.
    pub fn index(&self) -> Index {
        let mut index = Index::default();
        let (installed, mut in_wheels): (Vec<_>, Vec<_>) =
            (self.records.iter()).partition(|record| record.members().is_empty());
        for record in installed {
            let (manifest, text) = (
                Manifest::at(record.path()),
                fs::read(record.path()).unwrap_or_default(),
            );
            let files = manifest.iter().flat_map(|manifest| manifest.owns(&text));
            let files: Vec<PathBuf> = files.collect();
            let is_lost = |path: &&PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                is_named_as_code(&name) && !path.exists()
            };
            index.lost.extend(files.iter().filter(is_lost).cloned());
            let sources = editable::sources(record.path(), &files);
            index.sources.extend(sources.iter().cloned());
            let directory = record.path().with_file_name("");
            index.add(
                python_owner(record),
                files.into_iter().chain(sources).chain([directory]),
            );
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
                is_python: true,
                stands_alone: true,
            };
            index.add(owner, source);
        }
        // A wheel's own comes before those of the packages that it vendors.
        in_wheels.sort_by_key(|record| innermost(record).matches('/').count());
        for record in in_wheels {
            index.add(python_owner(record), [record.path().to_owned()]);
        }
        let plain = |path: &PathBuf, name: String, stands_alone| Owner {
            name,
            version: None,
            path: path.clone(),
            is_python: false,
            stands_alone,
        };
        for file in &self.packages {
            index.add(
                plain(file, Location::of_path(file).file_name(), false),
                [file.clone()],
            );
        }
        for (root, has_record) in &self.roots {
            match index.by_path.get(&normalized(root)) {
                Some(&known) => index.owners[known].stands_alone = true,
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
        let path = normalized(file.path());
        path.ancestors()
            .find_map(|path| self.by_path.get(path).copied())
    }
}

fn innermost(location: &Location) -> String {
    let path = || location.path().to_string_lossy().replace('\\', "/");
    location.members().last().cloned().unwrap_or_else(path)
}

/// The name is as `pip list` prints it. The directory's own, `NAME-VERSION.dist-info`, has lost
/// its dashes.
fn python_owner(record: &Location) -> Owner {
    let path = innermost(record);
    let stem = path
        .trim_end_matches(".dist-info/RECORD")
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let (name, version) = stem.split_once('-').unzip();
    let metadata = metadata_beside(record).unwrap_or_default();
    let field = |key: &str| {
        let mut header = metadata.lines().take_while(|line| !line.is_empty());
        header
            .find_map(|line| line.strip_prefix(key))
            .map(str::trim)
    };
    Owner {
        name: field("Name:").or(name).unwrap_or(stem).to_owned(),
        version: field("Version:").or(version).map(str::to_owned),
        path: match record.members() {
            [] => record.path().parent().unwrap_or(record.path()).to_owned(),
            _ => record.path().to_owned(),
        },
        is_python: true,
        stands_alone: true,
    }
}

fn metadata_beside(record: &Location) -> Option<String> {
    let bytes = match record.members() {
        [] => crate::open(record.path().with_file_name("METADATA"))
            .ok()?
            .bytes(),
        // A pipe cannot be read again.
        [member] if record.path().is_file() => {
            let name = format!("{}METADATA", member.strip_suffix("RECORD")?);
            let is_metadata =
                |node: &Node| node.location().members() == std::slice::from_ref(&name);
            crate::open(record.path())
                .ok()?
                .children()
                .flatten()
                .find(is_metadata)?
                .bytes()
        }
        _ => return None,
    };
    Some(String::from_utf8_lossy(&bytes.ok()?).into_owned())
}
