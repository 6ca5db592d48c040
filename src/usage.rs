//! How much one file has come to so far, with all that is nested in it.
//!
//! Nesting multiplies: a few kilobytes can hold billions of containers, each within the limits.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use offload_bundle::Limits;

use crate::wording::grouped;

/// Real names and IDs are shorter. A longer one takes the memory of several entries.
const NAME_BYTES_PER_ENTRY: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Resource {
    /// Members, containers and images.
    Entries,
    Kernels,
    /// What images have beyond the bytes that they are stored in.
    Expansion,
    /// What has to be kept in memory or in a temporary file, such as the members of a wheel.
    Spooled,
}

#[derive(Clone, Copy, Debug)]
pub struct Exhausted {
    resource: Resource,
    limit: u64,
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, variable) = match self.resource {
            Resource::Entries => ("members, containers and images", "OBUNDLE_MAX_ENTRIES"),
            Resource::Kernels => ("kernels", "OBUNDLE_MAX_ENTRIES"),
            Resource::Expansion | Resource::Spooled => ("decompressed bytes", "OBUNDLE_MAX_SIZE"),
        };
        let limit = grouped(self.limit);
        write!(
            f,
            "the file as a whole is over the limit of {limit} {unit}; {variable} raises it"
        )
    }
}

impl std::error::Error for Exhausted {}

/// Shared by a file and its members, on all threads.
#[derive(Debug)]
pub struct Usage {
    limits: Limits,
    totals: [AtomicU64; 4],
    exhausted: OnceLock<Exhausted>,
}

impl Usage {
    pub fn new(limits: Limits) -> Usage {
        Usage {
            limits,
            totals: Default::default(),
            exhausted: OnceLock::new(),
        }
    }

    /// Fails once any resource has run out.
    pub fn check(&self) -> Result<(), Exhausted> {
        self.exhausted.get().copied().map_or(Ok(()), Err)
    }

    fn limit(&self, resource: Resource) -> u64 {
        match resource {
            Resource::Entries => self.limits.max_entries.saturating_mul(10),
            Resource::Kernels => self.limits.max_entries.saturating_mul(100),
            Resource::Expansion => self.limits.max_size.saturating_mul(10),
            Resource::Spooled => self.limits.max_size,
        }
    }

    /// Like [`add`](Self::add), but a refusal leaves room for smaller amounts.
    pub fn try_add(&self, resource: Resource, amount: u64) -> Result<(), Exhausted> {
        let limit = self.limit(resource);
        if self.totals[resource as usize]
            .load(Ordering::Relaxed)
            .saturating_add(amount)
            > limit
        {
            return Err(Exhausted { resource, limit });
        }
        self.add(resource, amount)
    }

    pub fn add(&self, resource: Resource, amount: u64) -> Result<(), Exhausted> {
        let limit = self.limit(resource);
        let sum = |total: u64| total.saturating_add(amount);
        let before =
            self.totals[resource as usize].update(Ordering::Relaxed, Ordering::Relaxed, sum);
        if sum(before) > limit {
            self.exhausted.get_or_init(|| Exhausted { resource, limit });
        }
        self.check()
    }

    /// Holds a container's payloads to the limits, since any number of its entries can share one.
    /// It takes `stored` bytes, and its first `counted` bytes of contents have been added already.
    pub fn add_payloads(
        &self,
        sizes: impl Iterator<Item = u64>,
        stored: u64,
        counted: u64,
    ) -> anyhow::Result<()> {
        let total = sizes.fold(0, u64::saturating_add);
        self.limits.check_size(total.saturating_sub(stored))?;
        Ok(self.add(Resource::Expansion, total.saturating_sub(counted))?)
    }

    /// Adds an entry for each name, given by its length.
    pub fn add_entries(&self, names: impl IntoIterator<Item = usize>) -> Result<(), Exhausted> {
        let weights = names
            .into_iter()
            .map(|len| 1 + (len / NAME_BYTES_PER_ENTRY) as u64);
        self.add(Resource::Entries, weights.sum())
    }
}
