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

/// Runs `work` with the stack of a Unix main thread. The 1 MB of Windows is too little to demangle.
pub fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if !cfg!(windows) {
        return work();
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(8 << 20);
        let thread = builder.spawn_scoped(scope, work);
        let result = thread.expect("cannot start a thread").join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
