//! Leaves no temporary file behind when a signal ends the program, and turns the signals that stand
//! for a cut input and a lack of memory into messages.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, Write};
use std::{mem, ptr, thread};

use obundle_core::io::output::{before_first_temporary, remove_temporaries};
use obundle_core::io::source::with_suspect_file;
use signal_hook::consts::{SIGABRT, SIGBUS, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use super::allocator::has_failed;
use crate::process::printable::Printable;

/// If any of this fails, signals keep their default action, which leaves every output intact too.
pub fn install(failure_status: u8) {
    // SAFETY: neither call installs a handler.
    unsafe {
        // Going over the file size limit then fails the write, like a full disk.
        libc::signal(SIGXFSZ, libc::SIG_IGN);
        // The standard library's handler would be called first, and would end the process.
        libc::signal(SIGBUS, libc::SIG_DFL);
    }
    for signal in [SIGBUS, SIGABRT] {
        // SAFETY: the thread raises these itself, and the handler never returns to it.
        let _ = unsafe { low_level::register(signal, move || fail(signal, failure_status)) };
    }
    // Most jobs have no named temporary, and a thread is a tenth of the time of a small one.
    before_first_temporary(watch_for_interruption);
}

/// These signals can arrive at any point, so their handlers only wake a thread.
fn watch_for_interruption() {
    let Ok(mut signals) = Signals::new::<_, c_int>([]) else {
        return;
    };
    let handle = signals.handle();
    let wait = move || {
        for signal in signals.forever() {
            remove_temporaries();
            let _ = low_level::emulate_default_handler(signal);
        }
    };
    if (thread::Builder::new().stack_size(64 << 10).spawn(wait)).is_err() {
        return;
    }
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        if !is_ignored(signal) {
            let _ = handle.add_signal(signal);
        }
    }
}

/// `nohup` and background jobs ask for a signal to be ignored.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: the action is plain data that the call fills in, and nothing is changed.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// It allocates nothing, since memory may have run out.
fn fail(signal: c_int, failure_status: u8) {
    // The failed thread may hold a lock that is needed here. SIGALRM then ends the program.
    // SAFETY: the call takes no pointer.
    unsafe { libc::alarm(10) };
    remove_temporaries();
    if signal == SIGABRT && !has_failed() {
        let _ = low_level::emulate_default_handler(signal);
    }
    with_suspect_file(|path| {
        let path = path.map(|path| Printable(path.display()));
        let mut out = io::stderr();
        let _ = match (signal, path) {
            (SIGBUS, Some(path)) => writeln!(
                out,
                "obundle: error: '{path}': the file shrank while it was being read"
            ),
            (SIGBUS, None) => writeln!(out, "obundle: error: a temporary file could not be read"),
            (_, Some(path)) => {
                writeln!(out, "obundle: error: out of memory while reading '{path}'")
            }
            (_, None) => writeln!(out, "obundle: error: out of memory"),
        };
    });
    low_level::exit(failure_status.into());
}
