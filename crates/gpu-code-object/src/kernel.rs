//! One kernel record for both vendors, with each vendor's detail beneath it.

use std::borrow::Cow;

use crate::error::{Error, Result, Span};
use crate::occupancy::{Hardware, Launch, Model, NextStep, Occupancy, Unit, Usage};
use crate::processor;
use crate::target::{Kind, Target};

/// A function that the host can launch, and the resources that it needs.
///
/// A figure is `None` if the file does not record it or it does not apply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel<'data> {
    /// The mangled name.
    pub name: &'data str,
    /// The instructions, or for PTX the text. Functions that the kernel calls
    /// are included only where NVIDIA's compiler put them in its section.
    pub code: Option<&'data [u8]>,
    /// The bytes of the file that belong to this kernel alone.
    ///
    /// For AMD: its code, descriptor and metadata record. For a cubin: its
    /// sections, its symbols and the names of both. For PTX: its text. The
    /// footprints of a code object's kernels never add up to more than its length.
    pub footprint: u64,
    /// Vector registers per thread. AMD's count includes [`agprs`](Self::agprs).
    pub registers: Option<u32>,
    /// Scalar registers per wave (AMD).
    pub sgprs: Option<u32>,
    /// Accumulation registers per thread (AMD).
    pub agprs: Option<u32>,
    /// Spilled vector registers (AMD).
    pub vgpr_spills: Option<u32>,
    /// Spilled scalar registers (AMD).
    pub sgpr_spills: Option<u32>,
    /// Spill and refill instructions (NVIDIA, from CUDA 12.6).
    pub spill_instructions: Option<u32>,
    /// Bytes of private segment or stack per thread. `None` for a recursive
    /// NVIDIA kernel, where cuobjdump prints `UNKNOWN`.
    pub scratch: Option<u32>,
    /// Whether the kernel may use more than [`scratch`](Self::scratch) says:
    /// it has a dynamic stack, recurses, or is yet to be linked with its callees.
    pub scratch_is_lower_bound: bool,
    /// Bytes of static shared memory (LDS) per block. For NVIDIA this is
    /// cuobjdump's figure, which from sm_90 can include 1 KiB for the driver.
    /// [`set_launch`](Self::set_launch) adds the dynamic part.
    pub shared: Option<u32>,
    /// Bytes of arguments, hidden ones included.
    pub args_size: Option<u32>,
    /// The largest block (workgroup) that the kernel was compiled for.
    pub max_threads: Option<u32>,
    /// The only block shape that the kernel may be launched with.
    pub required_threads: Option<[u32; 3]>,
    /// Threads per wave or warp.
    pub wave_size: Option<u32>,
    /// What only one format records.
    pub detail: Detail,
    pub(crate) encoded_args: Option<EncodedArgs<'data>>,
    /// The part of `shared` that is dynamic.
    pub(crate) dynamic_shared: u32,
}

impl<'data> Kernel<'data> {
    pub(crate) fn new(name: &'data str, detail: Detail) -> Self {
        Kernel {
            name,
            code: None,
            footprint: 0,
            registers: None,
            sgprs: None,
            agprs: None,
            vgpr_spills: None,
            sgpr_spills: None,
            spill_instructions: None,
            scratch: None,
            scratch_is_lower_bound: false,
            shared: None,
            args_size: None,
            max_threads: None,
            required_threads: None,
            wave_size: None,
            detail,
            encoded_args: None,
            dynamic_shared: 0,
        }
    }

    /// The length of [`code`](Self::code).
    pub fn code_size(&self) -> Option<u64> {
        self.code.map(|code| code.len() as u64)
    }

    /// Whether the compiler ran out of registers, if the file tells.
    ///
    /// Scratch is a different matter: arrays and calls use it without spilling,
    /// and AMD's spills often go to other registers.
    pub fn spills(&self) -> Option<bool> {
        match self.detail {
            Detail::Amdgpu(_) => match (self.vgpr_spills, self.sgpr_spills) {
                (Some(1..), _) | (_, Some(1..)) => Some(true),
                (Some(0), Some(0)) => Some(false),
                _ => None,
            },
            Detail::Cubin(_) => match self.spill_instructions {
                Some(count) => Some(count > 0),
                // Toolkits too old to record spills could only spill to the stack.
                None => (self.scratch == Some(0)).then_some(false),
            },
            Detail::Ptx => None,
        }
    }

