//! The files that an image is made of, in a directory or in a tar file, and changes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use serde_json::Value;

use crate::error::{Cause, Resource};
use crate::format::archive::codec::ZSTD_LEVEL;
use crate::format::archive::tar::{Entry, Headers, Kind, Rewriter, Tar, digest};
use crate::format::file::Access;
use crate::io::os::within_root;
use crate::io::source::{Bytes, Rope};

pub const OCI_INDEX: &str = "index.json";
pub const DOCKER_MANIFEST: &str = "manifest.json";
pub const DOCKER_TAGS: &str = "repositories";
const OCI_MARKER: &str = "oci-layout";
/// Registries take manifests of 4 MiB. A config with a long history is larger.
const MAX_JSON_LEN: usize = 64 << 20;
const MAX_LINKS: usize = 8;

/// Files by their names, which start at the image's top and are spelt with `/`.
#[derive(Clone, Default)]
pub struct Store {
    pub files: BTreeMap<String, Bytes>,
    /// Docker stores a layer once, and links to it.
    links: BTreeMap<String, String>,
}

pub fn tidy(name: &[u8]) -> String {
    let path = within_root(Path::new(&*String::from_utf8_lossy(name)));
    path.to_string_lossy().replace('\\', "/")
}

/// The SHA-256 that a name holds, in hex.
pub fn hash_in(name: &str) -> Option<&str> {
    let mut words = name.split(|it: char| !it.is_ascii_hexdigit());
    words.rfind(|word| word.len() == 64)
}

fn link_target(entry: &Entry) -> Option<String> {
    match &entry.kind {
        Kind::Symlink(target) => Some(tidy(&[&entry.name[..], b"/../", target].concat())),
        Kind::HardLink(target) => Some(tidy(target)),
        _ => None,
    }
}

impl Store {
    pub fn is_layout(directory: &Path) -> bool {
        [OCI_MARKER, OCI_INDEX]
            .iter()
            .all(|it| directory.join(it).is_file())
    }

    /// Adds the file at `path`, which lies under `root`.
    pub fn add_file(&mut self, root: &Path, path: &Path) -> io::Result<()> {
        let name = path.strip_prefix(root).unwrap_or(path).as_os_str();
        self.files
            .insert(tidy(name.as_encoded_bytes()), Bytes::open(path)?);
        Ok(())
    }

    /// `None` if the archive is no image.
    pub fn in_archive(tar: &Tar, access: Access<'_>) -> Result<Option<Store>, Cause> {
        let find = |name: &str| {
            let is_it = |it: &Entry| it.name.ends_with(name.as_bytes()) && tidy(&it.name) == name;
            tar.entries()
                .iter()
                .rposition(|it| it.is_file() && is_it(it))
        };
        let lists_layers = |position: usize| {
            let is_small = tar.entries()[position].size <= MAX_JSON_LEN as u64;
            let text = is_small.then(|| tar.read(position).ok()).flatten();
            let json = serde_json::from_slice::<Value>(&text.unwrap_or_default());
            json.is_ok_and(|json| json[0]["Layers"].is_array() && json[0]["Config"].is_string())
        };
        if find(OCI_MARKER).and(find(OCI_INDEX)).is_none()
            && !find(DOCKER_MANIFEST).is_some_and(lists_layers)
        {
            return Ok(None);
        }
        let mut store = Store::default();
        for (position, entry) in tar.entries().iter().enumerate() {
            if let Some(target) = link_target(entry) {
                store.links.insert(tidy(&entry.name), target);
            } else if entry.is_file() {
                if tar.is_compressed() {
                    access.budget.check_room(Resource::Spooled, entry.size)?;
                }
                store.files.insert(tidy(&entry.name), tar.read(position)?);
            }
        }
        Ok(Some(store))
    }

    /// The name of the file that `name` leads to.
    pub fn resolve(&self, name: &str) -> String {
        let follow = |name: &String| self.links.get(name).cloned();
        let way = std::iter::successors(Some(tidy(name.as_bytes())), follow);
        way.take(MAX_LINKS).last().unwrap_or_default()
    }

    /// `None` if there is no such file. One that is named by its hash has to have it.
    pub fn json(&self, name: &str) -> Result<Option<Value>, Cause> {
        let Some(bytes) = self.files.get(&self.resolve(name)) else {
            return Ok(None);
        };
        let fault = |fault: &dyn std::fmt::Display| Cause::Damaged(format!("{name}: {fault}"));
        if bytes.len() > MAX_JSON_LEN {
            return Err(fault(&"it is too long for an image's manifest or config"));
        }
        if let Some(hash) = hash_in(name)
            && !digest(&bytes.clone().into())?.ends_with(hash)
        {
            return Err(fault(&"it does not match its digest"));
        }
        serde_json::from_slice(bytes).map_err(|error| fault(&error))
    }

    /// The length of all files.
    pub fn size(&self) -> u64 {
        self.files.values().map(|bytes| bytes.len() as u64).sum()
    }
}

#[derive(Default)]
pub struct Edits {
    /// New contents by their names, each with the name of the old file that it stands for.
    pub written: BTreeMap<String, (String, Rope)>,
    pub removed: BTreeSet<String>,
    pub remarks: Vec<String>,
}

impl Edits {
    /// A new file takes the place and the attributes of the old one.
    pub fn apply_to_archive(&self, tar: &Tar) -> Result<Rope, Cause> {
        let mut successors = BTreeMap::<&str, Vec<_>>::new();
        for (name, (old, contents)) in &self.written {
            successors.entry(old).or_default().push((name, contents));
        }
        let mut pieces = Vec::new();
        for entry in tar.entries() {
            let (name, target) = (tidy(&entry.name), link_target(entry));
            let has_lost_target = target.as_ref().is_some_and(|it| self.removed.contains(it));
            let goes = has_lost_target
                || self.removed.contains(&name)
                || self.written.get(&name).is_some_and(|(old, _)| *old == name);
            let leads_to = target.filter(|_| has_lost_target);
            let new = successors.get(leads_to.as_deref().unwrap_or(&name));
            if goes || new.is_some() {
                pieces.push((entry, name, goes, new.map_or(&[][..], Vec::as_slice)));
            }
        }
        let mut rewriter = Rewriter::new(tar, ZSTD_LEVEL)?;
        for (entry, name, goes, new) in pieces {
            let raw = rewriter.take(entry.start..entry.data.start)?;
            let headers = Headers::parse(&raw)?;
            let is_link = !entry.is_file();
            for (new_name, contents) in new.iter().take(if is_link { 1 } else { usize::MAX }) {
                let (headers, up) = (headers.clone(), "../".repeat(name.matches('/').count()));
                rewriter.splice(match entry.kind {
                    Kind::Symlink(_) => headers.symlink((up + new_name).as_bytes()),
                    Kind::HardLink(_) => headers.hard_link(new_name.as_bytes()),
                    _ if **new_name == name => headers.file((*contents).clone()),
                    _ => (headers.renamed(new_name.as_bytes())).file((*contents).clone()),
                })?;
            }
            if goes {
                rewriter.skip_to(entry.end())?;
            } else {
                rewriter.splice(raw.into())?;
            }
        }
        Ok(rewriter.finish()?.stored)
    }
}
