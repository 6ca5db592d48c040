//! The file or directory that a job reads.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::settings::Destination;
use crate::error::{Cause, Locate, Location, Result};
use crate::io::os;
use crate::io::output::{Lock, Writing, is_leftover, recover};
use crate::options::{Options, is_in_repository_store};
use crate::package::{self, Manifest};
use crate::plan::Monitor;
use crate::tree::{File, directory};

pub type Entry = (PathBuf, Metadata);

pub struct Input<'a> {
    pub file: File,
    pub destination: &'a Destination,
    /// All that is in a directory, parents first, or else the file. Links within are not followed.
    pub entries: Vec<Entry>,
    /// Those that have to follow a change, by their real paths and in the order for that.
    pub manifests: Vec<(Manifest, Entry)>,
    /// Held from before the input is read until it has been changed in place.
    pub lock: Option<Lock>,
}

impl<'a> Input<'a> {
    pub fn open(
        path: &Path,
        destination: &'a Destination,
        options: &Options,
        monitor: &dyn Monitor,
    ) -> Result<Input<'a>> {
        let mut options = options.clone();
        // An edit affects all images of a container, so all have to be judged.
        options.selection = Default::default();
        options.skips_version_control = true;
        options.indexes = Some(Default::default());
        let location = Location::of_path(path);
        let refuse = |problem| Err(Cause::unsupported(problem).at(&location));
        let (mut lock, mut manifests) = (None, Vec::new());
        match destination {
            Destination::Path(output) if os::is_same_file(path, output) => {
                return refuse("the output is the input, which -o never changes; use --in-place");
            }
            Destination::Path(output) => check_parent(output).writing(output)?,
            Destination::InPlace
                if path == "-" || path.exists() && !path.is_file() && !path.is_dir() =>
            {
                return refuse("only a file or a directory can be changed in place");
            }
            Destination::InPlace => {
                let real_path = path.canonicalize().at(&location)?;
                if is_in_repository_store(&real_path) {
                    return refuse("it belongs to version control, whose files are never changed");
                }
                manifests = Manifest::around(&real_path).at(&location)?;
                lock = Some(take_over(&real_path, &manifests, monitor)?);
            }
            Destination::DryRun => {}
        }
        let entries = entries(path)?;
        let mut outer = Vec::new();
        for Manifest { path, .. } in manifests {
            let metadata = path.metadata().at(&Location::of_path(&path))?;
            outer.push((path, metadata));
        }
        let is_inner = |(inner, metadata): &&Entry| {
            metadata.is_file() && inner != path && !options.excludes_as_version_control(inner, path)
        };
        let manifest = |entry: &Entry| {
            Manifest::at(&entry.0)?;
            Some((Manifest::at(&entry.0.canonicalize().ok()?)?, entry.clone()))
        };
        let mut manifests: Vec<_> = entries
            .iter()
            .filter(is_inner)
            .chain(&outer)
            .filter_map(manifest)
            .collect();
        package::sort_for_update(&mut manifests);
        Ok(Input {
            file: options.open(path)?,
            destination,
            entries,
            manifests,
            lock,
        })
    }

    pub fn path(&self) -> &Path {
        self.file.location().path()
    }

    /// The symbolic links of a directory that lead to something in it, and are not excluded.
    pub fn links(&self) -> impl Iterator<Item = Location> {
        let root = self.path().canonicalize().unwrap_or_default();
        let is_inner_link = move |(path, metadata): &&Entry| {
            metadata.is_symlink()
                && !self.file.options().excludes_file(path, Some(self.path()))
                && path.canonicalize().is_ok_and(|it| it.starts_with(&root))
        };
        let links = self.entries.iter().filter(is_inner_link);
        links.map(|(path, _)| Location::of_path(path))
    }

    /// The regular files of a directory, each with all its hard links.
    pub fn files(&self) -> Result<Vec<Vec<&Entry>>> {
        let (mut files, mut positions) = (Vec::new(), HashMap::new());
        for entry @ (path, metadata) in self.entries.iter().filter(|it| it.1.is_file()) {
            let identity = os::identity(path, metadata).at(&Location::of_path(path))?;
            let position = *positions.entry(identity).or_insert_with(|| {
                files.push(Vec::new());
                files.len() - 1
            });
            files[position].push(entry);
        }
        Ok(files)
    }
}

/// Locks all that a run on `real_path` may change, and undoes what a killed run has left there.
fn take_over(real_path: &Path, manifests: &[Manifest], monitor: &dyn Monitor) -> Result<Lock> {
    let files = manifests.iter().map(|manifest| &*manifest.path);
    let files = files.chain(real_path.is_file().then_some(real_path));
    let directories: Vec<&Path> = files.filter_map(Path::parent).collect();
    let holds_all = |above: &&Path| directories.iter().all(|it| it.starts_with(above));
    let scope = real_path.ancestors().find(holds_all).unwrap_or(real_path);
    let lock = Lock::take(scope, |busy| monitor.wait(&Location::of_path(busy)));

    let beside = (directories.iter()).flat_map(|it| directory::children(it).unwrap_or_default());
    let inside = entries(real_path)?.into_iter().map(|(path, _)| path);
    let paths = inside.chain(beside.map(|(path, _)| path));
    recover(&paths.filter(|path| is_leftover(path)).collect::<Vec<_>>())?;
    Ok(lock)
}

fn entries(root: &Path) -> Result<Vec<Entry>> {
    if root == "-" || !root.is_dir() {
        let metadata = root
            .metadata()
            .ok()
            .filter(|it| root != "-" && it.is_file());
        return Ok(metadata
            .map(|it| (root.to_owned(), it))
            .into_iter()
            .collect());
    }
    let (mut entries, mut directories) = (Vec::new(), vec![root.to_owned()]);
    while let Some(parent) = directories.pop() {
        for (path, kind) in directory::children(&parent).at(&Location::of_path(&parent))? {
            directories.extend(kind.is_dir().then(|| path.clone()));
            let metadata = path.symlink_metadata().at(&Location::of_path(&path))?;
            entries.push((path, metadata));
        }
    }
    Ok(entries)
}

/// So that a long job does not fail only when it starts to write.
fn check_parent(output: &Path) -> io::Result<()> {
    match output.with_file_name(".").metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(io::Error::new(
            error.kind(),
            "No such file or directory; make the directory that is to hold it",
        )),
        found => found.map(drop),
    }
}
