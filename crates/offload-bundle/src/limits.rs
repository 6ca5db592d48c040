use crate::{Error, Result};

/// Bounds on what a file may declare, so that a small file cannot demand unlimited work.
///
/// They are absolute and not ratios, because real bundles compress 80 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most entries in one container. The default is 100,000.
    pub max_entries: u64,
    /// The most bytes that one compressed stream may expand to. The default is 16 GiB.
    pub max_size: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            max_entries: 100_000,
            max_size: 16 << 30,
        }
    }
}

impl Limits {
    /// Fails with [`Error::TooLarge`] if `size` is over [`max_size`](Self::max_size).
    pub fn check_size(&self, size: u64) -> Result<()> {
        let limit = self.max_size;
        if size > limit {
            return Err(Error::TooLarge { size, limit });
        }
        Ok(())
    }

    /// Fails with [`Error::TooManyEntries`] if `count` is over [`max_entries`](Self::max_entries).
    pub fn check_entries(&self, count: u64) -> Result<()> {
        let limit = self.max_entries;
        if count > limit {
            return Err(Error::TooManyEntries { count, limit });
        }
        Ok(())
    }
}
