//! Runs code that may never finish and cannot be interrupted: the demangler backtracks, and takes
//! exponential time and memory on some crafted names.
//!
//! The work goes to another thread, which is abandoned if it takes too long and put to sleep if it
//! asks for too much memory. After that nothing more is run, so a file cannot repeat the trick.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// Real names take under a millisecond and a few hundred kilobytes.
const MAX_BLOCK: usize = 32 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Counted in polls, so that time spent suspended does not count.
const MAX_POLLS: usize = 75;
const STACK_SIZE: usize = 16 << 20;

type Work = Box<dyn FnOnce() + Send>;

static HAS_SNAPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_LEASHED: Cell<bool> = const { Cell::new(false) };
    static RUNNER: Option<Sender<Work>> = start_runner();
}

fn start_runner() -> Option<Sender<Work>> {
    let (sender, queue) = mpsc::channel::<Work>();
    let serve = move || {
        IS_LEASHED.set(true);
        queue.into_iter().for_each(|work| work());
    };
    thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(serve)
        .ok()
        .map(|_| sender)
}

/// `None` if this or any earlier work had to be given up.
pub fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let is_intact = || !HAS_SNAPPED.load(Ordering::Relaxed);
    let (reply, result) = mpsc::sync_channel(1);
    let work: Work = Box::new(move || _ = reply.send(work()));
    RUNNER.with(|runner| runner.as_ref().filter(|_| is_intact())?.send(work).ok())?;
    for _ in (0..MAX_POLLS).take_while(|_| is_intact()) {
        match result.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return received.ok(),
        }
    }
    HAS_SNAPPED.store(true, Ordering::Relaxed);
    None
}

/// Called by the allocator, before it takes any lock. It does not return to a runaway.
pub(super) fn check_allocation(size: usize) {
    if size > MAX_BLOCK && IS_LEASHED.get() {
        HAS_SNAPPED.store(true, Ordering::Relaxed);
        loop {
            thread::sleep(Duration::from_secs(3600));
        }
    }
}
