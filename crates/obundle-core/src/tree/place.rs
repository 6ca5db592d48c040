//! The files beside a file, on disk or in its package, through which a split library and its kpack
//! archives find each other.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use offload_bundle::host::Object;

use super::{File, Node, Sibling};
use crate::error::Cause;
use crate::format::Marker;
use crate::format::container::External;
use crate::format::file::{Access, Contents, Neighbour, Place};
use crate::io::limits::Budget;
use crate::io::source::Bytes;
use crate::tree::directory;

/// For each archive, the names of the libraries that refer to it.
pub(super) type Claims = HashMap<PathBuf, HashSet<String>>;

impl File {
    fn holder(&self) -> Option<&File> {
        match self.parent()? {
            Node::File(file) => Some(file),
            _ => None,
        }
    }

    /// Whether it has been listed, and its members are files that a program opens by name.
    pub(crate) fn is_package(&self) -> bool {
        self.0.members.get().is_some()
    }

    /// The package that it is a member of, and that package's members.
    fn package(&self) -> Option<(&File, &[Sibling])> {
        let package = self.holder()?;
        Some((package, package.0.members.get()?))
    }

    /// A member's path from the top of its package.
    pub(crate) fn path_in_package(&self) -> PathBuf {
        let (location, top) = (
            self.location(),
            self.holder().filter(|_| self.location().is_placed()),
        );
        let Some(top) = top.map(|it| it.location().joined_path()) else {
            return in_package(Path::new(
                location.members().last().map_or("", String::as_str),
            ));
        };
        let path = location.joined_path();
        path.strip_prefix(top).unwrap_or(&path).to_owned()
    }

    /// Its path in its package or on disk. The runtime, too, resolves a library's links.
    fn real_path(&self) -> Option<PathBuf> {
        match self.location().members().last() {
            Some(_) => self.package().map(|_| self.path_in_package()),
            None => self.location().path().canonicalize().ok(),
        }
    }

    /// The member at `path` of this package. Of two with one name, unpacking leaves the last.
    fn member_at(&self, path: &Path) -> Option<&Sibling> {
        let members = self.0.members.get()?;
        let positions = || members.iter().map(|it| it.path.clone()).zip(0..).collect();
        Some(&members[*self.0.positions.get_or_init(positions).get(path)?])
    }

    /// The contents of the file `name` in the same directory, unless it is longer than `max_len`.
    pub(super) fn beside(&self, name: &str, max_len: u64) -> Option<Bytes> {
        let path = self.real_path()?.with_file_name(name);
        let Some((package, _)) = self.package() else {
            let metadata = path.metadata().ok()?;
            let is_read = metadata.is_file() && metadata.len() <= max_len;
            return is_read.then(|| Bytes::open(&path).ok())?;
        };
        let member = package.member_at(&path)?;
        if matches!(member.contents, Contents::Packed { size, .. } if size > max_len) {
            return None;
        }
        let mut access = self.access();
        access.is_wanted = |_| true;
        member.unpack(access).ok()
    }

    /// Reads the headers of all files in this directory or package.
    fn gather_claims(&self) -> Claims {
        let mut claims = Claims::new();
        let mut add = |bytes: &[u8], find: &dyn Fn(&str) -> Vec<Neighbour>| {
            let object = Object::parse(bytes).ok();
            let marker = object.and_then(|object| Marker::of(bytes, &object));
            let marker = marker.unwrap_or_default();
            for archive in marker.search_paths.iter().flat_map(|path| find(path)) {
                let libraries = claims.entry(archive.path).or_default();
                libraries.insert(marker.name.clone());
            }
        };
        if let Some(members) = self.0.members.get() {
            // Members are charged to the file's budget when they are read for their own sake.
            let budget = Budget::new(self.options().limits);
            let access = Access {
                budget: &budget,
                ..self.access()
            };
            for member in members {
                let bytes = member.unpack(access).unwrap_or_default();
                add(&bytes, &|pattern| {
                    self.find_members(members, &member.path, pattern)
                });
            }
            return claims;
        }
        let root = self.location().path();
        for (path, _) in directory::files(root, self.options(), &mut HashSet::new()).found {
            let bytes = path.is_file().then(|| Bytes::open(&path).ok()).flatten();
            add(&bytes.unwrap_or_default(), &|pattern| {
                let library = path.canonicalize();
                library.map_or(Vec::new(), |library| find_on_disk(&library, pattern, None))
            });
        }
        claims
    }

