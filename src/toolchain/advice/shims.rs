//! Shims that are out of date.

use std::env;
use std::path::PathBuf;

use super::Advice;
use crate::toolchain::shim::BUNDLER;
use crate::toolchain::{Compiler, search, shim};

impl Advice<'_> {
    /// Checks the shims in `named`, and those that a compiler would find without `-B`.
    pub(super) fn shims(&mut self, named: &[PathBuf], compilers: &[Compiler]) {
        let mut dirs = named.to_vec();
        let bundlers = compilers.iter().flat_map(|compiler| &compiler.bundler);
        dirs.extend(bundlers.filter_map(|bundler| bundler.path.parent().map(PathBuf::from)));
        if let Some(list) = self.machine.variable("COMPILER_PATH") {
            dirs.extend(env::split_paths(&list));
        }
        dirs.extend(self.machine.search_path());
        for dir in search::distinct(dirs) {
            let is_shim = shim::is_obundle(&shim::path_of(&dir, BUNDLER));
            if let Some(reason) = is_shim.then(|| shim::staleness(&dir)).flatten() {
                self.report(
                    "stale-shim",
                    format!("the shim in {} is out of date: {reason}", dir.display()),
                    "run `obundle shim` on that directory again",
                );
            }
        }
    }
}
