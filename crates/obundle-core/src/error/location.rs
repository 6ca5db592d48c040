//! Where a node is: in which file, member, section, container and image.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// One level of the way from a file on disk down to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    /// By position, since an archive can hold one name twice.
    Member(usize),
    Container(usize),
    Image(usize),
}

/// Equal for one node in any walk. A node sorts just before those below it.
pub(crate) type Key = (Arc<Path>, Vec<Step>);

#[derive(Debug)]
struct FileLocation {
    path: Arc<Path>,
    members: Vec<String>,
    steps: Vec<Step>,
    /// The innermost member of a tar stream on the way.
    placed: Option<Arc<Placed>>,
}

#[derive(Debug)]
struct Placed {
    /// Where it would be, if the archives were unpacked in their places.
    joined_path: PathBuf,
    /// How many of the members and of the steps lead to it.
    members: usize,
    steps: usize,
}

/// Names a node of the tree. Unlike the node, it keeps no file open and no bytes alive.
///
/// It prints as `lib.whl(pkg/lib.a)(unit.o) [.hip_fatbin, container 3, image 1]`, and serializes
/// as `path`, `members`, `section`, `container` and `image`.
#[derive(Clone, Debug)]
pub struct Location {
    file: Arc<FileLocation>,
    section: Option<Arc<str>>,
    container: Option<usize>,
    image: Option<usize>,
}

impl Location {
    /// The location of a file on disk.
    pub fn of_path(path: &Path) -> Location {
        Location::of_file(FileLocation {
            path: path.into(),
            members: Vec::new(),
            steps: Vec::new(),
            placed: None,
        })
    }

    fn of_file(file: impl Into<Arc<FileLocation>>) -> Location {
        Location {
            file: file.into(),
            section: None,
            container: None,
            image: None,
        }
    }

    /// The file on disk.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// Names within archives and wheels, outermost first. The layer of a container image comes before
    /// the path in it. An image that holds containers counts as
    /// a member, named like `image 0.1`.
    pub fn members(&self) -> &[String] {
        &self.file.members
    }

    /// The path with the members' names after it, as if archives were directories. The layers of
    /// an image are one directory.
    pub(crate) fn joined_path(&self) -> PathBuf {
        let placed = self.file.placed.as_deref();
        let (start, done) = placed.map_or((self.path(), 0), |it| (&it.joined_path, it.members));
        let members = self.members()[done..].iter().map(Path::new);
        [start].into_iter().chain(members).collect()
    }

    /// Whether its file is a member of a tar stream.
    pub(crate) fn is_placed(&self) -> bool {
        (self.file.placed.as_ref()).is_some_and(|it| it.steps == self.file.steps.len())
    }

    /// The key of the innermost file that would be one of its own, if tar streams were unpacked.
    pub(crate) fn unpacked_file_key(&self) -> Key {
        let steps = self.file.placed.as_ref().map_or(0, |it| it.steps);
        (self.file.path.clone(), self.file.steps[..steps].to_vec())
    }

    /// The host file's section.
    pub fn section(&self) -> Option<&str> {
        self.section.as_deref()
    }

    /// The container's number in its file or member. It counts on through members that share a name.
    pub fn container(&self) -> Option<usize> {
        self.container
    }

    /// The image's number in its container.
    pub fn image(&self) -> Option<usize> {
        self.image
    }

    /// The innermost file or member that this lies in.
    pub fn file(&self) -> Location {
        Location::of_file(self.file.clone())
    }

