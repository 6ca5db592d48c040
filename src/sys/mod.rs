//! All that differs between operating systems, and all of the program's `unsafe`.

mod allocator;
pub mod file;
pub mod leash;
pub mod mapping;
pub mod signals;

use std::num::NonZeroUsize;
use std::path::PathBuf;

/// A path from bytes in a response file, an archive or an argument that was split.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The cores that this process may use. Asking reads several files, so small jobs do not.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Where the system's own directories are looked for.
pub fn root() -> PathBuf {
    let chosen = std::env::var_os("OBUNDLE_SYSROOT").filter(|root| !root.is_empty());
    chosen.map_or_else(|| "/".into(), PathBuf::from)
}
