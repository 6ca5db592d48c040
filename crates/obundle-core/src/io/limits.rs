//! The limits on what an input may declare, and the one budget that enforces them.
//!
//! Nesting multiplies: a few kilobytes can hold billions of containers, each within the limits. So
//! a file and all that is nested in it share one [`Budget`].

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{OverLimit, Resource};

/// Real names and IDs are shorter. A longer one takes the memory of several entries.
const NAME_BYTES_PER_ENTRY: usize = 256;
/// It keeps the recursion within a thread's stack.
const HIGHEST_DEPTH: u64 = 100;

/// Bounds on what a file may declare, so that a small one cannot demand unlimited work. Those on a
/// whole file hold for each GiB of its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes that one container may expand to, and so may the members of a package together.
    /// A whole file may expand to ten times as much. The default is 16 GiB.
    pub max_size: u64,
    /// The most images in one container. A whole file may have ten times as many members,
    /// containers and images, and a hundred times as many kernels. The default is 100,000.
    pub max_entries: u64,
    /// How deep archives and containers may nest, up to 100. The default is 8.
    pub max_depth: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let container = offload_bundle::Limits::default();
        Limits {
            max_size: container.max_size,
            max_entries: container.max_entries,
            max_depth: 8,
        }
    }
}

impl Limits {
    /// The part that holds for one container.
    pub fn container(&self) -> offload_bundle::Limits {
        let mut limits = offload_bundle::Limits::default();
        limits.max_size = self.max_size;
        limits.max_entries = self.max_entries;
        limits
    }
}

/// How much one file has come to so far. It is shared by the file's members, on all threads.
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    totals: [AtomicU64; 4],
    overrun: OnceLock<OverLimit>,
    /// The file's own length in GiB, and at least 1.
    scale: AtomicU64,
}

impl Budget {
    /// A budget of which nothing is used.
    pub fn new(limits: Limits) -> Budget {
        Budget {
            limits,
            totals: Default::default(),
            overrun: OnceLock::new(),
            scale: AtomicU64::new(1),
        }
    }

    /// Gives a file of `len` bytes the limits once for each GiB. A bomb is small, and an image is not.
    pub(crate) fn scale_to(&self, len: u64) {
        self.scale
            .fetch_max(len.div_ceil(1 << 30), Ordering::Relaxed);
    }

    /// The limits for one container.
    pub fn container_limits(&self) -> offload_bundle::Limits {
        self.limits.container()
    }

    /// Fails once any resource has run out.
    pub fn check(&self) -> Result<(), OverLimit> {
        self.overrun.get().copied().map_or(Ok(()), Err)
    }

    /// Fails if a member that has `depth` ancestors is nested too deep.
    pub fn check_depth(&self, depth: usize) -> Result<(), OverLimit> {
        let value = self.limits.max_depth.min(HIGHEST_DEPTH);
        let over = OverLimit {
            resource: None,
            value,
            is_final: false,
        };
        if depth as u64 > value {
            Err(over)
        } else {
            Ok(())
        }
    }

    pub(crate) fn limit(&self, resource: Resource) -> u64 {
        let limit = match resource {
            Resource::Entries => self.limits.max_entries.saturating_mul(10),
            Resource::Kernels => self.limits.max_entries.saturating_mul(100),
            Resource::Expansion => self.limits.max_size.saturating_mul(10),
            Resource::Spooled => self.limits.max_size,
        };
        limit.saturating_mul(self.scale.load(Ordering::Relaxed))
    }

    pub(crate) fn used(&self, resource: Resource) -> u64 {
        self.totals[resource as usize].load(Ordering::Relaxed)
    }

    /// Fails if `amount` more would be too much, but uses nothing up.
    pub(crate) fn check_room(&self, resource: Resource, amount: u64) -> Result<(), OverLimit> {
        let over = OverLimit {
            resource: Some(resource),
            value: self.limit(resource),
            is_final: false,
        };
        if self.used(resource).saturating_add(amount) > over.value {
            Err(over)
        } else {
            Ok(())
        }
    }

    /// Uses up `amount`. After one failure every call fails.
    pub fn add(&self, resource: Resource, amount: u64) -> Result<(), OverLimit> {
        let value = self.limit(resource);
        let sum = |total: u64| total.saturating_add(amount);
        let total = &self.totals[resource as usize];
        if sum(total.update(Ordering::Relaxed, Ordering::Relaxed, sum)) > value {
            self.overrun.get_or_init(|| OverLimit {
                resource: Some(resource),
                value,
                is_final: true,
            });
        }
        self.check()
    }

    /// Adds an entry for each name, given by its length.
    pub fn add_entries(&self, names: impl IntoIterator<Item = usize>) -> Result<(), OverLimit> {
        let weight = |len| 1 + (len / NAME_BYTES_PER_ENTRY) as u64;
        self.add(Resource::Entries, names.into_iter().map(weight).sum())
    }

    /// Adds a container's payloads, since any number of its entries can share one. The container
    /// takes `stored` bytes, and its first `counted` bytes of contents have been added already.
    pub fn add_payloads<E: From<OverLimit> + From<offload_bundle::Error>>(
        &self,
        sizes: impl Iterator<Item = u64>,
        stored: u64,
        counted: u64,
    ) -> Result<(), E> {
        let total = sizes.fold(0, u64::saturating_add);
        (self.container_limits()).check_size(total.saturating_sub(stored))?;
        Ok(self.add(Resource::Expansion, total.saturating_sub(counted))?)
    }
}