    /// Whether both lie in one file or member, as met by one walk.
    pub fn is_in_same_file(&self, other: &Location) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
    }

    /// Whether `other` is this node or lies below it.
    pub fn contains(&self, other: &Location) -> bool {
        self.path() == other.path() && other.steps().starts_with(&self.steps())
    }

    /// The last component of the innermost name.
    pub fn file_name(&self) -> String {
        match self.members().last() {
            Some(member) => member.rsplit(['/', '\\']).next().unwrap_or_default().into(),
            None => (self
                .path()
                .file_name()
                .unwrap_or_default()
                .to_string_lossy())
            .into_owned(),
        }
    }

    /// All but the path: `(unit.o) [.hip_fatbin, container 3]`, or the empty string.
    pub fn within_path(&self) -> String {
        let members: String = self
            .members()
            .iter()
            .map(|name| format!("({name})"))
            .collect();
        let parts = [
            self.section().map(str::to_owned),
            self.container.map(|number| format!("container {number}")),
            self.image.map(|number| format!("image {number}")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        match parts.join(", ") {
            parts if parts.is_empty() => members,
            parts => format!("{members} [{parts}]"),
        }
    }

    /// The location of an image of this container.
    pub fn with_image(&self, index: usize) -> Location {
        Location {
            image: Some(index),
            ..self.clone()
        }
    }

    pub(crate) fn with_section(&self, name: Arc<str>) -> Location {
        Location {
            section: Some(name),
            ..self.clone()
        }
    }

    pub(crate) fn with_container(&self, number: usize) -> Location {
        Location {
            container: Some(number),
            ..self.clone()
        }
    }

    pub(crate) fn member(&self, position: usize, name: String) -> Location {
        let mut steps = self.steps();
        steps.push(Step::Member(position));
        Location::of_file(FileLocation {
            path: self.file.path.clone(),
            members: self.members().iter().cloned().chain([name]).collect(),
            steps,
            placed: self.file.placed.clone(),
        })
    }

    /// A member of a tar stream, which is unpacked to `path`.
    pub(crate) fn placed_member(&self, position: usize, names: &[&str], path: &Path) -> Location {
        let mut steps = self.steps();
        steps.push(Step::Member(position));
        let mut members = self.members().to_vec();
        members.extend(names.iter().map(|name| name.to_string()));
        let placed = Placed {
            joined_path: self.joined_path().join(path),
            members: members.len(),
            steps: steps.len(),
        };
        Location::of_file(FileLocation {
            path: self.file.path.clone(),
            members,
            steps,
            placed: Some(Arc::new(placed)),
        })
    }

    /// The location of this image's contents, seen as a file.
    pub(crate) fn nested(&self) -> Location {
        let [container, image] = [self.container, self.image].map(Option::unwrap_or_default);
        self.member(0, format!("image {container}.{image}"))
    }

    pub(crate) fn steps(&self) -> Vec<Step> {
        let own = [
            self.container.map(Step::Container),
            self.image.map(Step::Image),
        ];
        (self
            .file
            .steps
            .iter()
            .copied()
            .chain(own.into_iter().flatten()))
        .collect()
    }

    pub(crate) fn key(&self) -> Key {
        (self.file.path.clone(), self.steps())
    }

    /// The keys of the file on disk, of each node on the way down from it, and of this one.
    pub(crate) fn keys_on_way(&self) -> impl Iterator<Item = Key> {
        let (path, steps) = self.key();
        (0..=steps.len()).map(move |len| (path.clone(), steps[..len].to_vec()))
    }

    /// Equal for the locations in one file or member, for as long as one of them exists.
    pub(crate) fn file_identity(&self) -> usize {
        Arc::as_ptr(&self.file).addr()
    }

    /// Whether both lie in one file on disk, as met by one walk.
    pub(crate) fn has_same_root(&self, other: &Location) -> bool {
        Arc::ptr_eq(&self.file.path, &other.file.path)
    }
}

impl Default for Location {
    fn default() -> Self {
        Location::of_path(Path::new(""))
    }
}

/// Two locations are equal if they name one node, whichever walks they come from.
impl PartialEq for Location {
    fn eq(&self, other: &Location) -> bool {
        self.key() == other.key() && self.section == other.section
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.path().display(), self.within_path())
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Location", 5)?;
        fields.serialize_field("path", &self.path().to_string_lossy())?;
        fields.serialize_field("members", self.members())?;
        fields.serialize_field("section", &self.section())?;
        fields.serialize_field("container", &self.container)?;
        fields.serialize_field("image", &self.image)?;
        fields.end()
    }
}

/// A location that serializes as `path` and `members` alone.
#[derive(Clone, Debug, Default)]
pub struct FileName(pub Location);

impl Serialize for FileName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("FileName", 2)?;
        fields.serialize_field("path", &self.0.path().to_string_lossy())?;
        fields.serialize_field("members", self.0.members())?;
        fields.end()
    }
}
