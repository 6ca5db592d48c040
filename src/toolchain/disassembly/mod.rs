//! Kernels' instructions, as the vendors' disassemblers print them.

mod amdgpu;
mod cubin;
mod listing;
mod ptx;
mod tool;

use anyhow::Result;
use gpu_code_object::{CodeObject, Format, Kernel};

use crate::toolchain::Vendor;
pub use listing::Listing;
use tool::Tool;

/// Keeps a tool's command line short, and its output in bounds.
const KERNELS_PER_RUN: usize = 256;

pub struct Disassembler {
    objdump: Tool,
    nvdisasm: Tool,
}

impl Disassembler {
    pub fn new() -> Disassembler {
        Disassembler {
            objdump: Tool::new(
                Vendor::Amd,
                "llvm-objdump",
                "install LLVM or ROCm, as with `apt install llvm`",
            ),
            nvdisasm: Tool::new(
                Vendor::Nvidia,
                "nvdisasm",
                "install the CUDA toolkit, or run `pip install nvidia-cuda-nvdisasm`",
            ),
        }
    }

    /// A listing for each of `kernels`, which are from `object`, which was parsed from `data`.
    pub fn list(
        &self,
        object: &CodeObject<'_>,
        data: &[u8],
        kernels: &[Kernel<'_>],
    ) -> Result<Vec<Listing>> {
        let mut listings = Vec::new();
        let alike = kernels.chunk_by(|a, b| a.wave_size == b.wave_size);
        for kernels in alike.flat_map(|kernels| kernels.chunks(KERNELS_PER_RUN)) {
            listings.extend(match object.format() {
                Format::Amdgpu => amdgpu::list(&self.objdump, object.target(), data, kernels)?,
                Format::Cubin => cubin::list(&self.nvdisasm, &data[..object.len()], kernels)?,
                _ => kernels.iter().map(ptx::list).collect(),
            });
        }
        Ok(listings)
    }
}
