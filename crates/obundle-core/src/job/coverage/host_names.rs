//! The names that a library's host code may register.
//!
//! Registration is code, which is not read. But it passes each kernel's name as a string, and mangled
//! names are rare among a library's other strings.

use memchr::memmem;
use offload_bundle::host::Object;

use super::lacking::function;
use crate::kernel::names::{Name, Names};
use crate::tree::File;

/// The mangled names among the strings of a host file, in runs with no other string between them.
pub(super) fn names_in(file: &File, names: &Names) -> Vec<Vec<Name>> {
    let Ok(bytes) = file.load() else {
        return Vec::new();
    };
    let object = Object::parse(&bytes).ok();
    let sections = object.iter().flat_map(Object::sections);
    let mut runs: Vec<Vec<Name>> = Vec::new();
    for section in sections.filter(|it| matches!(it.name, b".rodata" | b".rdata")) {
        let strings = bytes.slice(section.range.clone().unwrap_or_default());
        let starts = memmem::find_iter(&strings, b"_Z");
        let mut last_end = None;
        for start in starts.filter(|at| *at == 0 || strings[at - 1] == 0) {
            let end = start + memchr::memchr(0, &strings[start..]).unwrap_or(0);
            let name = str::from_utf8(&strings[start..end]).ok();
            let Some(name) = name.filter(|it| function(it).is_some()) else {
                continue;
            };
            let follows = |last: usize| strings[last..start].iter().all(|byte| *byte == 0);
            match runs.last_mut().filter(|_| last_end.is_some_and(follows)) {
                Some(run) => run.push(names.intern(name)),
                None => runs.push(vec![names.intern(name)]),
            }
            last_end = Some(end);
        }
        strings.release();
    }
    runs
}
