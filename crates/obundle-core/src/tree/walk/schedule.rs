//! Joins steps into jobs for the workers, and puts their results back in order.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use super::descent::Step;
use super::event::Event;
use super::pool::{Pool, Stopped};
use super::worker::{Deliver, Inspect, perform};
use crate::error::Location;

/// Small containers are joined into jobs of this size. A walk that has less starts no thread.
const JOB_SIZE: u64 = 2 << 20;
const JOB_STEPS: usize = 128;
/// The input behind results that wait for their turn, which are a fraction of it.
const MAX_PENDING_SIZE: u64 = 400 << 20;
const PENDING_PER_WORKER: usize = 8;

#[derive(Default)]
struct Job {
    steps: Vec<Step>,
    /// The bytes that it has to read or that it keeps alive.
    size: u64,
    memory: u64,
    /// The stored bytes that it covers, and its first file.
    progress: Option<(u64, Location)>,
}

struct Pending<T> {
    results: Receiver<Event<T>>,
    size: u64,
}

pub struct Schedule<'a, 'scope, 'env, T, I> {
    pool: &'a Pool<'scope, 'env>,
    inspect: &'env I,
    reads_payloads: bool,
    deliver: &'a mut Deliver<'a, T>,
    job: Job,
    pending: VecDeque<Pending<T>>,
}

impl Job {
    fn run<T>(
        self,
        inspect: &impl Inspect<T>,
        deliver: &mut Deliver<'_, T>,
    ) -> Result<(), Stopped> {
        self.steps
            .into_iter()
            .try_for_each(|step| perform(step, inspect, deliver))?;
        self.progress.map_or(Ok(()), |(bytes, file)| {
            deliver(Event::Progress(bytes, file))
        })
    }
}

impl<'a, 'scope, 'env, T: Send + 'env, I: Inspect<T>> Schedule<'a, 'scope, 'env, T, I> {
    pub fn new(
        pool: &'a Pool<'scope, 'env>,
        inspect: &'env I,
        reads_payloads: bool,
        deliver: &'a mut Deliver<'a, T>,
    ) -> Self {
        Schedule {
            pool,
            inspect,
            reads_payloads,
            deliver,
            job: Job::default(),
            pending: VecDeque::new(),
        }
    }

    pub fn add(&mut self, step: Step) -> Result<(), Stopped> {
        let job = &mut self.job;
        match &step {
            Step::Container(container) => {
                let size = container.extent.size;
                if self.reads_payloads || size.is_stream {
                    job.size = job.size.saturating_add(size.plain);
                    job.memory = job.memory.max(size.memory);
                }
                job.progress
                    .get_or_insert_with(|| (0, container.location.file()))
                    .0 += size.stored;
            }
            // An inflated member stays in memory for as long as its containers do.
            Step::FileEnd(end) if end.findings > 0 => {
                job.size = job.size.saturating_add(end.expansion)
            }
            Step::FileEnd(_) | Step::Error(_) => {}
        }
        job.steps.push(step);
        if job.size >= JOB_SIZE || job.steps.len() >= JOB_STEPS {
            if self.reads_payloads || job.memory > 0 {
                self.pool.grow();
            }
            self.dispatch()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Stopped> {
        self.dispatch()?;
        self.collect_while(|_| true)
    }

    fn dispatch(&mut self) -> Result<(), Stopped> {
        let (job, inspect) = (std::mem::take(&mut self.job), self.inspect);
        // Headers take less time to read than to hand over, unless that would mean waiting.
        let is_cheap = !self.reads_payloads && job.memory == 0 && self.pending.is_empty();
        if is_cheap || !self.pool.has_workers() {
            return job.run(inspect, self.deliver);
        }
        let size = job.size;
        let results = self.pool.spawn(job.memory, move |results| {
            _ = job.run(inspect, &mut |event| {
                results.send(event).map_err(|_| Stopped)
            });
        });
        self.pending.push_back(Pending { results, size });

        let max_pending = self.pool.max_workers().saturating_mul(PENDING_PER_WORKER);
        self.collect_while(|pending| {
            let size = pending
                .iter()
                .map(|job| job.size)
                .fold(0, u64::saturating_add);
            pending.len() > max_pending || pending.len() > 1 && size > MAX_PENDING_SIZE
        })
    }

    fn collect_while(
        &mut self,
        condition: impl Fn(&VecDeque<Pending<T>>) -> bool,
    ) -> Result<(), Stopped> {
        while condition(&self.pending)
            && let Some(oldest) = self.pending.pop_front()
        {
            oldest
                .results
                .into_iter()
                .try_for_each(&mut *self.deliver)?;
            self.pool.check()?;
        }
        Ok(())
    }
}
