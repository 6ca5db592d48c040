//! Reads AMD and NVIDIA GPU code objects, with no toolkit and no GPU.
//!
//! A [`CodeObject`] is an AMDGPU ELF file (V2 to V6), a cubin or a PTX text. It
//! tells its [`Target`], its [`Section`]s and its [`Kernel`]s, and a kernel tells
//! its registers, spills, memory, arguments and [`Occupancy`] in the same terms
//! for both vendors. [`runtime`] tells which of a container's images a [`Gpu`] loads.
//!
//! ```
//! use gpu_code_object::CodeObject;
//!
//! let data = b"
//!     .version 8.0
//!     .target sm_90a
//!     .address_size 64
//!     .visible .entry fill(.param .u64 out, .param .f32 value) .maxntid 256 { ret; }
//! ";
//! let object = CodeObject::parse(data)?;
//! assert_eq!(object.target().to_string(), "sm_90a");
//!
//! let kernel = &object.kernels()?[0];
//! assert_eq!(kernel.name, "fill");
//! assert_eq!(kernel.max_threads, Some(256));
//! assert_eq!(kernel.args()?[1].offset, 8);
//! // PTX has not been through register allocation. Unknown is never zero.
//! assert_eq!(kernel.registers, None);
//! # Ok::<(), gpu_code_object::Error>(())
//! ```
//!
//! Everything borrows from the input, which may be unaligned and may be hostile:
//! damage gives an [`Error`] and never a panic, and time and memory stay in
//! proportion to the input's length. Bundles, fatbins and host files are left to
//! the caller; [`embedded_starts`] finds bare code objects in other data.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod amdgpu;
mod code_object;
mod cubin;
mod elf;
mod embedded;
mod error;
mod format;
mod gpu;
mod kernel;
mod name;
mod occupancy;
mod processor;
mod ptx;
pub mod runtime;
mod section;
mod target;
mod version;

pub use crate::amdgpu::Defect;
pub use crate::code_object::CodeObject;
pub use crate::cubin::CubinFront;
pub use crate::embedded::embedded_starts;
pub use crate::error::{Error, Result};
pub use crate::format::{Format, NvidiaIr};
pub use crate::gpu::{
    Gpu, ListedGpu, ParseGpuError, ToolkitSupport, amd_processors, parse_gpu_list, split_gpu_list,
};
pub use crate::kernel::{AmdgpuDetail, Arg, CubinDetail, Detail, Function, Kernel};
pub use crate::name::stable_name;
pub use crate::occupancy::{Launch, Limiter, NextStep, Occupancy, Saving};
pub use crate::runtime::Needs;
pub use crate::section::{Role, Section};
pub use crate::target::{ParseTargetError, Target, Vendor};
pub use crate::version::{CudaVersion, DriverVersion, ParseVersionError, RocmVersion, Version};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
