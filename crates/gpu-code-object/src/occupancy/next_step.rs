//! What would raise a kernel's occupancy.

use std::fmt;

use super::outcome::Limiter;

/// Changes that together give a higher occupancy.
///
/// Prints as a sentence without its full stop: `8 fewer registers give 5 waves`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NextStep {
    /// The occupancy after the changes.
    pub waves: u32,
    /// What the kernel must use less of. There are several where limits coincide.
    pub savings: Vec<Saving>,
    /// The block size to use, if it must change. The launch bounds may have to change with it.
    pub block_size: Option<u32>,
    /// Whether registers must be saved and the kernel allocates more of them than it
    /// uses, as with `amdgpu_waves_per_eu`. The saving then counts from the allocation.
    pub has_unused_registers: bool,
    pub(super) are_warps: bool,
}

/// How much less of a resource a kernel must use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saving {
    /// The resource: never [`Limiter::BlockSize`].
    pub resource: Limiter,
    /// Registers per thread, SGPRs per wave, or bytes or barriers per block.
    pub amount: u32,
}

fn plural(count: u32) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// Prints `8 fewer registers` or `512 fewer bytes of shared memory`.
impl fmt::Display for Saving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, s) = (self.amount, plural(self.amount));
        match self.resource {
            Limiter::Registers => write!(f, "{amount} fewer register{s}"),
            Limiter::ScalarRegisters => write!(f, "{amount} fewer scalar register{s}"),
            Limiter::SharedMemory => write!(f, "{amount} fewer byte{s} of shared memory"),
            Limiter::Barriers => write!(f, "{amount} fewer barrier{s}"),
            Limiter::BlockSize => write!(f, "{amount} fewer thread{s}"),
        }
    }
}

impl fmt::Display for NextStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self
            .block_size
            .map(|size| format!("blocks of {size} threads"));
        let changes: Vec<_> = self
            .savings
            .iter()
            .map(Saving::to_string)
            .chain(size)
            .collect();
        let is_one = changes.len() == 1 && self.savings.first().is_some_and(|it| it.amount == 1);
        let verb = if is_one { "gives" } else { "give" };
        let noun = if self.are_warps { "warp" } else { "wave" };
        let (changes, waves) = (changes.join(" and "), self.waves);
        write!(f, "{changes} {verb} {waves} {noun}{}", plural(waves))?;
        if self.has_unused_registers {
            f.write_str(
                " (it allocates more registers than it uses, as with amdgpu_waves_per_eu)",
            )?;
        }
        Ok(())
    }
}
