//! The oldest runtime that each container is known to need already. A rewrite serves all from there on.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_code_object::runtime::Form;
use gpu_code_object::{CudaVersion, Needs, RocmVersion, Target};
use memchr::memmem;
use offload_bundle::host::Object;

use super::survey::Surveyed;
use crate::error::{Key, Location};
use crate::format::container::Layout;
use crate::format::image_info::Kind;
use crate::tree::{Container, Node};

/// The HIP library that a file links.
#[derive(Clone, Copy, Debug, Default)]
pub struct HipLink {
    /// By the library's name and the versions of its symbols.
    pub rocm: Option<RocmVersion>,
    /// Whether Debian's clang built it for ROCm 6. The comgr that Debian ships with that has one
    /// cache key for all compressed bundles, so each gets the code of the first.
    pub is_debian_6: bool,
}

impl HipLink {
    /// `None` if the container's file links no HIP.
    pub fn of(container: &Container) -> Option<HipLink> {
        let bytes = container.file().load().ok()?;
        let object = Object::parse(&bytes).ok()?;
        let names = object.needed_libraries().into_iter();
        let name = (names.map(String::from_utf8_lossy)).find(|name| is_hip_library(name))?;
        let rocm = version_in_name(&name).max(newest_symbol_version(&bytes, &object));
        Some(HipLink {
            rocm,
            is_debian_6: rocm.is_some_and(|it| it.major() == 6) && is_by_debian(container),
        })
    }
}

/// Whether a file of this name is the HIP runtime.
pub fn is_hip_library(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with("libamdhip64") && name.contains(".so")
        || name.starts_with("amdhip64") && name.ends_with(".dll")
}

/// From `libamdhip64.so.6.1.60102` or `amdhip64_6.dll`. auditwheel and delvewheel put a hash before
/// the extension.
fn version_in_name(name: &str) -> Option<RocmVersion> {
    let version = match name.split_once(".so.") {
        Some((_, version)) => version,
        None => name.split(['-', '.']).next()?.split_once('_')?.1,
    };
    version.parse().ok()
}

/// The newest version such as `hip_6.2` that an ELF file needs or defines.
fn newest_symbol_version(file: &[u8], object: &Object<'_>) -> Option<RocmVersion> {
    let section = object.sections().iter().find(|it| it.name == b".dynstr")?;
    let strings = file.get(section.range.clone()?)?;
    let version = |start: usize| {
        let name = strings[start + 5..].split(|byte| *byte == 0).next()?;
        let name = str::from_utf8(name).ok().filter(|it| it.contains('.'))?;
        name.parse().ok()
    };
    memmem::find_iter(strings, b"\0hip_")
        .filter_map(version)
        .max()
}

/// A host file's `.comment` is stripped, but its images keep theirs.
fn is_by_debian(container: &Container) -> bool {
    let code = (container.infos().iter()).filter(|image| image.kind == Kind::Amdgpu);
    let Some(image) = code.min_by_key(|it| it.size).map(|it| container.image(it)) else {
        return false;
    };
    let object = image.code_object().ok().flatten();
    let comment = object.and_then(|it| it.comment()).unwrap_or_default();
    let is_named = |maker: &&str| memmem::find(comment, maker.as_bytes()).is_some();
    ["Debian", "Ubuntu"].iter().any(is_named)
}

/// The release of a HIP runtime that lies in the input, on disk or in a wheel.
fn shipped_version(library: &Location) -> Option<RocmVersion> {
    let by_contents = || {
        let file = crate::open(library.path()).ok()?;
        let is_library = |node: &Node| node.location().members() == library.members();
        let bytes = match library.members() {
            [] => file.bytes(),
            _ => file.children().flatten().find(is_library)?.bytes(),
        };
        let bytes = bytes.ok()?;
        newest_symbol_version(&bytes, &Object::parse(&bytes).ok()?)
    };
    version_in_name(&library.file_name()).max(by_contents())
}

/// What a container's code was built with and for.
#[derive(Clone, Default)]
pub struct BuiltFor {
    /// The oldest runtimes that can have loaded its file.
    pub oldest: Needs,
    /// See [`HipLink::is_debian_6`].
    pub is_debian_6: bool,
    /// The newest CUDA release in its file.
    pub toolkit: Option<CudaVersion>,
    /// The targets for which its file has an entry that is compressed with zstd.
    pub zstd_targets: Arc<HashSet<(Target, Form)>>,
}

impl BuiltFor {
    /// One for each container. `shipped` are the files of the input that are HIP runtimes.
    pub fn of_all(containers: &[Surveyed], shipped: &[Location]) -> Vec<BuiltFor> {
        let shipped: Vec<_> = shipped.iter().map(shipped_version).collect();
        let mut files: HashMap<Key, BuiltFor> = HashMap::new();
        for container in containers {
            let file = files.entry(container.location.file().key()).or_default();
            file.add(container, &shipped);
        }
        let own = |container: &Surveyed| &files[&container.location.file().key()];

        // A library loads the data files in its folder and below, so the oldest there counts for them.
        let mut folders: HashMap<PathBuf, Option<RocmVersion>> = HashMap::new();
        for library in containers.iter().filter(|it| it.hip_link.is_some()) {
            let (mut folder, rocm) = (full_path(&library.location), own(library).oldest.rocm);
            folder.pop();
            let oldest = folders.entry(folder).or_insert(rocm);
            *oldest = rocm.min(*oldest);
        }
        let has_debian_6 = files.values().any(|file| file.is_debian_6);
        let built_for = |container: &Surveyed| {
            let mut built_for = own(container).clone();
            if container.hip_link.is_none() && container.location.section().is_none() {
                let path = full_path(&container.location);
                let around = path.ancestors().filter_map(|it| folders.get(it));
                let rocm = around.min().max(shipped.iter().min()).copied().flatten();
                built_for.oldest.rocm = built_for.oldest.rocm.max(rocm);
                built_for.is_debian_6 = has_debian_6;
            }
            built_for
        };
        containers.iter().map(built_for).collect()
    }

    /// A file is as new as its newest part.
    fn add(&mut self, container: &Surveyed, shipped: &[Option<RocmVersion>]) {
        let table = &container.candidates.table;
        self.toolkit = self.toolkit.max(container.toolkit);
        if let Some(link) = container.hip_link {
            let major = |rocm: &Option<RocmVersion>| rocm.map(RocmVersion::major);
            let is_linked = |rocm: &&_| major(rocm) >= major(&link.rocm) || rocm.is_none();
            let beside = shipped.iter().filter(is_linked).min().copied().flatten();
            self.oldest = self.oldest.max(Needs::new(link.rocm.max(beside), None));
            self.is_debian_6 |= link.is_debian_6;
        }
        if container.candidates.is_prelink || container.is_embedded {
            return;
        }
        if container.header.is_some() && container.layout == Layout::Bundle {
            self.oldest = self.oldest.max(Needs::compressed_bundle());
        }
        for (entry, label) in table.labelled() {
            if let (Form::MachineCode, Some(version)) = (entry.form, entry.version) {
                let driver = Needs::from(version).driver;
                self.oldest = self.oldest.max(Needs::new(None, driver));
            }
            if entry.is_zstd {
                Arc::make_mut(&mut self.zstd_targets).insert((label.clone(), entry.form));
            }
        }
    }
}

fn full_path(location: &Location) -> PathBuf {
    let members = location.members().iter().map(Path::new);
    [location.path()].into_iter().chain(members).collect()
}