    fn find_members(&self, members: &[Sibling], library: &Path, pattern: &str) -> Vec<Neighbour> {
        let pattern = in_package(&library.with_file_name(".").join(pattern));
        let found = members.iter().filter_map(|member| {
            let density = match member.contents {
                Contents::Packed {
                    size, stored_size, ..
                } => (stored_size as f64 / size.max(1) as f64).min(1.0),
                _ => 1.0,
            };
            Some(Neighbour {
                target: target_in(&pattern, &member.path)?,
                path: member.path.clone(),
                density: self.density() * density,
                is_in_tree: true,
            })
        });
        found.collect()
    }
}

impl Place for File {
    fn file_name(&self) -> String {
        self.location().file_name()
    }

    fn is_among_data(&self) -> bool {
        let has_data = |it: &File| it.is_directory() || it.file_name().ends_with(".whl");
        self.location().is_placed() || self.holder().is_some_and(has_data)
    }

    fn find(&self, pattern: &str) -> Vec<Neighbour> {
        match (self.real_path(), self.package()) {
            (None, _) => Vec::new(),
            (Some(own), Some((package, members))) => package.find_members(members, &own, pattern),
            (Some(own), None) => {
                let root = self.holder().and_then(File::real_path);
                find_on_disk(&own, pattern, root.as_deref())
            }
        }
    }

    fn open(&self, neighbour: &Neighbour) -> Result<Bytes, Cause> {
        let Some((package, _)) = self.package() else {
            return Ok(Bytes::open(&neighbour.path)?);
        };
        let member = package
            .member_at(&neighbour.path)
            .ok_or_else(|| Cause::unsupported("it is not in the package"))?;
        if let Some(bytes) = member.unpacked.get() {
            return Ok(bytes.clone());
        }
        let bytes = member.unpack(self.access())?;
        Ok(member.unpacked.get_or_init(|| bytes).clone())
    }

    fn split_libraries(&self) -> HashSet<String> {
        let of_archive = || {
            let holder = self
                .holder()
                .filter(|_| !self.options().lists_whole_kpacks)?;
            let path = self.real_path()?;
            let claims = holder.0.claims.get_or_init(|| holder.gather_claims());
            claims.get(&path).cloned()
        };
        of_archive().unwrap_or_default()
    }
}

impl Sibling {
    pub(super) fn new(path: &Path, contents: Contents) -> Sibling {
        Sibling {
            path: in_package(path),
            contents,
            unpacked: OnceLock::new(),
        }
    }

    fn unpack(&self, access: Access<'_>) -> Result<Bytes, Cause> {
        match &self.contents {
            Contents::Stored(bytes) => Ok(bytes.clone()),
            Contents::Packed { unpack, .. } => unpack.unpack(access),
            Contents::Thin { .. } => Err(Cause::unsupported("it is not in the package")),
        }
    }
}

/// `path` from the package's root, without `.` and `..` but for those that lead out of it.
fn in_package(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if result.file_name().is_some() => _ = result.pop(),
            Component::ParentDir | Component::Normal(_) => result.push(component),
            _ => {}
        }
    }
    result
}

/// The target that `path` has in place of the placeholder, if it matches. It is empty if `pattern`
/// has none.
fn target_in(pattern: &Path, path: &Path) -> Option<String> {
    let (pattern, path) = (pattern.to_str()?, path.to_str()?);
    let Some((before, after)) = pattern.split_once(External::PLACEHOLDER) else {
        return (pattern == path).then(String::new);
    };
    let target = path.strip_prefix(before)?.strip_suffix(after)?;
    let is_target = target.starts_with("gfx") && !target.contains(['/', '\\', '.', ' ', '_']);
    is_target.then(|| target.to_owned())
}

/// Only regular files count, since reading a pipe or a device might never end.
fn find_on_disk(library: &Path, pattern: &str, root: Option<&Path>) -> Vec<Neighbour> {
    let is_variable =
        |part: &Component<'_>| (part.as_os_str().to_string_lossy()).contains(External::PLACEHOLDER);
    let mut parts = Path::new(pattern).components();
    let fixed = PathBuf::from_iter(parts.clone().take_while(|part| !is_variable(part)));
    let fixed = library.with_file_name(".").join(fixed);
    let paths = match parts.find(is_variable) {
        None => vec![(fixed, String::new())],
        Some(variable) => {
            let fill = |(mut path, _): (PathBuf, _)| {
                let target = target_in(variable.as_ref(), path.file_name()?.as_ref())?;
                path.extend(parts.clone());
                Some((path, target))
            };
            let children = directory::children(&fixed).unwrap_or_default();
            children.into_iter().filter_map(fill).collect()
        }
    };
    let neighbour = |(path, target): (PathBuf, String)| {
        let path = path.canonicalize().ok().filter(|path| path.is_file())?;
        Some(Neighbour {
            is_in_tree: root.is_some_and(|root| path.starts_with(root)),
            path,
            target,
            density: 1.0,
        })
    };
    paths.into_iter().filter_map(neighbour).collect()
}
