//! What every container format provides.

use std::ops::{Deref, Range};
use std::sync::Arc;

use gpu_code_object::CubinFront;
use offload_bundle::compressed::Header;
use offload_bundle::{Limits, Method};

use crate::error::{Cause, Refusal};
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::limits::Budget;
use crate::io::source::{Bytes, Rope};

/// Beyond this, what is decompressed is streamed or goes to a temporary file.
pub const MAX_IN_MEMORY: u64 = 160 << 20;

/// How a container lays out its images. A compressed bundle has the layout of what is inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// One image and nothing else, such as a code object that is a file of its own.
    Bare,
    /// One image and nothing else, amid a program's data.
    Embedded,
    /// clang's binary bundle.
    Bundle,
    /// clang's text bundle.
    TextBundle,
    /// A host object with a section for each entry.
    Sections,
    /// NVIDIA's fatbin.
    Fatbin,
    /// LLVM's offload binaries: all the records that follow one another.
    OffloadBinary,
    /// The code objects of one translation unit, in one or several of ROCm's kpack archives.
    Kpack,
}

/// A kind of change to a container.
#[derive(Clone, Copy)]
pub enum Operation {
    Remove { leaves_none: bool },
    Replace(Kind),
    Compress(Method),
}

impl Layout {
    /// Whether [`Payloads::rebuild`] can do this to a container of this layout.
    pub(crate) fn allows(self, operation: Operation) -> Result<(), Refusal> {
        use Operation::{Compress, Remove, Replace};
        match (self, operation) {
            (Layout::Bare | Layout::OffloadBinary, Remove { leaves_none: true }) => {
                Err(Refusal::LastImage)
            }
            (Layout::Fatbin, Replace(kind)) if !matches!(kind, Kind::Cubin | Kind::Ptx) => {
                Err(Refusal::NoSuchKind)
            }
            (Layout::Bundle | Layout::TextBundle, Compress(Method::Zstd))
            | (Layout::Fatbin, Compress(Method::Zstd | Method::Lz4)) => Ok(()),
            (_, Compress(_)) => Err(Refusal::NoSuchCompression),
            (_, Remove { .. } | Replace(_)) => Ok(()),
        }
    }
}

/// How to compress a container's images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compression {
    /// zstd, or for a fatbin also LZ4.
    pub method: Method,
    /// zstd's level.
    pub level: i32,
    /// Whether to convert what needs a newer runtime than the result would, even if that takes more
    /// room. Otherwise the smaller form stays.
    pub converts_newer: bool,
}

impl Compression {
    /// The level at which size and time balance for GPU code.
    pub const DEFAULT_LEVEL: i32 = 9;

    /// `method` at the default level.
    pub fn new(method: Method) -> Compression {
        Compression {
            method,
            level: Self::DEFAULT_LEVEL,
            converts_newer: false,
        }
    }
}

/// What becomes of an image or a member.
#[derive(Clone)]
pub enum Change<T> {
    Keep,
    Remove,
    Replace(T),
}

impl<T> Change<T> {
    pub fn is_keep(&self) -> bool {
        matches!(self, Change::Keep)
    }
}

pub trait ContainerFormat: Send + Sync {
    /// Whether `data` starts like a container of this format that can lie among others.
    fn recognises(&self, _data: &[u8]) -> bool {
        false
    }

    /// Finds the end of the container at the start of `rest`, from its headers alone.
    fn measure(&self, rest: &[u8], _limits: &Limits) -> Result<Size, Cause> {
        Ok(Size::plain(rest.len() as u64))
    }

    /// The multiple at which a reader may expect the container that follows this one.
    fn alignment(&self) -> u64 {
        8
    }

    fn open(&self, bytes: &Bytes, context: &Opening<'_>) -> Result<Table, Cause>;

    /// Set if the images lie in other files.
    fn external(&self) -> Option<&Arc<External>> {
        None
    }
}

/// The files from which a container's images were gathered.
pub struct External {
    /// Where they are looked for, from the container's file.
    pub search_paths: Arc<[String]>,
    /// The bytes on disk that one stored byte of the images takes.
    pub density: f64,
    /// The stored bytes that are in no file of the tree.
    pub outside_tree: u64,
}

impl External {
    /// What stands for the GPU's target in a search path.
    pub const PLACEHOLDER: &str = "@GFXARCH@";
}

/// What opens a container.
#[derive(Clone)]
pub enum Handle {
    /// A format that finds all it needs in the container's bytes.
    Shared(&'static dyn ContainerFormat),
    /// One that has been told where this container's images are.
    Own(Arc<dyn ContainerFormat>),
}

impl Deref for Handle {
    type Target = dyn ContainerFormat;

