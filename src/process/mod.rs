//! What belongs to the process: its variables, stderr, allocator and signals. All `unsafe` is here.

mod allocator;
pub mod environment;
pub mod message;
pub mod progress;
#[cfg(unix)]
mod signals;

pub use obundle_core::wording::printable;

/// `failure_status` is the exit status for an input that goes away, and for a lack of memory.
#[cfg(unix)]
pub fn set_up(failure_status: u8) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::configure_glibc();
    signals::install(failure_status);
}

/// Windows keeps a mapped file from shrinking, so only Ctrl-C and its kin are left to handle.
#[cfg(windows)]
pub fn set_up(_failure_status: u8) {
    const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32 as i32;
    // Without a handler, a temporary file may be left behind, and nothing worse.
    let _ = ctrlc::set_handler(|| {
        obundle_core::io::output::remove_temporaries();
        std::process::exit(STATUS_CONTROL_C_EXIT);
    });
}
