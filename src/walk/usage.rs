//! How much one file has come to so far, with all that is nested in it.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use crate::limits::Limits;

/// Shared by a file and its members, on all threads.
#[derive(Debug, Default)]
pub(super) struct Usage {
    /// Members, containers and images.
    entries: AtomicU64,
    /// What its images have beyond the bytes that they are stored in.
    expansion: AtomicU64,
    inflated: AtomicU64,
}

impl Usage {
    /// Once this has failed, it always does.
    pub fn add(&self, entries: u64, expansion: u64, limits: &Limits) -> Result<()> {
        let add = |total: &AtomicU64, more: u64| {
            let sum = |total: u64| total.saturating_add(more);
            sum(total.update(Ordering::Relaxed, Ordering::Relaxed, sum))
        };
        limits.check_file(add(&self.entries, entries), add(&self.expansion, expansion))
    }

    /// Zip members go to a temporary file, so together they get only what one stream may have.
    /// One that is refused leaves room for smaller ones.
    pub fn inflate(&self, size: u64, limits: &Limits) -> Result<()> {
        let total = self.inflated.load(Ordering::Relaxed).saturating_add(size);
        limits.container.check_size(total)?;
        self.inflated.fetch_add(size, Ordering::Relaxed);
        Ok(())
    }
}
