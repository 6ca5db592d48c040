//! What the jobs share.

use std::path::PathBuf;
use std::str::FromStr;

use gpu_code_object::{DriverVersion, Needs, RocmVersion};

use crate::format::container::Compression;
use crate::options::Options;

/// Where the result goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Destination {
    /// To a file that is not the input or, for a directory, to a new directory.
    Path(PathBuf),
    /// Over the input. In an installed Python package, `RECORD` is kept true.
    InPlace,
    /// Nowhere: only the report is wanted.
    DryRun,
}

/// Something that no GPU and no loader needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extra {
    /// Debug data and line tables, in host files and in images.
    Debug,
    /// The symbol table of a linked host file that no loader reads.
    Symbols,
    /// Pre-link machine code in a file that has its linked form.
    Prelink,
}

impl FromStr for Extra {
    type Err = String;

    fn from_str(name: &str) -> Result<Extra, String> {
        match name.trim().to_ascii_lowercase().as_str() {
            "debug" => Ok(Extra::Debug),
            "symbols" => Ok(Extra::Symbols),
            "prelink" => Ok(Extra::Prelink),
            _ => Err(format!("'{name}' is not debug, symbols or prelink")),
        }
    }
}

/// How a file is rewritten.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How the input is read.
    pub options: Options,
    /// zstd's level.
    pub level: i32,
    /// The oldest ROCm to be served. By default, each that loads the input is.
    pub rocm: Option<RocmVersion>,
    /// The oldest NVIDIA driver to be served. By default, each that loads the input is.
    pub driver: Option<DriverVersion>,
    /// Whether nothing may move, so that freed space becomes a hole.
    pub keep_layout: bool,
    /// What `shrink` and `prune` take out of the files besides.
    pub drop: Vec<Extra>,
    /// Globs, as in [`Options::exclude`], for the files that they leave out.
    pub remove: Vec<String>,
    /// Whether the files of a directory that end up equal become hard links.
    pub link_duplicates: bool,
}

impl Settings {
    /// These settings, with nothing older than `oldest` to be served.
    pub(super) fn serving(&self, oldest: Needs) -> Settings {
        Settings {
            rocm: self.rocm.max(oldest.rocm),
            driver: self.driver.max(oldest.driver),
            ..self.clone()
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            options: Options::default(),
            level: Compression::DEFAULT_LEVEL,
            rocm: None,
            driver: None,
            keep_layout: false,
            drop: Vec::new(),
            remove: Vec::new(),
            link_duplicates: false,
        }
    }
}
