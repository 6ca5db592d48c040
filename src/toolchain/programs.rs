//! Every copy of one of a vendor's programs, for a caller that tries them in turn.

use std::path::PathBuf;

use super::install::Vendor;
use super::machine::Machine;
use super::{layouts, search};

/// The copies on `PATH`. Within a directory those with a version in their name come first, newest
/// first, since the plain name often stands for a distribution's oldest.
pub fn on_path(machine: &Machine, name: &str) -> Vec<PathBuf> {
    let copies = machine.search_path().into_iter().flat_map(|dir| {
        let mut copies = search::glob(&dir, &format!("{name}-*"));
        copies.retain(|path| {
            let suffix = path
                .file_stem()
                .and_then(|stem| stem.to_str()?.rsplit('-').next());
            suffix.is_some_and(|suffix| suffix.parse::<u32>().is_ok())
        });
        copies.into_iter().chain(search::program(&dir, name))
    });
    search::distinct(copies.collect())
}

/// The copies in the vendor's installs that are not on `PATH`. This asks Python for its packages.
pub fn in_installs(machine: &Machine, vendor: Vendor, name: &str) -> Vec<PathBuf> {
    let layouts = vendor.layouts();
    let roots = layouts.roots(machine, &layouts::site_packages(machine));
    let mut copies = on_path(machine, name);
    let known = copies.len();
    copies.extend(roots.iter().filter_map(|root| layouts.program(root, name)));
    search::distinct(copies).into_iter().skip(known).collect()
}
