//! Waves per SIMD, as LLVM's AMDGPU back end works them out.

use crate::{AmdgpuDetail, Kernel, Launch, Limiter, Occupancy};

/// Processors that have the same limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hardware {
    Gfx6,
    Gfx7,
    /// gfx8, and gfx9 up to gfx908.
    Gcn,
    /// gfx90a and gfx94x.
    Cdna2,
    Cdna4,
    Rdna1,
    Rdna,
    /// RDNA 3 and 4 parts with half as many registers again.
    RdnaLarge,
    Gfx125,
}

use Hardware::*;

const KIB: u32 = 1024;

impl Hardware {
    pub fn has_wgp_mode(self) -> bool {
        matches!(self, Rdna1 | Rdna | RdnaLarge)
    }

    fn max_waves(self) -> u32 {
        match self {
            Gfx6 | Gfx7 | Gcn => 10,
            Cdna2 | Cdna4 => 8,
            Rdna1 => 20,
            Rdna | RdnaLarge | Gfx125 => 16,
        }
    }

    fn waves_by_vgprs(self, vgprs: u32, wave_size: u32) -> u32 {
        let halves = if wave_size == 64 { 2 } else { 1 };
        let (file, granule) = match self {
            Gfx6 | Gfx7 | Gcn => (256, 4),
            Cdna2 | Cdna4 => (512, 8),
            Rdna1 => (1024 / halves, 8 / halves),
            Rdna | Gfx125 => (1024 / halves, 16 / halves),
            RdnaLarge => (1536 / halves, 24 / halves),
        };
        (file / granule / vgprs.max(1).div_ceil(granule)).max(1)
    }

    fn waves_by_sgprs(self, sgprs: u32) -> u32 {
        // Each threshold passed costs one of ten waves.
        let thresholds: &[u32] = match self {
            Gfx6 | Gfx7 => &[48, 56, 64, 72, 80],
            Gcn | Cdna2 | Cdna4 => &[80, 88, 100],
            Rdna1 | Rdna | RdnaLarge | Gfx125 => return u32::MAX,
        };
        10 - thresholds.partition_point(|&most| most < sgprs) as u32
    }

    fn max_lds_per_workgroup(self) -> u32 {
        match self {
            Gfx6 => 32 * KIB,
            Cdna4 => 160 * KIB,
            Gfx125 => 320 * KIB,
            _ => 64 * KIB,
        }
    }

    fn unit(self, wgp_mode: bool) -> Unit {
        let (simds, compute_units) = match (self.has_wgp_mode(), wgp_mode) {
            (false, _) => (4, 1),
            (true, false) => (2, 1),
            (true, true) => (4, 2),
        };
        Unit {
            simds,
            lds: self.max_lds_per_workgroup() * compute_units,
            barriers: 16 * compute_units,
        }
    }
}

/// What one workgroup must fit into: a compute unit, or in WGP mode two.
struct Unit {
    simds: u32,
    lds: u32,
    barriers: u32,
}

pub(crate) fn occupancy(
    kernel: &Kernel<'_>,
    detail: &AmdgpuDetail,
    launch: Launch,
) -> Option<Occupancy> {
    let hardware = detail.hardware?;
    let max_waves = hardware.max_waves();
    let unit = hardware.unit(detail.wgp_mode.unwrap_or(true));
    let wave_size = kernel.wave_size.filter(|&size| size > 0)?;
    let max_threads = kernel.max_threads.unwrap_or(1024);
    let required = kernel.required_block_size();

    let by_vgprs = hardware.waves_by_vgprs(kernel.registers?, wave_size);
    let by_sgprs = hardware.waves_by_sgprs(kernel.sgprs?);
    let lds = kernel.shared?.saturating_add(launch.dynamic_shared);
    let groups_by_lds = match lds {
        0 => u32::MAX,
        _ if lds > hardware.max_lds_per_workgroup() => 0,
        _ => unit.lds / lds,
    };

    let at_size = |size: u32| {
        let is_allowed = (1..=max_threads).contains(&size) && required.is_none_or(|r| r == size);
        let waves = size.div_ceil(wave_size);
        let groups_by_size = match waves {
            _ if !is_allowed => 0,
            // A workgroup of one wave needs no barrier.
            1 => max_waves * unit.simds,
            _ => (max_waves * unit.simds / waves).min(unit.barriers),
        };
        let per_simd = |groups: u32| groups.saturating_mul(waves).div_ceil(unit.simds);
        let limits = [
            (per_simd(groups_by_size), Limiter::BlockSize),
            (by_vgprs, Limiter::Registers),
            (by_sgprs, Limiter::ScalarRegisters),
            (per_simd(groups_by_lds), Limiter::SharedMemory),
        ];
        Occupancy::lowest(max_waves, size, &limits)
    };

    Some(match launch.block_size.or(required) {
        Some(size) => at_size(size),
        // Like clang, try only the two ends of the range.
        None => {
            let (smallest, largest) = (at_size(wave_size.min(max_threads)), at_size(max_threads));
            std::cmp::max_by_key(smallest, largest, |occupancy| occupancy.waves)
        }
    })
}
