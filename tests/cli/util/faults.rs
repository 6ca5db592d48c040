//! Holds the program at a point of interest with a FIFO, so that nothing depends on timing.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use super::{Dir, PATIENCE, Run};

pub fn make_fifo(dir: &Dir, name: &str) -> PathBuf {
    dir.command_of("mkfifo", name).run().succeeds_quietly();
    dir.path(name)
}

/// Opening a FIFO waits for ever if the program fails before it opens the other end.
pub fn unless_stuck<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).ok());
    receiver
        .recv_timeout(PATIENCE)
        .expect("the program did not open the FIFO")
}

/// The state that a failed run must leave: `out` is old, and no name has come or gone.
pub struct Before(pub Vec<String>);

impl Before {
    pub fn of(dir: &Dir) -> Before {
        Before(dir.write("out", "old").names("."))
    }

    #[track_caller]
    pub fn assert_unchanged(&self, dir: &Dir) {
        assert_eq!(dir.names("."), self.0);
        assert!(dir.read("out") == b"old", "the output has changed");
    }
}

impl Run {
    /// A test run in the background inherits ignored signals.
    #[allow(unsafe_code)]
    pub fn heeding_signals(mut self) -> Run {
        // SAFETY: `signal` is async-signal-safe.
        unsafe {
            self.command.pre_exec(|| {
                for signal in [libc::SIGINT, libc::SIGHUP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(())
            });
        }
        self
    }
}