    fn deref(&self) -> &Self::Target {
        match self {
            Handle::Shared(format) => *format,
            Handle::Own(format) => &**format,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Size {
    pub stored: u64,
    /// The bytes that reading all of it yields.
    pub plain: u64,
    /// About how much memory reading it takes.
    pub memory: u64,
    /// Whether even describing its images means decompressing it.
    pub is_stream: bool,
}

impl Size {
    pub fn plain(size: u64) -> Size {
        Size {
            stored: size,
            plain: size,
            memory: size / 4,
            is_stream: false,
        }
    }
}

/// A container whose end is known, and which has yet to be opened.
///
/// Its headers are read again to open it. Keeping them would tie up memory for all that wait.
#[derive(Clone)]
pub struct Extent {
    pub format: Handle,
    /// Where it starts in its file.
    pub start: usize,
    pub size: Size,
    /// Whether it was found by searching, in data that is not meant for containers.
    pub is_embedded: bool,
}

impl Extent {
    /// A container that is all of a file.
    pub fn whole(format: &'static dyn ContainerFormat, file: &[u8]) -> Extent {
        Extent {
            format: Handle::Shared(format),
            start: 0,
            size: Size::plain(file.len() as u64),
            is_embedded: false,
        }
    }

    /// A container whose table has been read with its file.
    pub fn listed(start: usize, size: Size, table: impl ContainerFormat + 'static) -> Extent {
        Extent {
            format: Handle::Own(Arc::new(table)),
            start,
            size,
            is_embedded: false,
        }
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.size.stored as usize
    }
}

pub struct Opening<'a> {
    pub budget: &'a Budget,
    pub check_hash: bool,
    /// Whether an enclosing container is held in memory meanwhile.
    pub is_nested: bool,
    /// See [`Options::skims`](crate::Options::skims).
    pub skims: bool,
}

pub struct Table {
    pub layout: Layout,
    pub header: Option<Header>,
    pub entries: Vec<Entry>,
    pub payloads: Box<dyn Payloads>,
}

pub struct Entry {
    pub info: ImageInfo,
    /// Set if the kind has to be told from the payload: what to call the target if neither a label
    /// nor the payload tells.
    pub architecture: Option<String>,
}

/// An image that is to be read.
#[derive(Clone, Copy)]
pub struct Request {
    pub index: usize,
    /// The payload may be cut to this length, if that saves work.
    pub max_len: u64,
}

pub type Visit<'a> = dyn FnMut(usize, Result<&Bytes, Cause>) + 'a;

/// The images of an open container.
pub trait Payloads: Send + Sync {
    /// One image's bytes.
    fn get(&self, index: usize) -> Result<Bytes, Cause>;

    /// Visits several images, in the order that is cheapest. `requests` are in index order.
    fn read(&self, requests: &[Request], visit: &mut Visit<'_>) -> Result<(), Cause> {
        for request in requests {
            match self.get(request.index) {
                Ok(payload) => visit(request.index, Ok(&payload)),
                Err(cause) => visit(request.index, Err(cause)),
            }
        }
        Ok(())
    }

    /// The front of a cubin, if that is to be had for less than reading it.
    fn skim(&self, _index: usize) -> Option<CubinFront> {
        None
    }

    /// The bytes that all images lie in, if there are such.
    fn in_memory(&self) -> Option<Bytes> {
        None
    }

    /// An image as a file of its own.
    fn as_file(&self, _kind: Kind, payload: &Bytes) -> Result<Rope, Cause> {
        Ok(payload.clone().into())
    }

    /// The container with one of `changes` for each of `images`. `None` if it stays as it is.
    /// It is asked only for what [`Layout::allows`].
    fn rebuild(
        &self,
        _images: &[ImageInfo],
        _changes: &[Change<Bytes>],
        _compression: Option<Compression>,
    ) -> Result<Option<Rope>, Cause> {
        Err(Refusal::Embedded.into())
    }
}