    /// Holds the kernel to the limits of `gpu`, and no longer to those of its own target. They
    /// differ for generic AMD code, and for a cubin on a later SM of its generation.
    pub fn set_gpu(&mut self, gpu: &Target) {
        match (&mut self.detail, gpu.kind) {
            (Detail::Amdgpu(detail), Kind::Amdgpu(_)) => {
                detail.hardware = processor::by_name(gpu.processor()).and_then(|it| it.hardware);
            }
            (Detail::Cubin(detail), Kind::Nvidia { sm, .. }) => detail.sm = sm,
            _ => {}
        }
    }

    /// Makes the figures those of the one launch that the kernel is known to get.
    ///
    /// [`shared`](Self::shared) becomes all that a block asks for, without the driver's reserve.
    pub fn set_launch(&mut self, block_size: u32, dynamic_shared: u32) {
        let reserved = match &mut self.detail {
            Detail::Cubin(detail) => std::mem::take(&mut detail.reserved_shared),
            _ => 0,
        };
        let fixed = |shared: u32| shared.saturating_sub(reserved + self.dynamic_shared);
        self.shared = self
            .shared
            .map(|it| fixed(it).saturating_add(dynamic_shared));
        self.dynamic_shared = dynamic_shared;
        self.max_threads = Some(block_size);
        self.required_threads = Some([block_size, 1, 1]);
    }

    /// How many waves can be resident at once.
    ///
    /// `None` for PTX and for a processor whose limits are not known.
    pub fn occupancy(&self, launch: Launch) -> Option<Occupancy> {
        Some(self.model(launch)?.occupancy())
    }

    /// The least change that would raise the [occupancy](Self::occupancy).
    ///
    /// `None` if that is unknown or already the most that the hardware holds.
    pub fn next_step(&self, launch: Launch) -> Option<NextStep> {
        self.model(launch)?.next_step()
    }

    fn model(&self, launch: Launch) -> Option<Model> {
        let (unit, mut usage) = match self.detail {
            Detail::Amdgpu(detail) => {
                let unit = Unit::Amdgpu {
                    hardware: detail.hardware?,
                    wgp_mode: detail.wgp_mode.unwrap_or(true),
                    wave_size: self.wave_size.filter(|&size| size > 0)?,
                };
                let usage = Usage {
                    registers: detail.binding_registers.or(self.registers)?,
                    sgprs: detail.binding_sgprs.or(self.sgprs)?,
                    shared: self.shared?,
                    barriers: 0,
                };
                (unit, usage)
            }
            Detail::Cubin(detail) => {
                let usage = Usage {
                    registers: self.registers?,
                    sgprs: 0,
                    shared: self.shared?.saturating_sub(detail.reserved_shared),
                    barriers: detail.barriers,
                };
                (Unit::cuda(detail.sm)?, usage)
            }
            Detail::Ptx => return None,
        };
        if launch.dynamic_shared > 0 {
            let fixed = usage.shared.saturating_sub(self.dynamic_shared);
            usage.shared = fixed.saturating_add(launch.dynamic_shared);
        }
        Some(Model {
            unit,
            usage,
            block_size: launch.block_size,
            required_size: self.required_block_size(),
            max_threads: self.max_threads,
            has_unused_registers: self.registers < Some(usage.registers),
        })
    }

    /// Decodes the arguments, first to last. An AMD kernel
    /// [without metadata](AmdgpuDetail::lacks_metadata) does not record them.
    pub fn args(&self) -> Result<Vec<Arg<'data>>> {
        (self.encoded_args).map_or(Ok(Vec::new()), |args| (args.decode)(args.span))
    }

    /// The one block size that the kernel allows, if it has one.
    pub(crate) fn required_block_size(&self) -> Option<u32> {
        self.required_threads.map(thread_count)
    }
}

