//! What users say through variables and in words, for the program and the Python module alike.

mod gpu_lists;
mod native;

use std::ffi::OsString;
use std::path::PathBuf;

use crate::error::Limit;
use crate::format::file::Checks;
use crate::io::limits::Limits;
use crate::options::Options;
pub use crate::wording::parse_size;

/// The caller's way to look up a variable. This crate has none of its own.
#[derive(Clone, Copy)]
pub struct Environment(pub fn(&str) -> Option<OsString>);

fn variable(limit: Limit) -> &'static str {
    match limit {
        Limit::Size => "OBUNDLE_MAX_SIZE",
        Limit::Depth => "OBUNDLE_MAX_DEPTH",
        _ => "OBUNDLE_MAX_ENTRIES",
    }
}

impl Environment {
    /// An empty variable counts as unset.
    fn get(self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }

    fn text(self, name: &str) -> Option<String> {
        Some(self.get(name)?.to_string_lossy().into_owned())
    }

    /// A list of visible devices. An empty one hides them all.
    fn devices(self, name: &str) -> Option<String> {
        Some(self.0(name)?.to_string_lossy().into_owned())
    }

    /// The default options, with the limits and checks that variables set, since a build cannot add
    /// flags. `OBUNDLE_VERIFY=1` asks for the hash of every compressed bundle that is read.
    pub fn options(self) -> Result<Options, String> {
        let read = |limit, default: u64| match self.text(variable(limit)) {
            Some(text) => parse_size(&text).map_err(|why| format!("{}: {why}", variable(limit))),
            None => Ok(default),
        };
        let default = Limits::default();
        Ok(Options {
            limits: Limits {
                max_size: read(Limit::Size, default.max_size)?,
                max_entries: read(Limit::Entries, default.max_entries)?,
                max_depth: read(Limit::Depth, default.max_depth)?,
            },
            checks: match self.text("OBUNDLE_VERIFY").as_deref() {
                Some("1") => Checks::Hashes,
                _ => Checks::Streams,
            },
            ..Options::default()
        })
    }

    /// Where the system's own directories are looked for.
    pub fn system_root(self) -> PathBuf {
        self.get("OBUNDLE_SYSROOT").unwrap_or("/".into()).into()
    }
}

/// Adds to `message` how to get past `limit`, if one was hit.
pub fn with_remedy(message: String, limit: Option<Limit>) -> String {
    match limit {
        Some(limit) => format!("{message}; {} raises it", variable(limit)),
        None => message,
    }
}
