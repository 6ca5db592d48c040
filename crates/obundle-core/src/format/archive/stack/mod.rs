//! Tar streams that are unpacked into one tree: an image's layers, a package's two halves, or a
//! tar file on its own. Their files are listed as the members of one package.

mod fates;
mod write;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tar::{Entry, Kind, Tar};
use crate::error::Cause;
use crate::format::file::{Access, Member, Placement, Sink};
use crate::format::shares::Shares;
use crate::io::os::{path_from_bytes, within_root};
use crate::package::Links;

pub struct Layer {
    pub tar: Arc<Tar>,
    /// Its name in the file that holds it.
    pub name: Option<String>,
    /// The folder that it is unpacked into.
    pub root: PathBuf,
}

impl Layer {
    fn path_of(&self, name: &[u8]) -> PathBuf {
        self.root.join(within_root(&path_from_bytes(name)))
    }
}

/// The position of a layer, and of an entry in it.
type Id = (usize, usize);

/// A file's contents, with all their hard links.
struct Inode {
    /// The first has the data.
    names: Vec<Name>,
}

struct Name {
    id: Id,
    path: PathBuf,
    /// Its position among the members, if it is listed.
    member: Option<usize>,
    /// Whether a later layer deletes or replaces it.
    is_hidden: bool,
    /// Whether its path still leads to it once all is unpacked, so that a new link can name it.
    is_final: bool,
    /// The entry that would show if this one were gone.
    covers: Option<Id>,
}

pub struct Stack {
    layers: Vec<Layer>,
    /// In the order of their data.
    inodes: Vec<Inode>,
    symlinks: Vec<Name>,
    links: Links,
    member_count: usize,
}

impl Stack {
    /// In an image, whiteouts and later files hide earlier ones.
    pub fn new(layers: Vec<Layer>, is_image: bool, access: Access<'_>) -> Stack {
        let (mut inodes, mut inode_at) = (Vec::<Inode>::new(), HashMap::new());
        let mut tree: BTreeMap<PathBuf, Id> = BTreeMap::new();
        let mut symlinks = Vec::new();
        for (number, layer) in layers.iter().enumerate() {
            let paths = (layer.tar.entries().iter()).map(|entry| layer.path_of(&entry.name));
            let mut paths: Vec<Option<PathBuf>> = paths.map(Some).collect();
            for path in paths.iter_mut().filter(|_| is_image) {
                path.take_if(|path| apply_whiteout(path, &mut tree));
            }
            for (position, (entry, path)) in layer.tar.entries().iter().zip(paths).enumerate() {
                let Some(path) = path else { continue };
                let id = (number, position);
                // A folder need not have an entry of its own.
                let replaces_folder = is_image && entry.kind != Kind::Directory;
                let below = replaces_folder.then(|| remove_below(&path, &mut tree));
                let name = Name {
                    id,
                    covers: tree.insert(path.clone(), id).max(below.flatten()),
                    path,
                    member: None,
                    is_hidden: false,
                    is_final: true,
                };
                let inode = match &entry.kind {
                    Kind::HardLink(target) => inode_at.get(&layer.path_of(target)).copied(),
                    _ if entry.is_file() => {
                        inodes.push(Inode { names: Vec::new() });
                        Some(inodes.len() - 1)
                    }
                    _ => None,
                };
                if let Some(inode) = inode {
                    inode_at.insert(name.path.clone(), inode);
                    inodes[inode].names.push(name);
                } else {
                    inode_at.remove(&name.path);
                    symlinks.extend(matches!(entry.kind, Kind::Symlink(_)).then_some(name));
                }
            }
        }

        let mut member_count = 0;
        for inode in &mut inodes {
            let first = member_count;
            for name in &mut inode.names {
                name.is_final = tree.get(&name.path) == Some(&name.id);
                name.is_hidden = is_image && !name.is_final;
                if !name.is_hidden && (access.lists_hard_links || member_count == first) {
                    name.member = Some(member_count);
                    member_count += 1;
                }
            }
        }
        let mut links = Links::default();
        // To a manifest, a name that is not listed is a link to the one that is.
        for Inode { names } in &inodes {
            let mut shown = names.iter().filter(|name| !name.is_hidden);
            let Some(first) = shown.next() else { continue };
            for name in shown.filter(|it| it.member.is_none() && it.path != first.path) {
                links.insert(
                    Path::new(""),
                    name.path.clone(),
                    &Path::new("/").join(&first.path),
                );
            }
        }
        symlinks.retain(|link| tree.get(&link.path) == Some(&link.id));
        for link in &symlinks {
            let layer = &layers[link.id.0];
            if let Kind::Symlink(target) = &layer.tar.entries()[link.id.1].kind {
                links.insert(&layer.root, link.path.clone(), &path_from_bytes(target));
            }
        }
        Stack {
            layers,
            inodes,
            symlinks,
            links,
            member_count,
        }
    }

