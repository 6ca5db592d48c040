//! Opening files and members.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::{Context, File, FileData, Image, Node, Source, Unpacked};
use crate::error::{Cause, Locate, Location, Refusal, Result};
use crate::format;
use crate::format::file::{Access, Allowed, Checks, Contents, Input};
use crate::io::limits::Budget;
use crate::io::source::{Bytes, open_member};
use crate::options::Options;

impl Options {
    /// Opens a file or a directory. `-` is standard input.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<File> {
        let file = File::named(path.as_ref(), self);
        if file.is_directory() {
            Ok(file)
        } else {
            file.load().map(|_| file)
        }
    }

    /// Opens a file that is in memory. Locations call it `name`.
    pub fn open_bytes(&self, name: impl AsRef<Path>, bytes: impl Into<Bytes>) -> File {
        let bytes = bytes.into();
        let len = bytes.len() as u64;
        let file = File::on_disk(name.as_ref(), Source::Path { len }, None, self);
        file.0.loaded.get_or_init(|| Ok(bytes));
        file
    }
}

impl Context {
    fn new(options: &Options) -> Arc<Context> {
        Arc::new(Context {
            options: options.clone(),
            budget: Budget::new(options.limits),
            counted: OnceLock::new(),
        })
    }
}

impl File {
    /// A path that the caller gave, which is opened when it is first read.
    pub(crate) fn named(path: &Path, options: &Options) -> File {
        let metadata = path.metadata().ok().filter(|_| path != Path::new("-"));
        let source = match metadata {
            Some(metadata) if metadata.is_dir() => Source::Directory,
            _ => Source::Path {
                len: metadata.map_or(0, |metadata| metadata.len()),
            },
        };
        File::on_disk(path, source, None, options)
    }

    pub(super) fn on_disk(
        path: &Path,
        source: Source,
        parent: Option<Node>,
        options: &Options,
    ) -> File {
        let context = Context::new(options);
        if let Source::Path { len } = source {
            context.budget.scale_to(len);
        }
        File(Arc::new(FileData {
            context,
            location: Location::of_path(path),
            parent,
            source,
            loaded: OnceLock::new(),
            first_number: 0,
            density: 1.0,
            members: OnceLock::new(),
            positions: OnceLock::new(),
            claims: OnceLock::new(),
            placed: OnceLock::new(),
            allowed: OnceLock::new(),
            unpacked: OnceLock::new(),
            layout: OnceLock::new(),
        }))
    }

    pub(super) fn inner(&self, location: Location, source: Source, first_number: usize) -> File {
        let (stored, size) = source.sizes().unwrap_or((1, 1));
        let parent = match &source {
            Source::Image(image) => Node::Image(image.clone()),
            _ => Node::File(self.clone()),
        };
        File(Arc::new(FileData {
            context: self.0.context.clone(),
            location,
            parent: Some(parent),
            source,
            loaded: OnceLock::new(),
            first_number,
            density: self.0.density * (stored as f64 / size.max(1) as f64).min(1.0),
            members: OnceLock::new(),
            positions: OnceLock::new(),
            claims: OnceLock::new(),
            placed: OnceLock::new(),
            allowed: OnceLock::new(),
            unpacked: OnceLock::new(),
            layout: OnceLock::new(),
        }))
    }

    /// The same file with a budget of its own, so that reading it twice does not count double.
    /// A member keeps the budget of its file.
    pub(crate) fn restarted(&self, options: &Options) -> File {
        let source = match self.0.source {
            Source::Directory => Source::Directory,
            Source::Path { len } => Source::Path { len },
            Source::Member(_) | Source::Image(_) => return self.clone(),
        };
        let file = File::on_disk(
            self.location().path(),
            source,
            self.0.parent.clone(),
            options,
        );
        if let Some(loaded) = self.0.loaded.get() {
            file.0.loaded.get_or_init(|| loaded.clone());
        }
        file
    }

