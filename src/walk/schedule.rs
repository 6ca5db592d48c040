//! Spreads containers over threads within a memory budget, and puts the results back in order.
//!
//! Jobs start in the order in which they were found, and a worker never waits once it has started
//! one. So the oldest job always runs, and nothing can deadlock.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, Scope};

use anyhow::{Result, anyhow};

use super::discover::{Discovery, Step};
use super::worker::{Deliver, Worker};
use super::{Depth, Event, Inspect, Walk};
use crate::progress::Progress;
use crate::sys;

/// Small containers are joined into jobs of this size. A walk that has less starts no thread.
const JOB_SIZE: u64 = 2 << 20;
const JOB_STEPS: usize = 128;
/// What running jobs may take together. One that needs more runs alone.
const MEMORY_BUDGET: u64 = 280 << 20;
/// The input behind results that wait for their turn, which are a fraction of it.
const MAX_PENDING_SIZE: u64 = 400 << 20;
const PENDING_PER_WORKER: usize = 8;

#[derive(Default)]
struct Job {
    steps: Vec<Step>,
    size: u64,
    memory: u64,
    /// The stored bytes that it covers, and the name of the last file, for the progress line.
    stored: u64,
    name: String,
}

struct Queue<T> {
    jobs: Mutex<Receiver<(Job, Sender<Event<T>>)>>,
    memory_in_use: Mutex<u64>,
    memory_freed: Condvar,
}

struct Pending<T> {
    results: Receiver<Event<T>>,
    size: u64,
    stored: u64,
    name: String,
}

struct Scheduler<'scope, 'env, T, I> {
    scope: &'scope Scope<'scope, 'env>,
    walk: &'env Walk<'env>,
    inspect: &'env I,
    queue: &'env Queue<T>,
    submit: Sender<(Job, Sender<Event<T>>)>,
    /// `None` until there is enough work to ask how many cores there are.
    max_workers: Option<usize>,
    workers: usize,
    job: Job,
    pending: VecDeque<Pending<T>>,
    /// Does the work while there are no others.
    own: Worker<'env, I>,
    progress: Progress,
}

pub(super) fn run<T: Send>(
    walk: &Walk<'_>,
    inspect: &impl Inspect<T>,
    deliver: &mut Deliver<'_, T>,
) -> Result<()> {
    let (submit, jobs) = channel();
    let queue = Queue {
        jobs: Mutex::new(jobs),
        memory_in_use: Mutex::new(0),
        memory_freed: Condvar::new(),
    };
    thread::scope(|scope| {
        let mut scheduler = Scheduler {
            scope,
            walk,
            inspect,
            queue: &queue,
            submit,
            max_workers: (walk.depth == Depth::Headers).then_some(0),
            workers: 0,
            job: Job::default(),
            pending: VecDeque::new(),
            own: Worker::new(walk, inspect),
            progress: Progress::start(),
        };
        Discovery::new(walk, &mut |step| scheduler.add(step, deliver)).roots()?;
        scheduler.max_workers = Some(scheduler.workers);
        scheduler.dispatch(deliver)?;
        scheduler.collect_while(|_| true, deliver)
    })
}

impl<T: Send, I: Inspect<T>> Scheduler<'_, '_, T, I> {
    fn add(&mut self, step: Step, deliver: &mut Deliver<'_, T>) -> Result<()> {
        let job = &mut self.job;
        match &step {
            Step::Container(site, unit) => {
                job.size = job.size.saturating_add(unit.plain_size);
                job.stored += unit.bytes.len() as u64;
                job.memory = job.memory.max(unit.memory);
                if job.name.is_empty() {
                    job.name = site.place.to_string();
                }
            }
            // An inflated member stays in memory for as long as its containers do.
            Step::FileEnd(end) if end.findings > 0 => {
                job.size = job.size.saturating_add(end.expansion)
            }
            Step::FileEnd(_) | Step::Problem(_) => {}
        }
        job.steps.push(step);
        if job.size >= JOB_SIZE || job.steps.len() >= JOB_STEPS {
            self.dispatch(deliver)?;
        }
        Ok(())
    }

    fn dispatch(&mut self, deliver: &mut Deliver<'_, T>) -> Result<()> {
        let mut job = std::mem::take(&mut self.job);
        let max_workers = *self.max_workers.get_or_insert_with(|| {
            match self.walk.jobs.unwrap_or_else(sys::cores) {
                1 => 0,
                threads => threads,
            }
        });
        if self.workers < max_workers {
            let (walk, inspect, queue) = (self.walk, self.inspect, self.queue);
            let serve = || queue.serve(Worker::new(walk, inspect));
            // A thread that cannot be started only makes the walk slower.
            let started = thread::Builder::new().spawn_scoped(self.scope, serve);
            self.workers += usize::from(started.is_ok());
        }
        let (size, stored, name) = (job.size, job.stored, std::mem::take(&mut job.name));
        if self.workers == 0 {
            self.progress.advance(stored, &name);
            let run = |step| self.own.perform(step, deliver);
            return job.steps.into_iter().try_for_each(run);
        }
        let (sender, results) = channel();
        // The queue outlives the scheduler, so this cannot fail.
        let _ = self.submit.send((job, sender));
        self.pending.push_back(Pending {
            results,
            size,
            stored,
            name,
        });

        let is_crowded = |pending: &VecDeque<Pending<T>>| {
            let size = pending
                .iter()
                .map(|job| job.size)
                .fold(0, u64::saturating_add);
            pending.len() > max_workers.saturating_mul(PENDING_PER_WORKER)
                || pending.len() > 1 && size > MAX_PENDING_SIZE
        };
        self.collect_while(is_crowded, deliver)
    }

    fn collect_while(
        &mut self,
        condition: impl Fn(&VecDeque<Pending<T>>) -> bool,
        deliver: &mut Deliver<'_, T>,
    ) -> Result<()> {
        while condition(&self.pending)
            && let Some(oldest) = self.pending.pop_front()
        {
            oldest.results.into_iter().try_for_each(&mut *deliver)?;
            self.progress.advance(oldest.stored, &oldest.name);
        }
        Ok(())
    }
}

impl<T> Queue<T> {
    fn serve(&self, mut worker: Worker<'_, impl Inspect<T>>) {
        while let Some((job, results)) = self.next_job() {
            let mut send = |event| {
                results
                    .send(event)
                    .map_err(|_| anyhow!("the walk has ended"))
            };
            let run = |step| worker.perform(step, &mut send);
            let done = job.steps.into_iter().try_for_each(run);
            *self
                .memory_in_use
                .lock()
                .unwrap_or_else(PoisonError::into_inner) -= job.memory;
            self.memory_freed.notify_all();
            if done.is_err() {
                return;
            }
        }
    }

    fn next_job(&self) -> Option<(Job, Sender<Event<T>>)> {
        // This lock is held while waiting for memory, so that no later job can overtake.
        let jobs = self.jobs.lock().ok()?;
        let (mut job, results) = jobs.recv().ok()?;
        job.memory = job.memory.min(MEMORY_BUDGET);
        let is_short = |in_use: &mut u64| *in_use + job.memory > MEMORY_BUDGET;
        *self
            .memory_freed
            .wait_while(self.memory_in_use.lock().ok()?, is_short)
            .ok()? += job.memory;
        Some((job, results))
    }
}
