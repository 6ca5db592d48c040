//! Runs the demangler with a limit on its time and memory.
//!
//! It backtracks, so a crafted name of 200 bytes takes exponential time or memory, whatever the
//! limits on input, recursion and output. It cannot be interrupted either. So it runs on another
//! thread, which is abandoned when it is over a limit.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// Real names take under a millisecond and a few hundred kilobytes.
const MAX_BLOCK: usize = 32 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Counted in polls, so that time spent suspended does not count.
const MAX_POLLS: usize = 75;
const STACK_SIZE: usize = 16 << 20;
/// An abandoned thread keeps its memory or its core, so after this many nothing more is run.
const MAX_ABANDONED: usize = 3;

type Work = Box<dyn FnOnce() + Send>;

static ABANDONED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
    static RUNNER: RefCell<Option<Sender<Work>>> = const { RefCell::new(None) };
}

fn start_runner() -> Option<Sender<Work>> {
    let (sender, queue) = mpsc::channel::<Work>();
    let serve = move || {
        IS_GUARDED.set(true);
        for work in queue {
            work();
        }
    };
    let started = thread::Builder::new().stack_size(STACK_SIZE).spawn(serve);
    started.ok().map(|_| sender)
}

/// `None` if the work was over a limit, or was not run.
pub fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    if ABANDONED.load(Ordering::Relaxed) >= MAX_ABANDONED {
        return None;
    }
    let (reply, result) = mpsc::sync_channel(1);
    if let Some(runner) = RUNNER.take().or_else(start_runner) {
        runner.send(Box::new(move || _ = reply.send(work()))).ok()?;
        for _ in 0..MAX_POLLS {
            match result.recv_timeout(POLL_INTERVAL) {
                Ok(value) => {
                    RUNNER.set(Some(runner));
                    return Some(value);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
    }
    ABANDONED.fetch_add(1, Ordering::Relaxed);
    None
}

/// Whether a name was left mangled because it was over a limit.
pub fn has_given_up() -> bool {
    ABANDONED.load(Ordering::Relaxed) > 0
}

/// For a global allocator to call before it takes any lock. If the demangler asks for too large a
/// block, this never returns, so that the thread is abandoned and takes no more memory.
pub fn check_allocation(size: usize) {
    while size > MAX_BLOCK && IS_GUARDED.get() {
        thread::sleep(Duration::from_secs(3600));
    }
}
