//! A file as a whole, whatever device code it has.

use offload_bundle::Format;
use offload_bundle::host::{Strip, Strippable};

use crate::error::{Location, Refusal};
use crate::package::licence;
use crate::tree::File;

#[derive(Clone, Debug)]
pub struct Whole {
    pub location: Location,
    /// That of the file itself, or of the static library that it lies in.
    pub library: Location,
    /// Whether it lies right in a directory or a package.
    pub is_packaged: bool,
    pub is_package: bool,
    pub is_static_library: bool,
    /// Whether it is the metadata of a package whose licence forbids changes.
    pub forbids_changes: bool,
    pub len: u64,
    /// See [`File::density`].
    pub density: f64,
    pub host: HostParts,
    pub removal: Result<(), Refusal>,
    pub replacement: Result<(), Refusal>,
    /// Why it stays as it is, although it was to change.
    pub refusal: Option<Refusal>,
}

/// The lengths of some parts of a host file.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostParts {
    pub is_host: bool,
    pub code: u64,
    pub debug: u64,
    pub symbols: u64,
}

impl Whole {
    /// `None` for a directory, an excluded file, and what lies within an image.
    pub fn of(file: &File) -> Option<Whole> {
        if file.is_directory() || file.is_nested() || file.is_excluded() {
            return None;
        }
        let (bytes, library) = (file.load().ok()?, library_of(file));
        let host = Strippable::parse(&bytes).filter(Strippable::is_for_host);
        let host = host.map_or_else(HostParts::default, |host| {
            let len_of = |debug, symbols| host.len_of(Strip { debug, symbols });
            HostParts {
                is_host: true,
                code: host.code_len(),
                debug: len_of(true, false),
                symbols: len_of(false, true),
            }
        });
        let editable = file.editable();
        let whole = Whole {
            location: file.location().clone(),
            library: library.location().clone(),
            is_packaged: library.location() == file.location() && file.parent().is_some(),
            is_package: file.is_package(),
            is_static_library: !file.is_package()
                && Format::detect(&bytes) == Some(Format::Archive),
            len: file.cost_to_list().0.max(bytes.len() as u64),
            forbids_changes: licence::is_named_in(&file.location().joined_path())
                && file.bytes().is_ok_and(|it| licence::forbids_changes(&it)),
            density: file.density(),
            host,
            removal: editable.removal,
            replacement: editable.replacement,
            refusal: None,
        };
        bytes.release();
        Some(whole)
    }

    pub fn is_library(&self) -> bool {
        self.location == self.library
    }
}

/// The file that a program or a linker opens by name: one on disk, or a member of a package.
pub fn library_of(file: &File) -> &File {
    let holds_libraries =
        |file: &&File| file.is_directory() || !file.is_nested() && file.is_package();
    let within = file.ancestry().take_while(|file| !holds_libraries(file));
    within.last().unwrap_or(file)
}
