//! What every format of file provides.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gpu_code_object::{NvidiaIr, Vendor};
use rayon::prelude::*;

use crate::error::{Cause, Refusal};
use crate::format::container::{Change, Extent};
use crate::io::limits::Budget;
use crate::io::source::{Bytes, Rope};
use crate::package::Links;

/// Which checksums are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Checks {
    /// Those of the streams that have to be decompressed anyway.
    #[default]
    Streams,
    /// The MD5 of each compressed bundle too, which takes longer than decompressing it.
    Hashes,
    /// Those of a wheel's other files too.
    Everything,
}

pub trait FileFormat: Sync {
    /// `data` is the file, or at least its first 4 KiB.
    fn recognises(&self, data: &[u8]) -> bool;

    /// Whether an image of this format is entered, as a member of its file.
    fn can_be_nested(&self) -> bool {
        true
    }

    /// Tells `sink` the members and containers in order, from headers alone where it can.
    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause>;

    /// Says, before any work is done, whether [`rebuild`](Self::rebuild) would take changed parts.
    /// `containers` are those that [`list`](Self::list) gave in sections that are meant for them.
    fn allows(&self, _input: &Input<'_>, _containers: &[Range<usize>]) -> Result<Allowed, Refusal> {
        Err(Refusal::ReadOnlyArchive)
    }

    /// Puts changed parts back. A [refusal](Cause::refusal) leaves the file as it is.
    fn rebuild(&self, _input: &Input<'_>, _parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        Err(Refusal::ReadOnlyArchive.into())
    }

    /// Checks all of a rebuilt file that is not its members or containers. `moves` has the old and
    /// the new range of each container in a section.
    fn check_rebuilt(&self, _old: &Bytes, _new: &Bytes, _moves: &[Move]) -> Result<(), Cause> {
        Ok(())
    }
}

/// The exceptions in a file whose parts can be changed.
#[derive(Default)]
pub struct Allowed {
    /// The ranges in which no container can change, and why.
    pub fixed: Vec<(Range<usize>, Refusal)>,
}

pub type Move = (Range<usize>, Range<usize>);

pub struct Input<'a> {
    pub bytes: &'a Bytes,
    /// `None` inside another file, where a relative path means nothing.
    pub path: Option<&'a Path>,
    pub access: Access<'a>,
    pub place: &'a dyn Place,
}

/// Where a file lies, and what lies beside it on disk or in its package.
pub trait Place {
    fn file_name(&self) -> String;

    /// Whether it was met in a directory or a wheel, where a compressed file is mostly data.
    fn is_among_data(&self) -> bool;

    /// The files that a kpack search path stands for, from this file.
    fn find(&self, pattern: &str) -> Vec<Neighbour>;

    fn open(&self, neighbour: &Neighbour) -> Result<Bytes, Cause>;

    /// The names of the libraries in the tree that refer to this kpack archive.
    fn split_libraries(&self) -> HashSet<String>;
}

pub struct Neighbour {
    /// The same for every way to the file.
    pub path: PathBuf,
    /// What its path has for the pattern's placeholder, if there is one.
    pub target: String,
    /// The bytes on disk that one of its bytes takes.
    pub density: f64,
    pub is_in_tree: bool,
}

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub budget: &'a Budget,
    pub checks: Checks,
    /// Whether a file that starts with these bytes has to be read whole.
    pub is_wanted: fn(&[u8]) -> bool,
    /// Whether the layers of a container image are held to their digests.
    pub checks_digests: bool,
    /// Whether a file in a tar stream is listed under each of its hard links.
    pub lists_hard_links: bool,
    /// Set by a job that lists its input several times. Streams then keep no members at hand.
    pub indexes: Option<&'a Indexes>,
}

/// What first passes over compressed streams have found, by the hashes of those.
#[derive(Debug, Default)]
pub struct Indexes(Mutex<HashMap<u128, Arc<dyn Any + Send + Sync>>>);

impl Indexes {
    pub fn get<T: Any + Send + Sync>(&self, hash: u128) -> Option<Arc<T>> {
        self.0.lock().ok()?.get(&hash)?.clone().downcast().ok()
    }

    pub fn insert(&self, hash: u128, index: Arc<dyn Any + Send + Sync>) {
        if let Ok(mut indexes) = self.0.lock() {
            indexes.insert(hash, index);
        }
    }
}

/// Receives the parts of a file. An error means that the file is over a limit.
pub trait Sink {
    /// The members are files that a program opens by name, and not objects that a linker joins.
    fn begin_package(&mut self);

    fn member(&mut self, member: Member) -> Result<(), Cause>;

    /// The members are unpacked into a tree with these links. `hidden` bytes lie in files that are
    /// not listed, since a later layer hides them.
    fn unpacked(&mut self, links: &Links, hidden: u64);

    fn placed_member(&mut self, member: Member, placement: Placement<'_>) -> Result<(), Cause>;

    /// The containers that follow lie in `section`.
    fn enter(&mut self, section: Option<SectionInfo>);

    fn container(&mut self, extent: Extent) -> Result<(), Cause>;

    /// A container at offset `start` that cannot be read. It still takes a number.
    fn bad_container(&mut self, start: usize, cause: Cause) -> Result<(), Cause>;
}

#[derive(Clone)]
pub struct SectionInfo {
    pub name: Arc<str>,
    pub range: Range<usize>,
    /// Whether only a device link reads it.
    pub is_prelink: bool,
}

pub struct Member {
    pub name: Vec<u8>,
    pub contents: Contents,
}

/// Where a member of a tar stream comes from, and where it goes.
pub struct Placement<'a> {
    pub layer: Option<&'a str>,
    pub path: &'a Path,
}

