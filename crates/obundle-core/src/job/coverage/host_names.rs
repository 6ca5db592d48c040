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
    let mut runs = Vec::new();
    for section in sections.filter(|it| matches!(it.name, b".rodata" | b".rdata")) {
        let strings = bytes.slice(section.range.clone().unwrap_or_default());
        runs.extend(runs_in(&strings, names));
        strings.release();
    }
    runs
}

fn runs_in(strings: &[u8], names: &Names) -> Vec<Vec<Name>> {
    let mut runs: Vec<Vec<Name>> = Vec::new();
    let (mut end, mut run_end) = (0, None);
    for start in memmem::find_iter(strings, b"_Z") {
        if start < end {
            continue;
        }
        end = start + memchr::memchr(0, &strings[start..]).unwrap_or(strings.len() - start);
        let name = str::from_utf8(&strings[start..end]).ok();
        let Some(name) = name.filter(|it| function(it).is_some()) else {
            continue;
        };
        let follows = |last: usize| strings[last..start].iter().all(|byte| *byte == 0);
        match runs.last_mut().filter(|_| run_end.is_some_and(follows)) {
            Some(run) => run.push(names.intern(name)),
            None => runs.push(vec![names.intern(name)]),
        }
        // A name can directly follow a table of numbers. It can also be the end of a longer string,
        // so it vouches for no neighbour.
        run_end = (start == 0 || strings[start - 1] == 0).then_some(end);
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_after_other_data_is_found_and_stands_alone() {
        let strings = b"_Z1av\0\0_Z1bIL_Z1xvEEv\0text\0\x1e\xb0\xfe_Z1cv\0_Z1dv\0_Z1ev\0";
        let runs = runs_in(strings, &Names::default());
        let runs = Vec::from_iter(
            runs.iter()
                .map(|run| Vec::from_iter(run.iter().map(Name::as_str))),
        );
        assert_eq!(
            runs,
            [
                &["_Z1av", "_Z1bIL_Z1xvEEv"][..],
                &["_Z1cv"],
                &["_Z1dv", "_Z1ev"]
            ]
        );
    }
}
