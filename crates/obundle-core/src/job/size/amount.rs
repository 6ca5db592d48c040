//! A number of bytes, both as stored and decompressed.

use std::iter::Sum;
use std::ops::AddAssign;

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Amount {
    /// On disk. Within a compressed stream, a share in proportion to `size`.
    #[serde(rename = "stored_size")]
    pub stored: u64,
    /// Decompressed.
    pub size: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        self.stored = self.stored.saturating_add(other.stored);
        self.size = self.size.saturating_add(other.size);
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Amount {
        let mut sum = Amount::default();
        amounts.for_each(|amount| sum += amount);
        sum
    }
}
