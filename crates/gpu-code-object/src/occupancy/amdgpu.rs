//! Waves per SIMD, as LLVM's AMDGPU back end works them out.

use super::outcome::{Limiter, Occupancy, Usage};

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

    /// How many VGPRs one unit of a kernel descriptor's count stands for.
    pub fn vgpr_encoding_granule(self, wave_size: u32) -> u32 {
        match (self, wave_size) {
            (Gfx125, 32) => 16,
            (Cdna2 | Cdna4 | Gfx125, _) | (_, 32) => 8,
            _ => 4,
        }
    }

    /// From gfx10 every wave has all SGPRs, and descriptors do not count them.
    pub fn allocates_sgprs(self) -> bool {
        matches!(self, Gfx6 | Gfx7 | Gcn | Cdna2 | Cdna4)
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

    /// LDS is handed out in blocks of this size. From gfx1030 that is twice the descriptor's unit.
    fn lds_block(self) -> u32 {
        match self {
            Gfx6 => 256,
            Gfx7 | Gcn | Cdna2 | Rdna1 => 512,
            Rdna | RdnaLarge => 1024,
            Cdna4 => 1280,
            Gfx125 => 2048,
        }
    }

    fn pool(self, wgp_mode: bool) -> Pool {
        let (simds, compute_units) = match (self.has_wgp_mode(), wgp_mode) {
            (false, _) => (4, 1),
            (true, false) => (2, 1),
            (true, true) => (4, 2),
        };
        Pool {
            simds,
            lds: self.max_lds_per_workgroup() * compute_units,
            barriers: 16 * compute_units,
        }
    }
}

/// What one workgroup must fit into: a compute unit, or in WGP mode two.
struct Pool {
    simds: u32,
    lds: u32,
    barriers: u32,
}

/// The occupancy with workgroups of `size` threads, which the kernel may forbid.
pub(super) fn occupancy(
    hardware: Hardware,
    wgp_mode: bool,
    wave_size: u32,
    usage: Usage,
    (size, is_allowed): (u32, bool),
) -> Occupancy {
    let (max_waves, pool) = (hardware.max_waves(), hardware.pool(wgp_mode));
    let groups_by_lds = match usage.shared {
        0 => u32::MAX,
        lds if lds > hardware.max_lds_per_workgroup() => 0,
        lds => pool.lds / lds.next_multiple_of(hardware.lds_block()),
    };
    let waves = size.div_ceil(wave_size);
    let groups_by_size = match waves {
        _ if !is_allowed => 0,
        // A workgroup of one wave needs no barrier.
        1 => max_waves * pool.simds,
        _ => (max_waves * pool.simds / waves).min(pool.barriers),
    };
    let per_simd = |groups: u32| groups.saturating_mul(waves).div_ceil(pool.simds);
    let limits = [
        (per_simd(groups_by_size), Limiter::BlockSize),
        (
            hardware.waves_by_vgprs(usage.registers, wave_size),
            Limiter::Registers,
        ),
        (
            hardware.waves_by_sgprs(usage.sgprs),
            Limiter::ScalarRegisters,
        ),
        (per_simd(groups_by_lds), Limiter::SharedMemory),
    ];
    Occupancy::lowest(max_waves, size, &limits)
}
