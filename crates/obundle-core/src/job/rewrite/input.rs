//! The file or directory that a job reads.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use offload_bundle::host::Object;

use super::settings::Destination;
use crate::error::{Cause, Locate, Location, Result};
use crate::format::image_info::Kind;
use crate::io::os;
use crate::io::output::Writing;
use crate::options::Options;
use crate::tree::File;
use crate::tree::directory;

pub type Entry = (PathBuf, Metadata);

pub struct Input<'a> {
    pub file: File,
    pub destination: &'a Destination,
    /// All that is in a directory, parents first. Links are not followed.
    pub entries: Vec<Entry>,
    paths: HashSet<PathBuf>,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path, destination: &'a Destination, options: &Options) -> Result<Input<'a>> {
        let file = options.open(path)?;
        let refuse = |problem| Err(Cause::unsupported(problem).at(file.location()));
        match destination {
            Destination::Path(output) if os::is_same_file(path, output) => {
                return refuse("the output is the input, which -o never changes; use --in-place");
            }
            Destination::Path(output) => check_parent(output).writing(output)?,
            Destination::InPlace if !path.is_file() && !path.is_dir() => {
                return refuse("only a file or a directory can be changed in place");
            }
            _ => {}
        }
        let mut entries = Vec::new();
        let mut directories = Vec::from_iter(file.is_directory().then(|| path.to_owned()));
        while let Some(parent) = directories.pop() {
            for (path, kind) in directory::children(&parent).at(&Location::of_path(&parent))? {
                directories.extend(kind.is_dir().then(|| path.clone()));
                let metadata = path.symlink_metadata().at(&Location::of_path(&path))?;
                entries.push((path, metadata));
            }
        }
        let files = entries.iter().filter(|(_, metadata)| metadata.is_file());
        let paths = files
            .map(|(path, _)| path.clone())
            .chain([path.to_owned()])
            .collect();
        Ok(Input {
            file,
            destination,
            entries,
            paths,
        })
    }

    /// Whether `path` is part of the input, and not only reached through a link in it.
    pub fn holds(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    /// An unchanged copy of the one file that was named would pass for a pruned one.
    pub fn check_can_be_pruned(&self) -> Result<()> {
        let problem = match self.file.load() {
            _ if self.is_thin_archive() => "a thin archive only names its members; prune those",
            Ok(bytes) if Kind::of(&bytes) == Kind::Bitcode => {
                "it is LLVM bitcode, which only its compiler can change; prune what is linked from it"
            }
            Ok(bytes) if Object::parse(&bytes).is_ok_and(|object| object.is_signed()) => {
                "it is signed, and pruning would break the signature; prune before signing"
            }
            _ => return Ok(()),
        };
        Err(Cause::unsupported(problem).at(self.file.location()))
    }

    pub fn path(&self) -> &Path {
        self.file.location().path()
    }

    pub fn is_thin_archive(&self) -> bool {
        (self.file.load()).is_ok_and(|bytes| bytes.starts_with(b"!<thin>"))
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
