//! AMDGPU code objects, V2 to V6.
//!
//! The ELF header names the target. Notes hold a record of each kernel's
//! resources, and the record names the kernel's descriptor, which leads to its code.

pub(crate) mod metadata;
mod msgpack;
mod occupancy;
mod symbols;
pub(crate) mod yaml;

use std::ops::Range;

pub(crate) use self::occupancy::{Hardware, occupancy};
pub(crate) use self::symbols::functions;
use self::symbols::{Locator, Parts};
use crate::elf::{Elf, Note, u16_at, u32_at};
use crate::kernel::{Span, check_count};
use crate::processor;
use crate::section::settle;
use crate::target::Features;
use crate::{AmdgpuDetail, Detail, Error, Kernel, Result, Target, Version};

const OS_ABI_HSA: u8 = 64;
const FIRST_GCN_MACHINE: u8 = 0x20;

const NOTE_V2_ISA: (&[u8], u32) = (b"AMD", 3);
const NOTE_V2_METADATA: (&[u8], u32) = (b"AMD", 10);
const NOTE_METADATA: (&[u8], u32) = (b"AMDGPU", 32);

/// A kernel as the metadata describes it.
struct Record<'data> {
    kernel: Kernel<'data>,
    detail: AmdgpuDetail,
    /// The name of the descriptor's symbol.
    symbol: &'data [u8],
    /// Where the record lies in the file.
    extent: Range<usize>,
}

/// The code object version. Graphics drivers' code objects have none.
fn version(elf: &Elf<'_>) -> Option<u32> {
    (elf.header.e_ident.os_abi.0 == OS_ABI_HSA).then(|| u32::from(elf.abi_version()) + 2)
}

fn body<'data>(elf: &Elf<'data>, note: &Note<'data>) -> Span<'data> {
    Span {
        bytes: note.body,
        offset: elf.offset_of(note.body),
    }
}

pub(crate) fn identify(elf: &Elf<'_>) -> Result<(Target, Option<Version>)> {
    let (flags, version) = (elf.flags(), version(elf));
    let machine = flags as u8;
    let known = processor::by_machine(machine);
    let features = if version >= Some(4) {
        // Each field says unsupported, any, off or on.
        let setting = |field: u32| (field & 2 != 0).then_some(field & 1 != 0);
        Features {
            sramecc: setting(flags >> 10),
            xnack: setting(flags >> 8),
        }
    } else {
        Features {
            sramecc: known.and_then(|it| it.has_sramecc().then_some(flags & 0x200 != 0)),
            xnack: known.and_then(|it| it.has_xnack().then_some(flags & 0x100 != 0)),
        }
    };
    let target = match known {
        Some(processor) => Target::amdgpu(processor.name, features),
        None => (elf.notes()?.iter())
            .find_map(|note| match (note.owner, note.kind) {
                NOTE_V2_ISA if machine < FIRST_GCN_MACHINE => v2_target(note.body, flags),
                NOTE_METADATA => {
                    let id = metadata::target(body(elf, note))?;
                    id[id.find("gfx")?..].parse().ok()
                }
                _ => None,
            })
            .unwrap_or_else(|| Target::unnamed_amdgpu(machine, features)),
    };
    Ok((target, version.map(Version::CodeObject)))
}

/// Early V2 files name their processor only in a note.
fn v2_target(isa: &[u8], flags: u32) -> Option<Target> {
    let (major, minor, mut stepping) = (u32_at(isa, 4)?, u32_at(isa, 8)?, u32_at(isa, 12)?);
    let mut xnack = flags & 1 != 0;
    // gfx901 to gfx907 stand for the processor before, with xnack on.
    if (major, minor) == (9, 0) && matches!(stepping, 1 | 3 | 5 | 7) {
        stepping -= 1;
        xnack = true;
    }
    let name = format!("gfx{major}{minor:x}{stepping:x}");
    let has_xnack = processor::by_name(&name).is_some_and(|known| known.has_xnack());
    let features = Features {
        sramecc: None,
        xnack: has_xnack.then_some(xnack),
    };
    Some(Target::amdgpu(name, features))
}

pub(crate) fn kernels<'data>(elf: &Elf<'data>, target: &Target) -> Result<Vec<Kernel<'data>>> {
    read_kernels(elf, target, false)
}

/// As [`kernels`], but a kernel that could not be launched is an error.
pub(crate) fn complete_kernels<'data>(
    elf: &Elf<'data>,
    target: &Target,
) -> Result<Vec<Kernel<'data>>> {
    // Without section headers there are no symbols to check against.
    let kernels = read_kernels(elf, target, !elf.sections.is_empty())?;
    if kernels.is_empty()
        && let Some(name) = Locator::new(elf)?.any_kernel()?
    {
        let (name, what) = (String::from_utf8_lossy(name).into_owned(), "metadata");
        return Err(Error::IncompleteKernel { name, what });
    }
    Ok(kernels)
}

fn read_kernels<'data>(
    elf: &Elf<'data>,
    target: &Target,
    require_descriptors: bool,
) -> Result<Vec<Kernel<'data>>> {
    let what = "an AMDGPU code object for a runtime other than HSA";
    let version = version(elf).ok_or(Error::Unsupported { what })?;
    let hardware = processor::by_name(target.processor()).and_then(|known| known.hardware);
    let has_wgp_mode = hardware.is_some_and(Hardware::has_wgp_mode);

    let mut locator = Locator::new(elf)?;
    let mut kernels = Vec::with_capacity(locator.descriptor_count());
    let mut claims = Vec::with_capacity(3 * locator.descriptor_count());
    let mut add = |record: Record<'data>| {
        let Record {
            mut kernel,
            mut detail,
            symbol,
            extent,
        } = record;
        check_count(kernels.len())?;
        let Parts { descriptor, code } = locator.locate(symbol)?;
        if descriptor.is_none() && require_descriptors {
            let (name, what) = (kernel.name.to_owned(), "descriptor");
            return Err(Error::IncompleteKernel { name, what });
        }
        // Older metadata leaves these two to the descriptor.
        if has_wgp_mode && detail.wgp_mode.is_none() {
            detail.wgp_mode = descriptor.and_then(is_in_wgp_mode);
        }
        if version >= 3 {
            kernel.scratch_is_lower_bound |= descriptor.and_then(has_dynamic_stack) == Some(true);
        }
        detail.hardware = hardware;
        kernel.detail = Detail::Amdgpu(detail);
        // Compilers do write empty kernels, but one that uses registers is
        // hand-written assembly whose size was left out.
        kernel.code = code.filter(|code| !code.is_empty() || kernel.registers == Some(0));
        claims.push((extent, kernels.len()));
        for part in [descriptor, code].into_iter().flatten() {
            claims.push((elf.range_of(part), kernels.len()));
        }
        kernels.push(kernel);
        Ok(())
    };
    // Partitioned link-time optimisation leaves a note for each partition.
    for note in elf.notes()? {
        match (note.owner, note.kind) {
            NOTE_METADATA => metadata::read(body(elf, &note), &mut add)?,
            NOTE_V2_METADATA => yaml::read(body(elf, &note), &mut add)?,
            _ => {}
        }
    }
    settle(claims, |owner, size| {
        kernels[owner].footprint += size as u64
    });
    Ok(kernels)
}

fn is_in_wgp_mode(descriptor: &[u8]) -> Option<bool> {
    u32_at(descriptor, 48).map(|rsrc1| rsrc1 & 1 << 29 != 0)
}

fn has_dynamic_stack(descriptor: &[u8]) -> Option<bool> {
    u16_at(descriptor, 56).map(|properties| properties & 1 << 11 != 0)
}
