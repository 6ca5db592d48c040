//! Opening files, pipes and devices.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::bytes::Bytes;
use super::spool::Spool;
use crate::io::os;

/// Reading a file this small costs less than mapping it.
const MAX_READ: u64 = 4 << 10;

impl Bytes {
    /// Maps or reads a file. `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Bytes> {
        if path == Path::new("-") {
            return Spool::drain(io::stdin().lock());
        }
        // Command lines written for Unix name their empty host input this way.
        if cfg!(windows) && path == Path::new("/dev/null") {
            return Ok(Bytes::default());
        }
        let file = File::open(path)?;
        // A Windows device has no metadata to ask for.
        if cfg!(windows) && os::is_special_name(path) {
            return Spool::drain(file);
        }
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > MAX_READ {
            match Bytes::map(&file, Some((path, &metadata))) {
                // Some network and virtual file systems cannot map, but can be read.
                Err(error) if error.kind() != io::ErrorKind::OutOfMemory => {}
                mapped => return mapped,
            }
        }
        Spool::drain(file)
    }
}

/// Opens the file that the thin archive at `archive` calls `name`.
pub fn open_member(archive: &Path, name: &[u8]) -> io::Result<Bytes> {
    let path = archive.with_file_name(".").join(os::path_from_bytes(name));
    // The name comes from the archive, and reading a pipe or a device might never end.
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other(
            "a thin archive's member must be a regular file",
        ));
    }
    Bytes::open(&path)
}
