//! Unpacks and lists the members of a file on the workers, ahead of the thread that needs them.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::vec;

use super::pool::{Pool, Stopped};
use crate::error::Error;
use crate::tree::{Child, File, Listing, Unopened};

/// Small members are joined into batches of this weight. Less than that in all starts no thread.
const BATCH_WEIGHT: u64 = 2 << 20;
/// What listing a member costs, however small it is.
const MIN_WEIGHT: u64 = 32 << 10;
/// A larger member is unpacked to a temporary file, and takes no more memory.
const MAX_PACKED_WEIGHT: u64 = 16 << 20;
/// How far ahead each worker may be.
const WEIGHT_PER_WORKER: u64 = 48 << 20;
const MAX_WEIGHT_AHEAD: u64 = 256 << 20;

pub enum Listed {
    File(File, Listing),
    Container(Unopened),
    Error(Error),
}

enum Batch {
    Ready(Vec<Listed>),
    Queued(Receiver<Vec<Listed>>),
}

pub struct Prefetch<'a, 'scope, 'env> {
    /// `None` if the work is too little for it.
    pool: Option<&'a Pool<'scope, 'env>>,
    waiting: vec::IntoIter<Child>,
    ahead: VecDeque<(Batch, u64)>,
    weight_ahead: u64,
}

fn weight(child: &Child) -> u64 {
    let Child::File(file) = child else {
        return 0;
    };
    match file.cost_to_list() {
        // So that a large member of a stream is alone in its temporary file.
        (size, true) if file.hash_in_stream().is_some() => size.max(MIN_WEIGHT),
        (size, true) => size.clamp(MIN_WEIGHT, MAX_PACKED_WEIGHT),
        (size, false) => size.max(MIN_WEIGHT),
    }
}

fn is_packed(child: &Child) -> bool {
    matches!(child, Child::File(file) if file.cost_to_list().1)
}

fn list(children: Vec<Child>) -> Vec<Listed> {
    let list = |child| match child {
        Child::File(file) => {
            let listing = file.list();
            Listed::File(file, listing)
        }
        Child::Container(container) => Listed::Container(container),
        Child::Error(error) => Listed::Error(error),
    };
    children.into_iter().map(list).collect()
}

impl<'a, 'scope, 'env> Prefetch<'a, 'scope, 'env> {
    pub fn new(pool: Option<&'a Pool<'scope, 'env>>, children: Vec<Child>) -> Self {
        let total = children.iter().map(weight).fold(0, u64::saturating_add);
        Prefetch {
            pool: pool.filter(|_| children.len() > 1 && total >= BATCH_WEIGHT),
            waiting: children.into_iter(),
            ahead: VecDeque::new(),
            weight_ahead: 0,
        }
    }

    /// The next few children, in order.
    pub fn next_batch(&mut self) -> Result<Option<Vec<Listed>>, Stopped> {
        let workers = self.pool.map_or(0, Pool::max_workers) as u64;
        let room = WEIGHT_PER_WORKER
            .saturating_mul(workers)
            .clamp(1, MAX_WEIGHT_AHEAD);
        while self.weight_ahead < room
            && let Some(next) = self.waiting.as_slice().first()
            // What needs no unpacking is listed quickly, and would only wait in memory.
            && (is_packed(next) || self.ahead.len() as u64 <= workers)
        {
            self.start_batch();
        }
        let Some((batch, weight)) = self.ahead.pop_front() else {
            return Ok(None);
        };
        self.weight_ahead -= weight;
        match batch {
            Batch::Ready(listed) => Ok(Some(listed)),
            Batch::Queued(result) => result.recv().map(Some).map_err(|_| Stopped),
        }
    }

    fn start_batch(&mut self) {
        let (mut children, mut total) = (Vec::new(), 0u64);
        while total < BATCH_WEIGHT
            && let Some(child) = self.waiting.next()
        {
            total += weight(&child).min(MAX_WEIGHT_AHEAD);
            // A stream is decoded here, since the workers would not keep to its order.
            if let Child::File(file) = &child
                && file.hash_in_stream().is_some()
                && !file.is_excluded()
            {
                _ = file.load();
            }
            children.push(child);
        }
        let pool = self
            .pool
            .inspect(|pool| pool.grow())
            .filter(|pool| pool.has_workers());
        let batch = match pool {
            Some(pool) => Batch::Queued(pool.spawn(0, |result| _ = result.send(list(children)))),
            None => Batch::Ready(list(children)),
        };
        self.weight_ahead += total;
        self.ahead.push_back((batch, total));
    }
}
