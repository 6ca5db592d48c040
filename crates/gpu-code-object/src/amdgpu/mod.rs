//! AMDGPU code objects, V2 to V6.
//!
//! The ELF header names the target. Notes hold a record of each kernel's
//! resources, and the record names the kernel's descriptor, which leads to its code.

mod defect;
mod descriptor;
mod metadata;
mod msgpack;
mod record;
mod symbols;
mod yaml;

pub use self::defect::Defect;
pub(crate) use self::defect::defect;
use self::descriptor::Descriptor;
use self::record::Record;
pub(crate) use self::symbols::functions;
use self::symbols::{Locator, Parts};
use crate::elf::{Elf, u32_at};
use crate::kernel::check_count;
use crate::section::{Claim, settle};
use crate::target::Features;
use crate::{AmdgpuDetail, Detail, Error, Kernel, Result, Target, Version, processor};

const OS_ABI_HSA: u8 = 64;
const FIRST_GCN_MACHINE: u8 = 0x20;

const NOTE_V2_ISA: (&[u8], u32) = (b"AMD", 3);
const NOTE_V2_METADATA: (&[u8], u32) = (b"AMD", 10);
const NOTE_METADATA: (&[u8], u32) = (b"AMDGPU", 32);

/// The code object version. Graphics drivers' code objects have none.
fn version(elf: &Elf<'_>) -> Option<u32> {
    (elf.header.e_ident.os_abi.0 == OS_ABI_HSA).then(|| u32::from(elf.abi_version()) + 2)
}

fn features(flags: u32, version: Option<u32>) -> Features {
    let known = processor::by_machine(flags as u8);
    if version >= Some(4) {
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
    }
}

impl Target {
    /// The target in the first 64 bytes of an AMDGPU code object, if its processor is known.
    pub fn of_amdgpu_header(header: &[u8]) -> Option<Target> {
        let (flags, abi) = (u32_at(header, 48)?, *header.get(8)?);
        let features = features(flags, Some(u32::from(abi) + 2));
        Some(Target::amdgpu(
            processor::by_machine(flags as u8)?.name,
            features,
        ))
    }
}

pub(crate) fn identify(elf: &Elf<'_>) -> Result<(Target, Option<Version>)> {
    let (flags, version) = (elf.flags(), version(elf));
    let machine = flags as u8;
    let known = processor::by_machine(machine);
    let features = features(flags, version);
    let target = match known {
        Some(processor) => Target::amdgpu(processor.name, features),
        None => (elf.notes()?.iter())
            .find_map(|note| match (note.owner, note.kind) {
                NOTE_V2_ISA if machine < FIRST_GCN_MACHINE => v2_target(note.body, flags),
                NOTE_METADATA => {
                    let id = metadata::target(elf.span(note.body))?;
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
    read_kernels(elf, target, !elf.sections.is_empty())
}

fn read_kernels<'data>(
    elf: &Elf<'data>,
    target: &Target,
    must_be_complete: bool,
) -> Result<Vec<Kernel<'data>>> {
    let what = "an AMDGPU code object for a runtime other than HSA";
    let version = version(elf).ok_or(Error::Unsupported { what })?;
    let hardware = processor::by_name(target.processor()).and_then(|known| known.hardware);
    let incomplete = |name: &str, what| Error::IncompleteKernel {
        name: name.to_owned(),
        what,
    };

    let mut locator = Locator::new(elf)?;
    let mut kernels = Vec::with_capacity(locator.descriptor_count());
    // Records, descriptors and code are each nearly in file order, which makes sorting them cheap.
    let mut claims: [Vec<Claim>; 3] =
        std::array::from_fn(|_| Vec::with_capacity(kernels.capacity()));
    let mut add = |record: Record<'data>, parts: Parts<'data>| {
        let Record {
            mut kernel,
            mut detail,
            extent,
            ..
        } = record;
        check_count(kernels.len())?;
        // Compilers do write empty kernels, which use no registers.
        let is_empty = parts.is_unsized && kernel.registers == Some(0);
        kernel.code = if is_empty { Some(&[]) } else { parts.code };
        detail.hardware = hardware;
        match parts.descriptor.and_then(Descriptor::parse) {
            Some(descriptor) => descriptor.complete(&mut kernel, &mut detail),
            None if must_be_complete => return Err(incomplete(kernel.name, "descriptor")),
            None => {}
        }
        kernel.detail = Detail::Amdgpu(detail);
        let [descriptor, code] =
            [parts.descriptor, kernel.code].map(|it| elf.range_of(it.unwrap_or_default()));
        for (list, range) in claims.iter_mut().zip([extent, descriptor, code]) {
            list.push((range, kernels.len()));
        }
        kernels.push(kernel);
        Ok(())
    };

    // Partitioned link-time optimisation leaves a note for each partition.
    let mut has_metadata = false;
    for note in elf.notes()? {
        let mut sink = |record: Record<'data>| {
            let parts = locator.locate(record.symbol)?;
            add(record, parts)
        };
        match (note.owner, note.kind) {
            NOTE_METADATA => metadata::read(elf.span(note.body), &mut sink)?,
            NOTE_V2_METADATA => yaml::read(elf.span(note.body), &mut sink)?,
            _ => continue,
        }
        has_metadata = true;
    }
    if !has_metadata && elf.sections.is_empty() {
        let what = "an AMDGPU code object with neither metadata nor section headers";
        return Err(Error::Unsupported { what });
    }
    for (name, parts) in locator.remaining_kernels()? {
        // Metadata became necessary with V3.
        if must_be_complete && version >= 3 {
            return Err(incomplete(name, "metadata"));
        }
        let detail = AmdgpuDetail {
            lacks_metadata: true,
            ..AmdgpuDetail::default()
        };
        let record = Record {
            kernel: Kernel::new(name, Detail::Amdgpu(detail)),
            detail,
            symbol: &[],
            extent: 0..0,
        };
        add(record, parts)?;
    }
    settle(claims.concat(), |owner, size| {
        kernels[owner].footprint += size as u64
    });
    Ok(kernels)
}
