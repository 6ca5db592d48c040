//! The kernel descriptor, from which the hardware sets up each wave.
//!
//! In code object V2 it is a 256-byte header before the code, `amd_kernel_code_t`.

use crate::elf::{u16_at, u32_at};
use crate::kernel::{AmdgpuDetail, Kernel};
use crate::occupancy::Hardware;

pub(super) const SIZE: usize = 64;
pub(super) const V2_SIZE: usize = 256;
/// The distance from the descriptor to the code, as an i64.
pub(super) const ENTRY_OFFSET: usize = 16;

const V2_HEADER_VERSION: u32 = 1;
const SGPR_GRANULE: u32 = 8;

pub(super) struct Descriptor {
    rsrc1: u32,
    is_wave32: bool,
    has_dynamic_stack: bool,
    shared: u32,
    scratch: u32,
    args_size: Option<u32>,
    /// Only V2 has exact counts, and hand-written headers may leave them out.
    vgprs: Option<u32>,
    sgprs: Option<u32>,
}

impl Descriptor {
    pub fn parse(bytes: &[u8]) -> Option<Descriptor> {
        let properties = u32_at(bytes, 56)?;
        let is_v2 = bytes.len() == V2_SIZE;
        if is_v2 && u32_at(bytes, 0)? != V2_HEADER_VERSION {
            return None;
        }
        let count = |offset| {
            u16_at(bytes, offset)
                .filter(|&count| count > 0)
                .map(u32::from)
        };
        let (shared, scratch, args_size, dynamic_stack_bit) = if is_v2 {
            (64, 60, 72, 20)
        } else {
            (0, 4, 8, 11)
        };
        Some(Descriptor {
            rsrc1: u32_at(bytes, 48)?,
            is_wave32: properties & 1 << 10 != 0,
            has_dynamic_stack: properties & 1 << dynamic_stack_bit != 0,
            shared: u32_at(bytes, shared)?,
            scratch: u32_at(bytes, scratch)?,
            // After V2, 0 means that the size is not stated.
            args_size: u32_at(bytes, args_size).filter(|&size| is_v2 || size > 0),
            vgprs: count(86),
            sgprs: count(84),
        })
    }

    /// Fills in what the metadata left out, and overrides it where the hardware would.
    pub fn complete(&self, kernel: &mut Kernel<'_>, detail: &mut AmdgpuDetail) {
        let wave_size = if self.is_wave32 { 32 } else { 64 };
        kernel.wave_size = Some(wave_size);
        // Hand-written kernels may state their memory in only one of the two places.
        kernel.shared = kernel.shared.max(Some(self.shared));
        kernel.scratch = kernel.scratch.max(Some(self.scratch));
        kernel.scratch_is_lower_bound |= self.has_dynamic_stack;
        kernel.args_size = kernel.args_size.or(self.args_size);
        kernel.registers = kernel.registers.or(self.vgprs);
        kernel.sgprs = kernel.sgprs.or(self.sgprs);
        if let Some(hardware) = detail.hardware {
            self.complete_registers(hardware, wave_size, kernel, detail);
        }
    }

    fn complete_registers(
        &self,
        hardware: Hardware,
        wave_size: u32,
        kernel: &mut Kernel<'_>,
        detail: &mut AmdgpuDetail,
    ) {
        let granule = hardware.vgpr_encoding_granule(wave_size);
        let vgprs = ((self.rsrc1 & 0x3f) + 1) * granule;
        detail.allocated_registers = Some(vgprs);
        detail.binding_registers = Some(binding_count(kernel.registers, vgprs, granule));
        kernel.registers = kernel.registers.or(Some(vgprs));
        if hardware.allocates_sgprs() {
            let sgprs = ((self.rsrc1 >> 6 & 0xf) + 1) * SGPR_GRANULE;
            detail.binding_sgprs = Some(binding_count(kernel.sgprs, sgprs, SGPR_GRANULE));
            kernel.sgprs = kernel.sgprs.or(Some(sgprs));
        } else {
            detail.binding_sgprs = Some(0);
        }
        if hardware.has_wgp_mode() {
            detail.wgp_mode = Some(self.rsrc1 & 1 << 29 != 0);
        }
    }
}

/// The allocation, or the exact count if the allocation is only that rounded up.
fn binding_count(exact: Option<u32>, allocated: u32, granule: u32) -> u32 {
    let rounds_up = |&count: &u32| (allocated - granule + 1..=allocated).contains(&count.max(1));
    exact.filter(rounds_up).unwrap_or(allocated)
}
