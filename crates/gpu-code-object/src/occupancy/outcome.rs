//! What both vendors' occupancy models take and give.

use std::fmt;

/// What is decided at launch and so is not in the file.
///
/// The default launch has no dynamic shared memory and the block size that suits
/// the kernel best, as clang's resource remarks and
/// `cudaOccupancyMaxPotentialBlockSize` assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Threads per block (workgroup).
    pub block_size: Option<u32>,
    /// Bytes of dynamic shared memory (LDS) per block.
    pub dynamic_shared: u32,
}

impl Launch {
    /// A launch with this block size, or the best one, and this much dynamic
    /// shared memory.
    pub fn new(block_size: Option<u32>, dynamic_shared: u32) -> Self {
        Launch {
            block_size,
            dynamic_shared,
        }
    }
}

/// The resources that decide occupancy.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub registers: u32,
    pub sgprs: u32,
    /// Static and dynamic, without what NVIDIA's driver reserves.
    pub shared: u32,
    pub barriers: u32,
}

/// How full a kernel can keep the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// Waves per SIMD (AMD) or warps per SM (NVIDIA); 0 if the launch would fail.
    pub waves: u32,
    /// The most that the hardware holds.
    pub max_waves: u32,
    /// The block size that was given or assumed.
    pub block_size: u32,
    /// What keeps `waves` below `max_waves`.
    pub limiter: Option<Limiter>,
}

impl Occupancy {
    /// The lowest of several limits on the number of waves; the first on a tie.
    pub(crate) fn lowest(max_waves: u32, block_size: u32, limits: &[(u32, Limiter)]) -> Self {
        let mut occupancy = Occupancy {
            waves: max_waves,
            max_waves,
            block_size,
            limiter: None,
        };
        for &(waves, limiter) in limits {
            if waves < occupancy.waves {
                occupancy.waves = waves;
                occupancy.limiter = Some(limiter);
            }
        }
        occupancy
    }
}

/// The resource that runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Limiter {
    /// Vector registers.
    Registers,
    /// Scalar registers.
    ScalarRegisters,
    /// Shared memory (LDS).
    SharedMemory,
    /// Named barriers.
    Barriers,
    /// Blocks of this size do not fill the hardware, or the kernel forbids them.
    BlockSize,
}

impl Limiter {
    /// The limiter that has this [key](Self::key).
    pub fn from_key(key: &str) -> Option<Limiter> {
        use Limiter::*;
        let all = [
            Registers,
            ScalarRegisters,
            SharedMemory,
            Barriers,
            BlockSize,
        ];
        all.into_iter().find(|limiter| limiter.key() == key)
    }

    /// A name for machines to read: `registers`, `sgprs`, `shared`, `barriers` or `block_size`.
    pub fn key(self) -> &'static str {
        match self {
            Limiter::Registers => "registers",
            Limiter::ScalarRegisters => "sgprs",
            Limiter::SharedMemory => "shared",
            Limiter::Barriers => "barriers",
            Limiter::BlockSize => "block_size",
        }
    }
}

/// Prints the variant's name as lower-case words.
impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Limiter::Registers => "registers",
            Limiter::ScalarRegisters => "scalar registers",
            Limiter::SharedMemory => "shared memory",
            Limiter::Barriers => "barriers",
            Limiter::BlockSize => "block size",
        })
    }
}
