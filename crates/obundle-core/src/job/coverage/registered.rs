//! The kernels that a library's host code registers and that none of its images has.

use std::collections::HashSet;

use super::assess::Assessment;
use super::lacking::function;
use crate::kernel::names::Name;

/// What the host registers in vain.
#[derive(Default)]
pub(super) struct Unmatched<'a> {
    /// Those that an image has under another name, which the host does not register. The two passes
    /// of the compiler disagreed, so a launch fails.
    pub misnamed: Vec<&'a Name>,
    /// Those of which no image has any form. Host code may never launch them.
    pub absent: Vec<&'a Name>,
}

/// rocPRIM registers an instance of a template for each target that it knows, and launches only the
/// GPU's own. So an instance is no fault if the images have others, all of which are registered.
pub(super) fn unmatched<'a>(containers: &[&'a Assessment]) -> Unmatched<'a> {
    let mut unmatched = Unmatched::default();
    let runs = || containers.iter().flat_map(|it| &it.host_names);
    let registered: HashSet<&Name> = runs().flatten().collect();
    let is_read = |it: &&Assessment| it.images.iter().any(|image| image.kernels.is_some());
    let mut with_code = containers.iter().filter(|it| !it.images.is_empty());
    if registered.is_empty() || !with_code.all(is_read) {
        return unmatched;
    }
    let kernels: HashSet<&Name> = containers.iter().flat_map(|it| it.kernels()).collect();
    let family = |name: &'a Name| function(name.as_str());
    let families: HashSet<_> = kernels.iter().filter_map(|name| family(name)).collect();
    let of_libraries = containers.iter().filter(|it| it.is_registered);
    let of_libraries: HashSet<&Name> = of_libraries.flat_map(|it| it.kernels()).collect();
    let unregistered = of_libraries.difference(&registered);
    let unregistered = unregistered.filter(|name| !is_for_one_target(name));
    let renamed: HashSet<_> = unregistered.filter_map(|name| family(name)).collect();
    let mut seen = HashSet::new();
    for run in runs() {
        // A unit's names lie together. Other runs are a compiler's built-ins, or the like.
        let has_kernels = run.iter().any(|name| of_libraries.contains(name));
        for name in run
            .iter()
            .filter(|it| !kernels.contains(it) && seen.insert(*it))
        {
            let family = family(name).unwrap_or_default();
            if renamed.contains(family) {
                unmatched.misnamed.push(name);
            } else if has_kernels && !families.contains(family) && is_kernel(name) {
                unmatched.absent.push(name);
            }
        }
    }
    unmatched
}

/// The name of such an instance of rocPRIM's has a wave size in it. The two passes of the compiler
/// agree on that only for the targets that the GPU could pick.
fn is_for_one_target(name: &Name) -> bool {
    name.as_str().contains("11target_arch")
}

/// Device variables are registered by name too, and have no parameters.
fn is_kernel(name: &Name) -> bool {
    name.demangled().ends_with(')')
}
