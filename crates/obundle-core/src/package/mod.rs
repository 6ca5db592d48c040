//! Packages: the files that they own, and the manifests that list them.
//!
//! A kind of manifest is one file here, and one entry in [`FORMATS`]. It is then kept true in
//! archives and in installed trees alike.

mod conda;
pub mod dpkg;
pub mod editable;
pub mod licence;
mod links;
pub mod wheel;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::io::os::normalized;
use crate::io::source::{CHUNK_LEN, Rope};

pub use links::Links;

const FORMATS: &[&dyn ManifestFormat] = &[
    &wheel::Record,
    &conda::Paths,
    &conda::Lists,
    &dpkg::Md5sums,
    &dpkg::List,
];

trait ManifestFormat: Sync {
    /// If `path` is that of such a manifest, the directory that its paths start from.
    fn root<'a>(&self, path: &'a Path) -> Option<&'a Path>;

    /// The files on disk that may be the manifests of what is installed into `directory`.
    fn installed_in(&self, directory: &Path) -> io::Result<Vec<PathBuf>>;

    /// A file's hash, as such a manifest spells it.
    fn hash(&self, _contents: &mut dyn BufRead) -> io::Result<String> {
        Ok(String::new())
    }

    /// What a line says, for a format that has one for each file, which starts with any hash.
    /// Other formats implement the next two methods instead.
    fn line(&self, _line: &[u8]) -> Option<Entry> {
        None
    }

    fn entries(&self, text: &[u8]) -> Vec<Entry> {
        let lines = text
            .split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii_end);
        lines
            .filter_map(|line| self.line(line))
            .filter(|it| it.path != Path::new(""))
            .collect()
    }

    /// `text` with each entry as `map` gives it, or without. An equal entry keeps its bytes.
    fn update(&self, text: &[u8], map: &dyn Fn(&Entry) -> Option<Entry>) -> Vec<u8> {
        let mut updated = Vec::with_capacity(text.len());
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            match self.line(line.trim_ascii_end()).map(|old| (map(&old), old)) {
                Some((Some(new), old)) => {
                    updated.extend(new.hash.bytes());
                    updated.extend(&line[old.hash.len()..]);
                }
                Some((None, _)) => {}
                None => updated.extend(line),
            }
        }
        updated
    }

    /// Whether an entry without a hash or a size gets them, once its file changes.
    fn fills_in(&self) -> bool {
        false
    }

    /// Whether such manifests list a whole system, which is too much to search for symbolic links.
    fn is_system_wide(&self) -> bool {
        false
    }

    /// The package whose manifest is at `path`, if that is the one which says what it owns.
    fn identify(&self, _path: &Path, _read: &dyn Fn(&Path) -> Vec<u8>) -> Option<Identity> {
        None
    }

    /// Whether `path` is that of a signature over such a manifest.
    fn is_signature(&self, _path: &Path) -> bool {
        false
    }
}

/// What a manifest says of one file.
#[derive(Clone, PartialEq, Eq)]
struct Entry {
    path: PathBuf,
    hash: String,
    size: Option<u64>,
}

impl Entry {
    fn unhashed(path: PathBuf) -> Entry {
        Entry {
            path,
            hash: String::new(),
            size: None,
        }
    }
}

/// A package as its installer names it.
pub struct Identity {
    pub name: String,
    pub version: Option<String>,
    /// Whether all under the manifest's root is its own, as before it is installed.
    pub owns_root: bool,
}

/// Whether a file of this name is a manifest, or says what a package is called.
pub fn is_metadata(path: &Path) -> bool {
    Manifest::at(path).is_some()
        || path.ends_with("METADATA") && wheel::is_record(&path.with_file_name("RECORD"))
        || path.ends_with("info/index.json")
        || dpkg::is_status(path)
}

