//! Warps per SM, as CUDA's occupancy calculator works them out.
//!
//! The SM is taken to be the one that the cubin names, with as much of its cache
//! as possible given over to shared memory.

use super::outcome::{Limiter, Occupancy, Usage};

const KIB: u32 = 1024;
pub(crate) const WARP_SIZE: u32 = 32;
const REGISTER_GRANULE: u32 = 256;
/// What the driver takes from each block's shared memory, from sm_80.
pub(crate) const RESERVED_SHARED: u32 = KIB;

/// What one SM holds.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    sm: u32,
    warps: u32,
    blocks: u32,
    shared: u32,
    /// `None` where named barriers never run out.
    barriers: Option<u32>,
}

impl Limits {
    pub(super) fn of(sm: u32) -> Option<Limits> {
        let (warps, blocks, shared_kib, barriers) = match sm {
            30 | 32 | 35 => (64, 16, 48, None),
            37 => (64, 16, 112, None),
            50 | 53 | 60 | 62 => (64, 32, 64, None),
            52 | 61 | 70 | 72 => (64, 32, 96, None),
            75 => (32, 16, 64, None),
            80 => (64, 32, 164, None),
            86 | 88 => (48, 16, 100, None),
            87 => (48, 16, 164, None),
            89 => (48, 24, 100, None),
            90 | 100 => (64, 32, 228, Some(64)),
            101 | 110 => (48, 24, 228, Some(24)),
            103 => (64, 32, 228, Some(32)),
            107 => (32, 16, 228, Some(16)),
            120 | 121 => (48, 24, 100, Some(24)),
            _ => return None,
        };
        Some(Limits {
            sm,
            warps,
            blocks,
            shared: shared_kib * KIB,
            barriers,
        })
    }

    fn blocks_by_shared(&self, bytes: u32) -> u32 {
        let sm = self.sm;
        let bytes = bytes.saturating_add(if sm < 80 { 0 } else { RESERVED_SHARED });
        let granule = if sm < 80 { 256 } else { 128 };
        match bytes.div_ceil(granule) {
            0 => u32::MAX,
            // Before Volta no block can opt in to more.
            _ if sm < 70 && bytes > 48 * KIB => 0,
            granules => self.shared / granule / granules,
        }
    }
}

/// The warps that the register file holds, in all and for one block.
fn register_capacity(sm: u32, registers: u32) -> (u32, u32) {
    let file = if sm == 37 { 128 * KIB } else { 64 * KIB };
    let per_block = if matches!(sm, 32 | 53 | 62) {
        32 * KIB
    } else {
        64 * KIB
    };
    let partitions = if sm == 60 { 2 } else { 4 };
    if registers > 256 {
        return (0, 0);
    }
    let per_warp = (registers.max(1) * WARP_SIZE).next_multiple_of(REGISTER_GRANULE);
    // A launch is checked as if its warps filled four partitions evenly.
    (
        file / partitions / per_warp * partitions,
        per_block / 4 / per_warp * 4,
    )
}

/// The occupancy with blocks of `size` threads, which the kernel may forbid.
pub(super) fn occupancy(
    limits: &Limits,
    usage: Usage,
    (size, is_allowed): (u32, bool),
) -> Occupancy {
    let (warps_by_registers, warps_per_block) = register_capacity(limits.sm, usage.registers);
    let by_barriers = limits
        .barriers
        .and_then(|all| all.checked_div(usage.barriers));
    let warps = size.div_ceil(WARP_SIZE).max(1);
    let blocks_if = |fits: bool, capacity: u32| if fits { capacity / warps } else { 0 };
    let by_resource = [
        (
            blocks_if(is_allowed, limits.warps).min(limits.blocks),
            Limiter::BlockSize,
        ),
        (
            blocks_if(warps <= warps_per_block, warps_by_registers),
            Limiter::Registers,
        ),
        (limits.blocks_by_shared(usage.shared), Limiter::SharedMemory),
        (by_barriers.unwrap_or(u32::MAX), Limiter::Barriers),
    ];
    let by_resource = by_resource.map(|(blocks, why)| (blocks.saturating_mul(warps), why));
    Occupancy::lowest(limits.warps, size, &by_resource)
}

/// Like CUDA, goes down a warp at a time and keeps the size with the most threads.
pub(super) fn at_best_size(limits: &Limits, usage: Usage, max_threads: u32) -> Occupancy {
    let threads =
        |it: &Occupancy| it.waves / it.block_size.div_ceil(WARP_SIZE).max(1) * it.block_size;
    let (warps_by_registers, _) = register_capacity(limits.sm, usage.registers);
    let ceiling = limits.warps.min(warps_by_registers) * WARP_SIZE;
    let mut best = occupancy(limits, usage, (max_threads, max_threads > 0));
    let mut most_threads = threads(&best);
    for warps in (1..max_threads.div_ceil(WARP_SIZE)).rev() {
        if most_threads == ceiling {
            break;
        }
        let next = occupancy(limits, usage, (warps * WARP_SIZE, true));
        if next.waves * WARP_SIZE > most_threads {
            best = next;
            most_threads = next.waves * WARP_SIZE;
        }
    }
    best
}
