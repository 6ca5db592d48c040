//! A program that was started to see whether it works.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::machine::{Failure, Machine};
use super::search;

#[derive(Serialize)]
pub struct Tool {
    /// What it is there to be, whatever its file is called.
    pub name: &'static str,
    #[serde(serialize_with = "super::lossy")]
    pub path: PathBuf,
    pub version: Option<String>,
    /// Whether it is really obundle, as put in place by `obundle shim`.
    pub is_obundle: bool,
    #[serde(rename = "error", serialize_with = "as_text")]
    pub failure: Option<Failure>,
}

impl Tool {
    pub fn probe(machine: &Machine, name: &'static str, path: PathBuf) -> Tool {
        let (banner, failure) = match machine.ask(&path, &["--version"]) {
            Ok(banner) => (banner, None),
            Err(failure) => (String::new(), Some(failure)),
        };
        // LLVM's programs may also print the directory they are in, whatever its name.
        let is_obundle = (banner.lines())
            .any(|line| line.contains("obundle") && !line.starts_with("InstalledDir"));
        Tool {
            name,
            path,
            version: version(name, &banner),
            is_obundle,
            failure,
        }
    }

    pub fn major_version(&self) -> Option<u64> {
        search::numbers(self.version.as_deref()?).first().copied()
    }

    /// Whether both versions are known and differ within their first `parts` numbers.
    pub fn differs_from(&self, other: &Tool, parts: usize) -> bool {
        let release = |version| search::numbers(version).into_iter().take(parts);
        (self.version.as_deref().zip(other.version.as_deref()))
            .is_some_and(|(ours, theirs)| release(ours).ne(release(theirs)))
    }
}

fn version(name: &str, banner: &str) -> Option<String> {
    // hipcc gives HIP's version first, and gcc is no clang.
    if name == "clang" {
        return search::version_in(banner.split_once("clang version ")?.1);
    }
    // NVIDIA's tools say "release 12.9, V12.9.86".
    search::version_in(banner.split_once(", V").map_or(banner, |(_, full)| full))
}

fn as_text<S: Serializer>(failure: &Option<Failure>, to: S) -> Result<S::Ok, S::Error> {
    failure.as_ref().map(Failure::to_string).serialize(to)
}
