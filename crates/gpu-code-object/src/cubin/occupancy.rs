//! Warps per SM, as CUDA's occupancy calculator works them out.
//!
//! The SM is taken to be the one that the cubin names, with as much of its cache
//! as possible given over to shared memory.

use super::WARP_SIZE;
use crate::{CubinDetail, Kernel, Launch, Limiter, Occupancy};

const KIB: u32 = 1024;
const MAX_BLOCK_SIZE: u32 = 1024;
const REGISTER_GRANULE: u32 = 256;
/// What the driver takes from each block's shared memory, from sm_80.
pub(super) const RESERVED_SHARED: u32 = KIB;

/// What one SM holds.
struct Limits {
    warps: u32,
    blocks: u32,
    shared: u32,
    /// `None` where named barriers never run out.
    barriers: Option<u32>,
}

impl Limits {
    fn of(sm: u32) -> Option<Limits> {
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
            warps,
            blocks,
            shared: shared_kib * KIB,
            barriers,
        })
    }

    fn blocks_by_shared(&self, sm: u32, bytes: u32) -> u32 {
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

pub(crate) fn occupancy(
    kernel: &Kernel<'_>,
    detail: &CubinDetail,
    launch: Launch,
) -> Option<Occupancy> {
    let sm = detail.sm;
    let limits = Limits::of(sm)?;
    let max_threads = kernel.max_threads.unwrap_or(u32::MAX).min(MAX_BLOCK_SIZE);
    let required = kernel.required_block_size();

    let (warps_by_registers, warps_per_block) = register_capacity(sm, kernel.registers?);
    let mut shared = kernel.shared?.saturating_add(launch.dynamic_shared);
    if sm >= 80 && !detail.shared_includes_reserve {
        shared = shared.saturating_add(RESERVED_SHARED);
    }
    let by_shared = limits.blocks_by_shared(sm, shared);
    let by_barriers = limits
        .barriers
        .and_then(|all| all.checked_div(detail.barriers));

    let at_size = |size: u32| {
        let is_allowed = (1..=max_threads).contains(&size) && required.is_none_or(|r| r == size);
        let warps = size.div_ceil(WARP_SIZE).max(1);
        let blocks_if = |fits: bool, capacity: u32| if fits { capacity / warps } else { 0 };
        let by_size = blocks_if(is_allowed, limits.warps).min(limits.blocks);
        let by_registers = blocks_if(warps <= warps_per_block, warps_by_registers);
        let by_resource = [
            (by_size, Limiter::BlockSize),
            (by_registers, Limiter::Registers),
            (by_shared, Limiter::SharedMemory),
            (by_barriers.unwrap_or(u32::MAX), Limiter::Barriers),
        ];
        let by_resource = by_resource.map(|(blocks, why)| (blocks.saturating_mul(warps), why));
        Occupancy::lowest(limits.warps, size, &by_resource)
    };

    if let Some(size) = launch.block_size.or(required) {
        return Some(at_size(size));
    }
    // Like CUDA, go down a warp at a time and keep the size with the most threads.
    let threads =
        |it: &Occupancy| it.waves / it.block_size.div_ceil(WARP_SIZE).max(1) * it.block_size;
    let ceiling = limits.warps.min(warps_by_registers) * WARP_SIZE;
    let mut best = at_size(max_threads);
    let mut most_threads = threads(&best);
    for warps in (1..max_threads.div_ceil(WARP_SIZE)).rev() {
        if most_threads == ceiling {
            break;
        }
        let next = at_size(warps * WARP_SIZE);
        if next.waves * WARP_SIZE > most_threads {
            (best, most_threads) = (next, next.waves * WARP_SIZE);
        }
    }
    Some(best)
}
