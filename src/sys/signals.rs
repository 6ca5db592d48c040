//! Leaves no temporary file behind when a signal ends the program, and turns the signals that
//! stand for I/O errors and a lack of memory into messages.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::printable::Printable;

#[cfg(unix)]
pub use unix::{expect_abort, install, with_temporaries};
#[cfg(not(unix))]
pub use windows::{install, with_temporaries};

static UNREADABLE_STATUS: AtomicI32 = AtomicI32::new(2);

static LAST_INPUT: Mutex<String> = Mutex::new(String::new());

/// Names the file to blame if memory runs out.
pub fn set_last_input(path: &Path) {
    let name = Printable(path.display()).to_string();
    if let Ok(mut last) = LAST_INPUT.lock() {
        *last = name;
    }
}

/// Sets the exit status for a mapped input that goes away, and for a lack of memory.
pub fn set_unreadable_status(status: u8) {
    UNREADABLE_STATUS.store(status.into(), Ordering::Relaxed);
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod unix {
    use std::cell::Cell;
    use std::collections::BTreeSet;
    use std::ffi::{c_int, c_void};
    use std::path::PathBuf;
    use std::sync::atomic::Ordering;
    use std::sync::{Mutex, Once, PoisonError};
    use std::{mem, ptr};

    use crate::sys::mapping;

    const ENDING: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

    static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

    thread_local! {
        /// An abort cannot be blocked, and its handler must not wait for its own thread.
        static HOLDS_TEMPORARIES: Cell<bool> = const { Cell::new(false) };
    }

    /// Runs `work` on the set of files to delete on a signal. Signals wait until it is done.
    pub fn with_temporaries<T>(work: impl FnOnce(&mut BTreeSet<PathBuf>) -> T) -> T {
        // SAFETY: both sets are plain data that the calls initialise.
        let previous = unsafe {
            let mut previous = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, &ending_set(), &mut previous);
            previous
        };
        HOLDS_TEMPORARIES.set(true);
        let result = work(&mut TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner));
        HOLDS_TEMPORARIES.set(false);
        // SAFETY: `previous` was filled in above.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut()) };
        result
    }

    pub fn install() {
        static ONCE: Once = Once::new();
        // SAFETY: the handlers have the signatures that their flags promise.
        ONCE.call_once(|| unsafe {
            // Going over the file size limit then fails the write, like a full disk.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_mask = ending_set();
            action.sa_flags = libc::SA_SIGINFO;
            action.sa_sigaction = on_bus_error as *const () as usize;
            libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
            action.sa_flags = 0;
            action.sa_sigaction = on_ending as *const () as usize;
            for signal in ENDING {
                let mut previous: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, &action, &mut previous);
                if previous.sa_sigaction == libc::SIG_IGN {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        });
    }

    fn ending_set() -> libc::sigset_t {
        // SAFETY: the set is plain data that `sigemptyset` initialises.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in ENDING {
                libc::sigaddset(&mut set, signal);
            }
            set
        }
    }

    /// The thread that holds the lock has signals blocked, so this never waits for itself. The lock
    /// is kept, so that no other thread makes a new file before the process ends.
    fn delete_temporaries() {
        let temporaries = TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner);
        for path in temporaries.iter() {
            // Unlike std, this allocates nothing for a path of ordinary length.
            let _ = rustix::fs::unlink(path);
        }
        mem::forget(temporaries);
    }

    extern "C" fn on_ending(signal: c_int) {
        delete_temporaries();
        // SAFETY: these calls are async-signal-safe. The process ends before `raise` returns.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &ending_set(), ptr::null_mut());
            libc::raise(signal);
        }
    }

    /// A fault outside our mappings is repeated on return, and then gets the default action.
    extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`, with an address for this signal.
        let address = unsafe { (*info).si_addr() }.addr();
        mapping::with_name_at(address, |name| {
            delete_temporaries();
            fail(&["'", name, "': ", mapping::SHRANK]);
        });
        // SAFETY: `signal` is async-signal-safe.
        unsafe { libc::signal(libc::SIGBUS, libc::SIG_DFL) };
    }

    /// Turns the abort that follows a failed allocation into an error.
    pub fn expect_abort() {
        // SAFETY: the handler has the signature that `signal` asks for.
        unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as usize) };
    }

    extern "C" fn on_abort(_: c_int) {
        if !HOLDS_TEMPORARIES.get() {
            delete_temporaries();
        }
        let name = super::LAST_INPUT.try_lock();
        fail(&[
            "out of memory; the last file opened was '",
            name.as_deref().map_or("", String::as_str),
            "'",
        ]);
    }

    fn fail(message: &[&str]) -> ! {
        for part in ["obundle: error: "].iter().chain(message).chain(&["\n"]) {
            // SAFETY: the pointer and the length are those of `part`.
            unsafe { libc::write(2, part.as_ptr().cast(), part.len()) };
        }
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(super::UNREADABLE_STATUS.load(Ordering::Relaxed)) }
    }
}

/// Windows keeps a mapped file from shrinking, so only Ctrl-C and its kin are left to handle.
#[cfg(not(unix))]
#[allow(unsafe_code)]
mod windows {
    use std::collections::BTreeSet;
    use std::path::PathBuf;
    use std::sync::{Mutex, Once, PoisonError};

    static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
    }

    /// Runs `work` on the set of files to delete on Ctrl-C, which waits until it is done.
    pub fn with_temporaries<T>(work: impl FnOnce(&mut BTreeSet<PathBuf>) -> T) -> T {
        work(&mut TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn install() {
        static ONCE: Once = Once::new();
        // SAFETY: the handler has the signature that Windows asks for.
        ONCE.call_once(|| _ = unsafe { SetConsoleCtrlHandler(on_ending, 1) });
    }

    /// Runs on a thread of its own. Returning 0 lets the default handler end the process.
    extern "system" fn on_ending(_event: u32) -> i32 {
        let temporaries = TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner);
        for path in temporaries.iter() {
            let _ = std::fs::remove_file(path);
        }
        std::mem::forget(temporaries);
        0
    }
}
