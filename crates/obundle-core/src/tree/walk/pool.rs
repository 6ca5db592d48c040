//! Threads that run tasks in order, within a memory budget.
//!
//! A task never waits once it has started, so the oldest one always runs and nothing can deadlock.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Scope};

use crate::options::Options;

/// What running tasks may take together. One that needs more runs alone.
const MEMORY_BUDGET: u64 = 280 << 20;

/// The walk has been ended, by its caller or by a panic.
pub struct Stopped;

struct Task<'env> {
    memory: u64,
    work: Box<dyn FnOnce() + Send + 'env>,
}

struct Queue<'env> {
    tasks: Mutex<Receiver<Task<'env>>>,
    memory_in_use: Mutex<u64>,
    memory_freed: Condvar,
    is_stopped: &'env AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

pub struct Pool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    options: &'env Options,
    queue: Arc<Queue<'env>>,
    submit: Sender<Task<'env>>,
    /// Not set until there is enough work to ask how many cores there are.
    max_workers: OnceCell<usize>,
    workers: Cell<usize>,
}

/// Runs `work` with a pool, and then waits for its threads. Tasks are skipped once `is_stopped`.
pub fn with_pool<'env>(
    options: &'env Options,
    is_stopped: &'env AtomicBool,
    work: impl for<'scope> FnOnce(&Pool<'scope, 'env>) -> Result<(), Stopped>,
) {
    let (submit, tasks) = channel();
    let queue = Arc::new(Queue {
        tasks: Mutex::new(tasks),
        memory_in_use: Mutex::new(0),
        memory_freed: Condvar::new(),
        is_stopped,
        panic: Mutex::new(None),
    });
    // Whoever stopped the work has recorded why.
    let _ = thread::scope(|scope| {
        work(&Pool {
            scope,
            options,
            queue: queue.clone(),
            submit,
            max_workers: OnceCell::new(),
            workers: Cell::new(0),
        })
    });
    let panicked = queue
        .panic
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take();
    if let Some(payload) = panicked {
        panic::resume_unwind(payload);
    }
}

impl<'env> Pool<'_, 'env> {
    pub fn max_workers(&self) -> usize {
        *self
            .max_workers
            .get_or_init(|| match self.options.threads() {
                1 => 0,
                threads => threads,
            })
    }

    pub fn has_workers(&self) -> bool {
        self.workers.get() > 0
    }

    /// Starts one more worker, if allowed. One that cannot be started only makes the walk slower.
    pub fn grow(&self) {
        if self.workers.get() < self.max_workers() {
            let queue = self.queue.clone();
            let started = thread::Builder::new().spawn_scoped(self.scope, move || queue.serve());
            self.workers
                .set(self.workers.get() + usize::from(started.is_ok()));
        }
    }

    /// Queues `work`, which takes about `memory` bytes and sends its results as they arise.
    pub fn spawn<T: Send + 'env>(
        &self,
        memory: u64,
        work: impl FnOnce(&Sender<T>) + Send + 'env,
    ) -> Receiver<T> {
        let (sender, results) = channel();
        let task = Task {
            memory: memory.min(MEMORY_BUDGET),
            work: Box::new(move || work(&sender)),
        };
        // The queue outlives the pool, so this cannot fail.
        let _ = self.submit.send(task);
        results
    }

    /// Fails if results may be missing.
    pub fn check(&self) -> Result<(), Stopped> {
        if self.queue.is_stopped.load(Ordering::Relaxed) {
            Err(Stopped)
        } else {
            Ok(())
        }
    }
}

impl<'env> Queue<'env> {
    fn serve(&self) {
        while let Some(Task { memory, work }) = self.next_task() {
            if !self.is_stopped.load(Ordering::Relaxed)
                && let Err(payload) = panic::catch_unwind(AssertUnwindSafe(work))
            {
                self.is_stopped.store(true, Ordering::Relaxed);
                *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
            }
            *self
                .memory_in_use
                .lock()
                .unwrap_or_else(PoisonError::into_inner) -= memory;
            self.memory_freed.notify_all();
        }
    }

    fn next_task(&self) -> Option<Task<'env>> {
        // This lock is held while waiting for memory, so that no later task can overtake.
        let tasks = self.tasks.lock().ok()?;
        let task = tasks.recv().ok()?;
        let is_short = |in_use: &mut u64| *in_use + task.memory > MEMORY_BUDGET;
        *self
            .memory_freed
            .wait_while(self.memory_in_use.lock().ok()?, is_short)
            .ok()? += task.memory;
        Some(task)
    }
}
