//! Divides a number of bytes into whole shares that add up to it exactly.

/// Hands out the shares one by one.
pub struct Shares {
    total: u128,
    weights: u128,
    weight_so_far: u128,
}

impl Shares {
    /// Divides `total` in proportion to `weights`.
    pub fn new(total: u64, weights: impl IntoIterator<Item = u64>) -> Shares {
        let weights = weights.into_iter().map(u128::from).sum::<u128>();
        Shares {
            total: total.into(),
            weights: weights.max(1),
            weight_so_far: 0,
        }
    }

    /// The share for the next of the weights.
    pub fn take(&mut self, weight: u64) -> u64 {
        let given =
            |shares: &Shares| shares.total.saturating_mul(shares.weight_so_far) / shares.weights;
        let before = given(self);
        self.weight_so_far += u128::from(weight);
        (given(self) - before) as u64
    }
}
