//! Files, members, sections, containers and images as one tree.
//!
//! A node keeps its bytes and its ancestors alive, and no more: children are read when they are
//! asked for, and are not remembered. Nodes are cheap to clone, and can be sent to other threads.

mod container;
mod describe;
pub mod directory;
mod file;
mod image;
mod images;
mod layout;
mod listing;
mod node;
mod place;
mod triton;
pub mod walk;
pub(crate) mod whole;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offload_bundle::compressed::Header;

use crate::error::{Error, Location, Refusal, Result};
use crate::format::Store;
use crate::format::container::{Extent, Layout, Payloads};
use crate::format::file::{Absence, Allowed, Contents, SectionInfo};
use crate::format::image_info::ImageInfo;
use crate::io::limits::Budget;
use crate::io::source::Bytes;
use crate::options::Options;
use crate::package::Links;
pub use images::Images;

/// Any node of the tree.
#[derive(Clone)]
#[non_exhaustive]
pub enum Node {
    /// A directory, a file, or a member of one.
    File(File),
    /// A section of a host file that has containers.
    Section(Section),
    /// A bundle, a fatbin, a run of offload binaries, or a bare code object.
    Container(Container),
    /// One entry of a container.
    Image(Image),
}

/// A directory, a file, a member of an archive or a wheel, or the contents of a nested image.
#[derive(Clone)]
pub struct File(Arc<FileData>);

struct FileData {
    context: Arc<Context>,
    location: Location,
    parent: Option<Node>,
    source: Source,
    /// For a member of a wheel that cannot hold device code, only its start.
    loaded: OnceLock<Result<Bytes>>,
    /// The number of its first container, which is not 0 if an earlier member has the same name.
    first_number: usize,
    /// The bytes on disk that one byte of this file takes: below 1 inside a compressed member.
    density: f64,
    /// Set once it has been listed, if it is a package.
    members: OnceLock<Vec<Sibling>>,
    /// The position of each of `members`, once one has been looked up by its path.
    positions: OnceLock<HashMap<PathBuf, usize>>,
    /// For a directory or a package, set once a kpack archive has been met in it.
    claims: OnceLock<place::Claims>,
    /// Set once it has been listed: the containers in sections that are meant for them.
    placed: OnceLock<Box<[Range<usize>]>>,
    allowed: OnceLock<Box<Result<Allowed, Refusal>>>,
    /// Set once it has been listed, if its members come from tar streams.
    unpacked: OnceLock<Arc<Unpacked>>,
    /// For a directory, the container image that it is, if any.
    layout: OnceLock<Option<Box<Result<Store>>>>,
}

/// What the tar streams in a file have besides their members.
#[derive(Debug, Default)]
pub(crate) struct Unpacked {
    pub links: Links,
    /// The bytes in files that a later layer hides.
    pub hidden: u64,
}

/// A member of a package, as the other members see it.
struct Sibling {
    path: PathBuf,
    contents: Contents,
    unpacked: OnceLock<Bytes>,
}

enum Source {
    Directory,
    Path { len: u64 },
    Member(Contents),
    Image(Image),
}

/// What a file on disk shares with all that is nested in it.
struct Context {
    options: Options,
    budget: Budget,
    /// Set once the file's kernels have been counted ahead of reading them.
    counted: OnceLock<()>,
}

/// A section of a host file that has containers.
#[derive(Clone)]
pub struct Section {
    file: File,
    info: Arc<SectionInfo>,
    location: Location,
}

/// A list of images, whatever the format that holds them.
#[derive(Clone)]
pub struct Container(Arc<ContainerData>);

#[derive(Clone)]
struct ContainerData {
    place: Unopened,
    bytes: Bytes,
    layout: Layout,
    header: Option<Header>,
    images: Vec<ImageInfo>,
    payloads: Arc<dyn Payloads>,
    /// Runtimes accept a wrong hash, so such a bundle is still opened.
    wrong_hash: Option<Error>,
}

/// One entry of a container. It dereferences to its [`ImageInfo`].
#[derive(Clone)]
pub struct Image {
    container: Container,
    index: usize,
    location: Location,
    payload: OnceLock<Bytes>,
}

/// A container of which only the extent has been read.
#[derive(Clone)]
pub(crate) struct Unopened {
    pub file: File,
    pub section: Option<Arc<SectionInfo>>,
    pub location: Location,
    pub extent: Extent,
}

/// The members and containers of a file, in order.
#[derive(Default)]
pub(crate) struct Listing {
    pub children: Vec<Child>,
    pub absence: Option<Absence>,
}

pub(crate) enum Child {
    File(File),
    Container(Unopened),
    Error(Error),
}
