//! Replaces each `@file` on a command line by the file's words.

use std::ffi::OsString;
use std::path::PathBuf;

use obundle_core::Bytes;
use obundle_core::io::os::path_from_bytes;

use crate::process::message;
use obundle_core::io::response_file::{self, Quoting};

const MAX_RESPONSE_DEPTH: usize = 64;
/// Files that each name another twice would otherwise multiply without bound.
const MAX_RESPONSE_FILES: usize = 10_000;

pub fn expand(raw: &[OsString]) -> Result<Vec<Vec<u8>>, String> {
    let mut expansion = Expansion::default();
    expansion.add(raw.iter().map(|word| word.as_encoded_bytes().to_vec()))?;
    Ok(expansion.words)
}

#[derive(Default)]
struct Expansion {
    words: Vec<Vec<u8>>,
    open_files: Vec<PathBuf>,
    files_read: usize,
}

impl Expansion {
    fn add(&mut self, words: impl IntoIterator<Item = Vec<u8>>) -> Result<(), String> {
        for word in words {
            // A file that does not exist leaves the word as it is.
            match word
                .strip_prefix(b"@")
                .map(path_from_bytes)
                .filter(|path| path.exists())
            {
                Some(path) => self.add_file(path)?,
                None => self.words.push(word),
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: PathBuf) -> Result<(), String> {
        let name = message::quoted(&path);
        self.files_read += 1;
        if self.open_files.contains(&path) {
            return Err(format!("recursive expansion of: {name}"));
        }
        if self.open_files.len() >= MAX_RESPONSE_DEPTH || self.files_read > MAX_RESPONSE_FILES {
            return Err(format!("too many nested response files at {name}"));
        }
        let contents = Bytes::open(&path).map_err(|error| {
            format!(
                "cannot open file {name}: {}",
                message::describe(&error.into())
            )
        })?;
        let quoting = if cfg!(windows) {
            Quoting::Windows
        } else {
            Quoting::Gnu
        };
        self.open_files.push(path);
        self.add(response_file::split(&contents, quoting))?;
        self.open_files.pop();
        Ok(())
    }
}
