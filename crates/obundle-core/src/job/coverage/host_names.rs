//! The names that a library's host code may register.
//!
//! Registration is code, which is not read. But it passes each kernel's name as a string, and mangled
//! names are rare among a library's other strings.

use memchr::memmem;
use offload_bundle::host::Object;

use super::lacking::function;
use crate::kernel::names::{Name, Names};
use crate::tree::File;

/// The mangled names among the strings of a host file.
pub(super) fn names_in(file: &File, names: &Names) -> Vec<Name> {
    let Ok(bytes) = file.load() else {
        return Vec::new();
    };
    let object = Object::parse(&bytes).ok();
    let sections = object.iter().flat_map(Object::sections);
    let mut found = Vec::new();
    for section in sections.filter(|it| matches!(it.name, b".rodata" | b".rdata")) {
        let strings = bytes.slice(section.range.clone().unwrap_or_default());
        let starts = memmem::find_iter(&strings, b"_Z");
        for start in starts.filter(|at| *at == 0 || strings[at - 1] == 0) {
            let rest = &strings[start..];
            let name = str::from_utf8(&rest[..memchr::memchr(0, rest).unwrap_or(0)]);
            found.extend(
                name.ok()
                    .filter(|it| function(it).is_some())
                    .map(|it| names.intern(it)),
            );
        }
        strings.release();
    }
    found
}
