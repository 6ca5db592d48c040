//! Runs the core on a thread of its own, so that the caller's can release the GIL and still see
//! Ctrl-C, which Python delivers to its main thread only.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use obundle_core::{Location, Monitor};
use pyo3::panic::PanicException;
use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How many results may wait for the caller.
const BACKLOG: usize = 16;

/// The caller wants no more.
pub struct Stopped;

/// The thread's end of a [`Worker`].
pub struct Outlet<T> {
    sender: SyncSender<T>,
    is_stopped: Arc<AtomicBool>,
}

impl<T> Outlet<T> {
    pub fn send(&self, result: T) -> Result<(), Stopped> {
        self.sender.send(result).map_err(|_| Stopped)
    }

    pub fn go_on(&self) -> Result<(), Stopped> {
        if self.is_stopped.load(Ordering::Relaxed) {
            return Err(Stopped);
        }
        Ok(())
    }
}

impl<T: Send> Monitor for Outlet<T> {
    fn advance(&self, _: u64, _: &Location) -> bool {
        self.go_on().is_ok()
    }
}

/// Dropping it stops the work.
pub struct Worker<T> {
    results: Mutex<Receiver<T>>,
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    pub fn start(
        work: impl FnOnce(&Outlet<T>) -> Result<(), Stopped> + Send + 'static,
    ) -> PyResult<Worker<T>> {
        let (sender, results) = sync_channel(BACKLOG);
        let is_stopped = Arc::new(AtomicBool::new(false));
        let outlet = Outlet {
            sender,
            is_stopped: is_stopped.clone(),
        };
        Ok(Worker {
            results: results.into(),
            is_stopped,
            thread: Some(thread::Builder::new().spawn(move || _ = work(&outlet))?),
        })
    }

    /// `None` once the work has ended.
    pub fn next(&mut self, py: Python<'_>) -> PyResult<Option<T>> {
        let results = self.results.get_mut();
        let results = results.unwrap_or_else(PoisonError::into_inner);
        loop {
            py.check_signals()?;
            let results = &mut *results;
            match py.detach(move || results.recv_timeout(SIGNAL_INTERVAL)) {
                Ok(result) => return Ok(Some(result)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.join(py).map(|()| None),
            }
        }
    }

    /// The result of work that has just one.
    pub fn result(&mut self, py: Python<'_>) -> PyResult<T> {
        self.next(py)?.ok_or_else(bug)
    }

    /// Stops such work, and waits until it has removed what it has begun, or for another Ctrl-C.
    pub fn abandon(mut self, py: Python<'_>) {
        self.is_stopped.store(true, Ordering::Relaxed);
        _ = self.next(py);
    }

    fn join(&mut self, py: Python<'_>) -> PyResult<()> {
        let thread = self.thread.take();
        py.detach(|| thread.map_or(Ok(()), JoinHandle::join))
            .map_err(|_| bug())
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

fn bug() -> PyErr {
    PanicException::new_err("obundle has a bug")
}