    /// The same file with other contents.
    pub(crate) fn with_contents(&self, bytes: Bytes) -> File {
        let source = Source::Member(Contents::Stored(bytes));
        self.inner(self.location().clone(), source, self.0.first_number)
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// The directory, archive or image that it lies in. `None` for the file that was opened.
    pub fn parent(&self) -> Option<&Node> {
        self.0.parent.as_ref()
    }

    /// Whether it is a directory, whose children are all the files under it.
    pub fn is_directory(&self) -> bool {
        matches!(self.0.source, Source::Directory)
    }

    /// Whether it lies within an image of some container.
    pub fn is_nested(&self) -> bool {
        self.ancestry()
            .any(|file| matches!(file.0.source, Source::Image(_)))
    }

    /// The bytes on disk that one of its bytes takes: below 1 inside a compressed member.
    pub fn density(&self) -> f64 {
        self.0.density
    }

    /// Its contents, decompressed. A directory has none.
    pub fn bytes(&self) -> Result<Bytes> {
        match (self.load()?, &self.0.source) {
            (start, Source::Member(Contents::Packed { size, unpack, .. }))
                if (start.len() as u64) < *size =>
            {
                let mut access = self.access();
                access.is_wanted = |_| true;
                unpack.unpack(access).at(self.location())
            }
            (bytes, _) => Ok(bytes),
        }
    }

    /// As much of it as has to be read to find its device code.
    pub(crate) fn load(&self) -> Result<Bytes> {
        let location = self.location();
        let load = || match &self.0.source {
            Source::Directory => Err(Cause::unsupported("it is a directory").at(location)),
            Source::Path { .. } => Bytes::open(location.path()).at(location),
            Source::Member(Contents::Stored(bytes)) => Ok(bytes.clone()),
            Source::Member(Contents::Packed { unpack, .. }) => {
                unpack.unpack(self.access()).at(location)
            }
            Source::Member(Contents::Thin { archive, name }) => {
                open_member(archive, name).at(location)
            }
            Source::Image(image) => image.bytes().cloned(),
        };
        self.0.loaded.get_or_init(load).clone()
    }

    /// Takes its contents from a caller that has them at hand.
    pub(crate) fn preload(&self, bytes: Bytes) {
        self.0.loaded.get_or_init(|| Ok(bytes));
    }

    /// Its hash, if it lies in a compressed stream, whose members are best read in order.
    pub(crate) fn hash_in_stream(&self) -> Option<u128> {
        match &self.0.source {
            Source::Member(Contents::Packed { unpack, .. }) => unpack.hash_in_stream(),
            _ => None,
        }
    }

    /// Set once it has been listed, if its members come from tar streams.
    pub(crate) fn unpacked(&self) -> Option<&Arc<Unpacked>> {
        self.0.unpacked.get()
    }

    /// What its format allows to be done to its parts, which have been listed.
    pub(crate) fn allowed(&self) -> Result<&Allowed, Refusal> {
        let ask = || {
            let bytes = self.load().map_err(|it| Refusal::Format(it.message()))?;
            let format = format::recognise(&bytes).ok_or(Refusal::UnknownBytes)?;
            let containers = self.0.placed.get().map_or(&[][..], |ranges| ranges);
            format.allows(&self.input(&bytes), containers)
        };
        let allowed = self.0.allowed.get_or_init(|| Box::new(ask()));
        allowed.as_ref().as_ref().map_err(Refusal::clone)
    }

    /// Whether it is a program or a shared library.
    pub(crate) fn is_linked(&self) -> bool {
        self.load().is_ok_and(|bytes| format::is_linked(&bytes))
    }

    /// Whether one of [`Options::exclude`] matches it.
    pub(crate) fn is_excluded(&self) -> bool {
        let (location, options) = (self.location(), self.options());
        match location.members().last() {
            Some(member) => options.excludes_member(member),
            None => {
                let directory = self.parent().map(|parent| parent.location().path());
                options.excludes_file(location.path(), directory)
            }
        }
    }

    /// This file and those that it lies in, innermost first.
    pub(crate) fn ancestry(&self) -> impl Iterator<Item = &File> {
        std::iter::successors(Some(self), |file| match file.parent()? {
            Node::File(parent) => Some(parent),
            Node::Image(image) => Some(image.container().file()),
            Node::Section(_) | Node::Container(_) => None,
        })
    }

    /// The file on disk that it is, or lies in.
    pub(crate) fn root(&self) -> &File {
        let is_on_disk = |file: &&File| file.location().members().is_empty();
        self.ancestry().find(is_on_disk).unwrap_or(self)
    }

    /// Its bytes, if it was read from a file of its own.
    pub(crate) fn own_bytes(&self) -> Option<&Bytes> {
        let is_own = matches!(
            self.0.source,
            Source::Path { .. } | Source::Member(Contents::Thin { .. })
        );
        self.0.loaded.get().filter(|_| is_own)?.as_ref().ok()
    }

    /// How many more bytes it has than it takes in its archive or container.
    pub(crate) fn expansion(&self) -> u64 {
        self.0
            .source
            .sizes()
            .map_or(0, |(stored, size)| size.saturating_sub(stored))
    }

    /// About how many bytes have to be mapped or unpacked to list it, and whether unpacked.
    pub(crate) fn cost_to_list(&self) -> (u64, bool) {
        match &self.0.source {
            Source::Path { len } => (*len, false),
            Source::Member(Contents::Packed { size, .. }) => (*size, true),
            _ => (0, false),
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.context.options
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.0.context.budget
    }

    pub(crate) fn access(&self) -> Access<'_> {
        let options = self.options();
        Access {
            budget: self.budget(),
            checks: options.checks,
            is_wanted: format::is_wanted,
            checks_digests: options.checks_digests || options.checks >= Checks::Hashes,
            lists_hard_links: options.lists_every_name(),
            indexes: options.indexes.as_deref(),
        }
    }

    pub(crate) fn input<'a>(&'a self, bytes: &'a Bytes) -> Input<'a> {
        let location = self.location();
        Input {
            bytes,
            path: location.members().is_empty().then(|| location.path()),
            access: self.access(),
            place: self,
        }
    }
}

impl Source {
    /// The stored and the expanded size, if they can differ.
    fn sizes(&self) -> Option<(u64, u64)> {
        match self {
            Source::Member(Contents::Packed {
                size, stored_size, ..
            }) => Some((*stored_size, *size)),
            Source::Image(image) => Some((image.stored_size, image.size)),
            _ => None,
        }
    }
}

impl Image {
    /// The contents as a file, if they are a container or an archive.
    pub fn nested(&self) -> Option<File> {
        let file = self.container().file();
        let inner = || file.inner(self.location().nested(), Source::Image(self.clone()), 0);
        (self.kind == crate::format::image_info::Kind::Nested).then(inner)
    }
}
