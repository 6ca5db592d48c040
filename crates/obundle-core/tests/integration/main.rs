//! The crate through its public items, on the workspace's fixtures.

mod edit;
mod tree;

use std::path::{Path, PathBuf};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures")
        .join(name)
}

/// The fixtures that are binaries or PTX.
fn all_fixtures() -> Vec<PathBuf> {
    let directories = ["amd", "nvidia", "linked"].map(|name| fixture(name).read_dir().unwrap());
    let paths = directories
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.is_file()).collect();
    paths.sort();
    paths
}
