//! A file described as its original with some ranges replaced.

use std::ops::Range;

use crate::{Error, Plan, Result};

pub(crate) struct Splices<'data> {
    data: &'data [u8],
    replaced: Vec<(Range<usize>, Plan<'data>)>,
    /// The old and the new place of each range that [`resize`](Self::resize) was given.
    resized: Vec<(Range<u64>, Range<u64>)>,
}

impl<'data> Splices<'data> {
    pub fn new(data: &'data [u8]) -> Self {
        Splices {
            data,
            replaced: Vec::new(),
            resized: Vec::new(),
        }
    }

    /// Replaces as many bytes as `plan` has.
    pub fn overwrite(&mut self, at: u64, plan: Plan<'data>) {
        if !plan.is_empty() {
            let range = at as usize..(at + plan.len()) as usize;
            self.replaced.push((range, plan));
        }
    }

    pub fn put(&mut self, at: u64, bytes: impl Into<Vec<u8>>) {
        self.overwrite(at, Plan::of(bytes.into()));
    }

    /// Replaces a range by something of any length. Calls must come in file order.
    pub fn resize(&mut self, range: Range<u64>, plan: Plan<'data>) {
        let start = self.offset(range.start);
        self.resized
            .push((range.clone(), start..start + plan.len()));
        self.replaced
            .push((range.start as usize..range.end as usize, plan));
    }

    /// Where the byte at `old` is in the new file.
    pub fn offset(&self, old: u64) -> u64 {
        let after = self.resized.partition_point(|(from, _)| from.start <= old);
        match self.resized[..after].last() {
            None => old,
            Some((from, to)) if old >= from.end => to.end.saturating_add(old - from.end),
            Some((from, to)) => to.end.min(to.start + (old - from.start)),
        }
    }

    pub fn finish(mut self) -> Result<Plan<'data>> {
        self.replaced
            .sort_by_key(|(range, _)| (range.start, range.end));
        let (mut plan, mut done) = (Plan::new(), 0);
        for (range, contents) in self.replaced {
            if range.start < done || range.end > self.data.len() {
                let problem = "two parts of the file that must change overlap";
                return Err(Error::malformed(range.start as u64, problem));
            }
            plan.push(&self.data[done..range.start]);
            plan.append(contents);
            done = range.end;
        }
        plan.push(&self.data[done..]);
        Ok(plan)
    }
}