#[derive(Clone)]
pub enum Contents {
    /// In the archive, as they are.
    Stored(Bytes),
    /// In the archive, but to be decoded or checked.
    Packed {
        size: u64,
        stored_size: u64,
        unpack: Arc<dyn Unpack>,
    },
    /// In a file of their own, whose name the thin archive at this path gives.
    Thin { archive: PathBuf, name: Vec<u8> },
}

pub trait Unpack: Send + Sync {
    /// The member, or only its start if that shows that it is not wanted.
    fn unpack(&self, access: Access<'_>) -> Result<Bytes, Cause>;

    /// Its [hash](Bytes::hash), if it lies in a stream, whose members are best read in order.
    fn hash_in_stream(&self) -> Option<u128> {
        None
    }
}

/// What is to become of each part that [`FileFormat::list`] gave.
pub struct Parts<'a> {
    pub member_count: usize,
    /// Rebuilds the member at this position, which can be asked for once. A format that stores
    /// each as it comes never holds them all.
    pub member: &'a (dyn Fn(usize) -> Result<Change<Rope>, Cause> + Sync),
    /// What is planned for a member. A replacement may yet come to nothing.
    pub intent: &'a (dyn Fn(usize) -> Change<()> + Sync),
    /// Hands a member its old bytes, for a format that has just decoded them.
    pub preload: &'a (dyn Fn(usize, Bytes) + Sync),
    /// Whether the symbolic link at this path is to go together with what it leads to.
    pub removes_link: &'a (dyn Fn(&Path) -> bool + Sync),
    /// Whether a member that ends up equal to another such member is to be a hard link to it.
    pub may_link: &'a (dyn Fn(usize) -> bool + Sync),
    /// Says that a member has become one.
    pub note_link: &'a (dyn Fn(usize) + Sync),
    pub containers: Vec<Slot>,
    /// Whether nothing in a host file may move.
    pub keep_layout: bool,
    /// Whether a change is wanted only if it makes the file smaller.
    pub must_shrink: bool,
}

impl Parts<'_> {
    /// Gives what becomes of each member to `store`, on all cores.
    pub fn map_members<T: Send>(
        &self,
        store: impl Fn(usize, Change<Rope>) -> Result<T, Cause> + Sync,
    ) -> Result<Vec<T>, Cause> {
        let indices = (0..self.member_count).into_par_iter().with_max_len(1);
        indices
            .map(|index| store(index, (self.member)(index)?))
            .collect()
    }
}

pub struct Slot {
    pub extent: Extent,
    pub is_in_section: bool,
    /// `None` if it is unchanged.
    pub new: Option<Rope>,
}

pub struct Rebuilt {
    pub rope: Rope,
    /// What the user should know, such as why freed space is still in the file.
    pub remarks: Vec<String>,
}

impl From<Rope> for Rebuilt {
    fn from(rope: Rope) -> Rebuilt {
        Rebuilt {
            rope,
            remarks: Vec::new(),
        }
    }
}

/// Why a file has no device code, where there is more to say than that.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Absence {
    /// The sections are there, their contents are not.
    DebugFile,
    /// The code is in other files, or was blanked out. The text says which.
    Elsewhere(String),
    /// Each unit has code, but some of the files that hold more are missing. The text says which.
    Partly(String),
    /// A kind of file that could hold device code, but is not looked into.
    Unopened(&'static str),
    /// A kind of file that does hold device code, in a form that only its compiler reads.
    Undecodable(&'static str),
    /// NVIDIA's intermediate code, which is scrambled, and which only a user's own build or OptiX reads.
    NvidiaIr(NvidiaIr),
    /// LLVM bitcode for this vendor's GPUs, which only a compiler reads.
    GpuBitcode(Vendor),
    /// A directory with this symbolic link, which is named as a library and leads nowhere.
    Dangling(PathBuf),
    /// It matches one of [`Options::exclude`](crate::Options::exclude), and was not read.
    Excluded,
    /// A directory that shares files with an earlier path of the walk, under which they count.
    Repeated,
}

impl Absence {
    /// Whether the file is known to stand for device code that cannot be read from it.
    pub fn hides_code(&self) -> bool {
        matches!(
            self,
            Absence::Elsewhere(_)
                | Absence::Partly(_)
                | Absence::Undecodable(_)
                | Absence::NvidiaIr(_)
                | Absence::GpuBitcode(_)
        )
    }

    /// Whose GPUs it is for, if it is code that only a compiler or a linker reads.
    pub(crate) fn intermediate_vendor(&self) -> Option<Vendor> {
        match self {
            Absence::NvidiaIr(_) => Some(Vendor::Nvidia),
            Absence::GpuBitcode(vendor) => Some(*vendor),
            _ => None,
        }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Absence::DebugFile => write!(f, "no device code here: it is a separate debug file"),
            Absence::Elsewhere(text) | Absence::Partly(text) => write!(f, "{text}"),
            Absence::Unopened(kind) => write!(f, "it is {kind}, which obundle does not look into"),
            Absence::Undecodable(kind) => {
                write!(f, "it is {kind}, which only its compiler can read")
            }
            Absence::NvidiaIr(ir) => {
                write!(f, "it is NVIDIA's {ir}, which only its compiler can read")
            }
            Absence::GpuBitcode(vendor) => {
                write!(
                    f,
                    "it is LLVM bitcode for {vendor} GPUs, which only a compiler can read"
                )
            }
            Absence::Dangling(link) => {
                write!(
                    f,
                    "no device code found, but the link {} leads nowhere",
                    link.display()
                )
            }
            Absence::Excluded => write!(f, "it is excluded"),
            Absence::Repeated => {
                write!(f, "no device code but what it shares with an earlier path")
            }
        }
    }
}