/// Bounds memory: a [`Kernel`] takes ten times the bytes of the smallest one in a file.
pub(crate) fn check_count(count: usize) -> Result<()> {
    if count >= 1_000_000 {
        let what = "a code object with over a million functions";
        return Err(Error::Unsupported { what });
    }
    Ok(())
}

pub(crate) fn thread_count([x, y, z]: [u32; 3]) -> u32 {
    x.saturating_mul(y).saturating_mul(z)
}

/// Arguments are most of the metadata and seldom wanted, so they are decoded on demand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EncodedArgs<'data> {
    pub span: Span<'data>,
    pub decode: for<'a> fn(Span<'a>) -> Result<Vec<Arg<'a>>>,
}

/// The part of a [`Kernel`] that depends on its format.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Detail {
    /// A kernel in an AMDGPU code object.
    Amdgpu(AmdgpuDetail),
    /// A kernel in a cubin.
    Cubin(CubinDetail),
    /// A PTX entry point, whose resources are not settled until it is compiled.
    Ptx,
}

/// What only AMDGPU code objects record about a kernel.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AmdgpuDetail {
    /// From gfx10: whether a workgroup spreads over a pair of compute units.
    pub wgp_mode: Option<bool>,
    /// The alignment of the argument block.
    pub args_align: Option<u32>,
    /// Workgroups per cluster, if fixed at compile time.
    pub cluster: Option<[u32; 3]>,
    /// The vector registers that the kernel descriptor allocates for each thread.
    /// That is [`registers`](Kernel::registers) rounded up, or many more if the
    /// compiler was told to limit occupancy, as with `amdgpu_waves_per_eu`.
    pub allocated_registers: Option<u32>,
    /// Whether the kernel is known from its descriptor alone. Its register counts
    /// are then those allocated, and its spills and arguments are unknown.
    pub lacks_metadata: bool,
    pub(crate) hardware: Option<Hardware>,
    /// The counts that decide occupancy, if there is a descriptor.
    pub(crate) binding_registers: Option<u32>,
    pub(crate) binding_sgprs: Option<u32>,
}

/// What only cubins record about a kernel.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CubinDetail {
    /// Bytes of stack for the kernel itself, without its callees.
    pub frame: Option<u32>,
    /// Bytes in the kernel's own constant banks, its parameters included.
    pub constant: u32,
    /// Bytes of local memory outside the stack. Not a measure of spills.
    pub local: u32,
    /// Named barriers in use.
    pub barriers: u32,
    /// The register limit that the compiler was held to.
    pub register_limit: Option<u32>,
    /// Blocks per cluster, if fixed at compile time.
    pub cluster: Option<[u32; 3]>,
    /// The kernel's number in the symbol table, by which `nvdisasm` selects it.
    pub symbol_index: usize,
    pub(crate) sm: u32,
    /// The part of `shared` that the driver reserves.
    pub(crate) reserved_shared: u32,
}

/// One argument of a [`Kernel`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arg<'data> {
    /// Where it lies in the argument block.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// AMD's value kind (`by_value`, `global_buffer`, `hidden_block_count_x`),
    /// spelled the same for every code object version.
    pub kind: Option<Cow<'data, str>>,
    /// Its name in the source or in the PTX.
    pub name: Option<&'data str>,
    /// Its type in the source (`float*`) or in the PTX (`u64`).
    pub type_name: Option<&'data str>,
}

impl Arg<'_> {
    /// Sets the offset to the first aligned one from `start`, and returns the end.
    pub(crate) fn place_after(&mut self, start: u32, align: u32) -> Option<u32> {
        self.offset = start.checked_next_multiple_of(align)?;
        self.offset.checked_add(self.size)
    }
}

/// A device function: code that kernels call and the host cannot launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function<'data> {
    /// The mangled name.
    pub name: &'data str,
    /// The instructions, or for PTX the text.
    pub code: &'data [u8],
    /// The bytes of the file that belong to this function alone, counted as for
    /// a [kernel](Kernel::footprint).
    pub footprint: u64,
}