    /// A tar file on its own, or the parts of a package: each with its name and its folder.
    pub fn of(parts: Vec<(Arc<Tar>, Option<String>, &str)>, access: Access<'_>) -> Stack {
        let layer = |(tar, name, root): (_, _, &str)| Layer {
            tar,
            name,
            root: root.into(),
        };
        Stack::new(parts.into_iter().map(layer).collect(), false, access)
    }

    fn entry(&self, (layer, position): Id) -> &Entry {
        &self.layers[layer].tar.entries()[position]
    }

    /// An archive does not unpack without these, even if they are symbolic links.
    fn hard_link_targets(&self) -> HashSet<PathBuf> {
        let of_layer = |layer: &Layer| {
            Vec::from_iter(layer.tar.entries().iter().filter_map(|it| match &it.kind {
                Kind::HardLink(target) => Some(layer.path_of(target)),
                _ => None,
            }))
        };
        self.layers.iter().flat_map(of_layer).collect()
    }

    pub fn member_count(&self) -> usize {
        self.member_count
    }

    /// The size of the files that are stored, and that no name shows.
    pub fn hidden_size(&self) -> u64 {
        let is_hidden = |inode: &&Inode| inode.names.iter().all(|name| name.is_hidden);
        let hidden = self.inodes.iter().filter(is_hidden);
        hidden.map(|it| self.entry(it.names[0].id).size).sum()
    }

    /// Each member is taken to be as well compressed as all of its layer.
    pub fn list(&self, sink: &mut dyn Sink) -> Result<(), Cause> {
        sink.unpacked(&self.links, self.hidden_size());
        let shares = self.layers.iter().map(|Layer { tar, .. }| {
            let sizes = tar.entries().iter().map(|entry| entry.size);
            Shares::new(tar.stored.len() as u64, sizes)
        });
        let mut shares: Vec<Shares> = shares.collect();
        for Inode { names } in &self.inodes {
            let (layer, position) = names[0].id;
            let listed = names.iter().filter(|name| name.member.is_some());
            let share = shares[layer].take(self.entry(names[0].id).size);
            let contents =
                (self.layers[layer].tar).contents(position, share, listed.clone().count());
            for name in listed {
                let member = Member {
                    name: self.entry(name.id).name.clone(),
                    contents: contents.clone(),
                };
                let placement = Placement {
                    layer: self.layers[name.id.0].name.as_deref(),
                    path: &name.path,
                };
                sink.placed_member(member, placement)?;
            }
        }
        Ok(())
    }
}

/// Whether `path` is that of a whiteout.
fn apply_whiteout(path: &Path, tree: &mut BTreeMap<PathBuf, Id>) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    match name.strip_prefix(b".wh.") {
        None => return false,
        Some(b".wh..opq") => _ = remove_below(path.parent().unwrap_or(path), tree),
        Some(name) => {
            let path = path.with_file_name(path_from_bytes(name));
            remove_below(&path, tree);
            tree.remove(&path);
        }
    }
    true
}

/// Returns the latest of the entries that go.
fn remove_below(folder: &Path, tree: &mut BTreeMap<PathBuf, Id>) -> Option<Id> {
    let (after, mut latest) = ((Bound::Excluded(folder), Bound::Unbounded), None);
    while let Some((path, _)) = tree.range::<Path, _>(after).next()
        && path.starts_with(folder)
    {
        latest = latest.max(tree.remove(&path.clone()));
    }
    latest
}
