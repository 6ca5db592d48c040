//! Which HIP runtime a file links, and which one a package ships.

use gpu_code_object::RocmVersion;
use memchr::memmem;
use offload_bundle::host::Object;

use crate::error::Location;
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
pub fn shipped_version(library: &Location) -> Option<RocmVersion> {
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