/// The value of `key` in the first paragraph of a text in the style of mail headers.
fn field(text: &str, key: &str) -> Option<String> {
    let mut lines = text.lines().take_while(|line| !line.is_empty());
    lines.find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

/// Whether a member of this name signs its archive: a wheel, a jar, or a NuGet or MSIX package.
pub fn is_signature(name: &Path) -> bool {
    let upper = name.to_string_lossy().to_ascii_uppercase();
    upper.starts_with("META-INF/") && upper.ends_with(".SF")
        || matches!(&*upper, ".SIGNATURE.P7S" | "APPXSIGNATURE.P7X")
        || FORMATS.iter().any(|format| format.is_signature(name))
}

/// The list of one package's files, on disk or in an archive.
#[derive(Clone, PartialEq, Eq)]
pub struct Manifest {
    pub path: PathBuf,
    pub root: PathBuf,
    /// The position in [`FORMATS`].
    format: usize,
}

impl Manifest {
    /// The manifest that a file of this name is, if any.
    pub fn at(path: &Path) -> Option<Manifest> {
        FORMATS.iter().enumerate().find_map(|(index, format)| {
            Some(Manifest {
                root: format.root(path)?.to_owned(),
                path: path.to_owned(),
                format: index,
            })
        })
    }

    /// The manifests outside of `real_path` that list it, or something under it.
    pub fn around(real_path: &Path) -> io::Result<Vec<Manifest>> {
        let mut paths = BTreeSet::new();
        let name = real_path.file_name().unwrap_or_default();
        for directory in real_path.ancestors().skip(1) {
            // A system has thousands of lists, and none has anything in its temporary directory.
            let is_temporary = real_path.starts_with(directory.join("tmp"));
            for format in (FORMATS.iter()).filter(|it| !(it.is_system_wide() && is_temporary)) {
                for path in format.installed_in(directory)? {
                    if !format.is_system_wide() || mentions(&path, name)? {
                        paths.extend(path.canonicalize());
                    }
                }
            }
        }
        paths.retain(|path| path.is_file() && !path.starts_with(real_path));
        let is_inside = |path: &Path| path.starts_with(real_path);
        let mut manifests = Vec::new();
        for manifest in paths.iter().filter_map(|path| Manifest::at(path)) {
            let text = if_accessible(std::fs::read(&manifest.path))?.unwrap_or_default();
            let follows_links = !FORMATS[manifest.format].is_system_wide();
            // A folder on the way may be a link, as `/lib` is to `/usr/lib`.
            let leads_inside = |path: PathBuf| {
                is_inside(&path)
                    || (path.iter().any(|it| it == name) || follows_links && path.is_symlink())
                        && path.canonicalize().is_ok_and(|it| is_inside(&it))
            };
            if manifest.owns(&text).any(leads_inside) {
                manifests.push(manifest);
            }
        }
        Ok(manifests)
    }

    /// The files that `text` lists, by paths that start where the manifest's own does.
    pub fn owns(&self, text: &[u8]) -> impl Iterator<Item = PathBuf> {
        let entries = FORMATS[self.format].entries(text).into_iter();
        entries.map(|entry| self.path_of(&entry))
    }

    /// Its package, unless another manifest of that says what it owns. `read` gives a file's contents.
    pub fn identify(&self, read: &dyn Fn(&Path) -> Vec<u8>) -> Option<Identity> {
        FORMATS[self.format].identify(&self.path, read)
    }

    /// Its new text, if it lists a file that has changed.
    pub fn update(&self, text: &[u8], changes: &Changes) -> Option<Vec<u8>> {
        let new = FORMATS[self.format].update(text, &|entry| self.follow(entry, changes));
        (new != text).then_some(new)
    }

    /// Whether `new` lists what `old` does, with just these changes.
    pub fn verify(&self, old: &[u8], new: &[u8], changes: &Changes) -> bool {
        let format = FORMATS[self.format];
        let old = format.entries(old);
        let expected = old.iter().filter_map(|entry| self.follow(entry, changes));
        expected.eq(format.entries(new))
    }

    fn path_of(&self, entry: &Entry) -> PathBuf {
        normalized(&self.root.join(&entry.path))
    }

    fn follow(&self, entry: &Entry, changes: &Changes) -> Option<Entry> {
        let path = self.path_of(entry);
        let files = changes.files.lock().unwrap_or_else(PoisonError::into_inner);
        let format = FORMATS[self.format];
        // The entry of a symbolic link has the hash of its target.
        let behind_link = || files.get(&changes.resolve(&path)?);
        match files.get(&path).or_else(behind_link) {
            Some(new) if path != normalized(&self.path) => new.as_ref().map(|new| Entry {
                path: entry.path.clone(),
                hash: if entry.hash.is_empty() && !format.fills_in() {
                    String::new()
                } else {
                    new.hashes[self.format].clone()
                },
                size: (entry.size.is_some() || format.fills_in()).then_some(new.size),
            }),
            _ => Some(entry.clone()),
        }
    }
}

/// `None` for what is absent or closed to us, as most places that a search tries are.
fn if_accessible<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn mentions(list: &Path, name: &OsStr) -> io::Result<bool> {
    let text = if_accessible(std::fs::read(list))?.unwrap_or_default();
    Ok(memchr::memmem::find(&text, name.as_encoded_bytes()).is_some())
}

/// The entries of `directory` whose names hold `word`.
fn children(directory: &Path, word: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in if_accessible(std::fs::read_dir(directory))?
        .into_iter()
        .flatten()
    {
        let entry = entry?;
        if entry.file_name().to_string_lossy().contains(word) {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}

/// Puts manifests into the order in which they have to be updated. A package lists the manifests
/// of those that it vendors, so the innermost come first. At one level, the order is that of
/// [`FORMATS`].
pub fn sort_for_update<T>(manifests: &mut [(Manifest, T)]) {
    manifests.sort_by_cached_key(|(it, _)| (Reverse(it.root.components().count()), it.format));
}

#[derive(Clone)]
struct Fingerprint {
    size: u64,
    /// One for each of [`FORMATS`], which is empty if the format is not in use.
    hashes: Vec<String>,
}

/// The files that have changed or gone, as far as some manifests need to know. Threads share it.
pub struct Changes {
    files: Mutex<HashMap<PathBuf, Option<Fingerprint>>>,
    is_format_used: Vec<bool>,
    /// `None` on disk.
    links: Option<Links>,
}

impl Changes {
    /// For manifests in an archive, whose files go by their members' names.
    pub fn in_archive<T>(manifests: &[(Manifest, T)], links: Links) -> Changes {
        let is_used = |format| manifests.iter().any(|(it, _)| it.format == format);
        Changes {
            files: Mutex::default(),
            is_format_used: (0..FORMATS.len()).map(is_used).collect(),
            links: Some(links),
        }
    }

    /// For manifests on disk, whose files go by their real paths.
    pub fn on_disk<T>(manifests: &[(Manifest, T)]) -> Changes {
        Changes {
            links: None,
            ..Changes::in_archive(manifests, Links::default())
        }
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        match &self.links {
            Some(links) => Some(links.resolve(path)),
            None => path.canonicalize().ok(),
        }
    }

    /// Whether no manifest has anything to follow.
    pub fn is_empty(&self) -> bool {
        self.files.lock().is_ok_and(|files| files.is_empty())
    }

    /// Notes the new contents of a file with these names, or with `None` that it is gone.
    pub fn note(&self, names: &[&Path], contents: Option<&Rope>) -> io::Result<()> {
        if !self.is_format_used.contains(&true) {
            return Ok(());
        }
        let fingerprint = contents.map(|it| self.fingerprint(it)).transpose()?;
        for name in names {
            let path = match self.links {
                None => name.canonicalize()?,
                Some(_) => normalized(name),
            };
            let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
            files.insert(path, fingerprint.clone());
        }
        Ok(())
    }

    fn fingerprint(&self, contents: &Rope) -> io::Result<Fingerprint> {
        let buffer_len = contents.len().min(CHUNK_LEN as u64) as usize;
        let mut hashes = vec![String::new(); FORMATS.len()];
        for index in (0..FORMATS.len()).filter(|index| self.is_format_used[*index]) {
            let mut reader = BufReader::with_capacity(buffer_len, contents.reader());
            hashes[index] = FORMATS[index].hash(&mut reader)?;
        }
        Ok(Fingerprint {
            size: contents.len(),
            hashes,
        })
    }
}
