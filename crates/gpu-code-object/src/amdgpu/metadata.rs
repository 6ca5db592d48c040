//! The MessagePack metadata of code object V3 and later.

use super::msgpack::Cursor;
use super::record::Record;
use crate::error::Span;
use crate::kernel::EncodedArgs;
use crate::{AmdgpuDetail, Arg, Detail, Kernel, Result};

/// Hands each kernel in one note to `sink`.
pub(super) fn read<'data>(
    note: Span<'data>,
    sink: &mut impl FnMut(Record<'data>) -> Result<()>,
) -> Result<()> {
    const WHAT: &str = "kernel metadata";
    let mut cursor = Cursor::new(note);
    for _ in 0..cursor.map().ok_or_else(|| cursor.error(WHAT))? {
        if cursor.bytes().ok_or_else(|| cursor.error(WHAT))? != b"amdhsa.kernels" {
            cursor.skip().ok_or_else(|| cursor.error(WHAT))?;
            continue;
        }
        for _ in 0..cursor.array().ok_or_else(|| cursor.error(WHAT))? {
            sink(record(&mut cursor).ok_or_else(|| cursor.error(WHAT))?)?;
        }
    }
    Ok(())
}

/// The note's `amdhsa.target`: a triple, then a target ID.
pub(super) fn target(note: Span<'_>) -> Option<&str> {
    let mut cursor = Cursor::new(note);
    for _ in 0..cursor.map()? {
        if cursor.bytes()? == b"amdhsa.target" {
            return cursor.str();
        }
        cursor.skip()?;
    }
    None
}

fn record<'data>(cursor: &mut Cursor<'data>) -> Option<Record<'data>> {
    let start = cursor.offset();
    let mut detail = AmdgpuDetail::default();
    let mut kernel = Kernel::new("", Detail::Amdgpu(detail));
    let mut symbol = None;
    for _ in 0..cursor.map()? {
        match cursor.bytes()? {
            b".name" => kernel.name = cursor.str()?,
            b".symbol" => symbol = Some(cursor.bytes()?),
            b".args" => {
                kernel.encoded_args = Some(EncodedArgs {
                    span: cursor.skip()?,
                    decode: args,
                })
            }
            b".vgpr_count" => kernel.registers = Some(cursor.u32()?),
            b".sgpr_count" => kernel.sgprs = Some(cursor.u32()?),
            b".agpr_count" => kernel.agprs = Some(cursor.u32()?),
            b".vgpr_spill_count" => kernel.vgpr_spills = Some(cursor.u32()?),
            b".sgpr_spill_count" => kernel.sgpr_spills = Some(cursor.u32()?),
            b".private_segment_fixed_size" => kernel.scratch = Some(cursor.u32()?),
            b".uses_dynamic_stack" => kernel.scratch_is_lower_bound = cursor.u32()? != 0,
            b".group_segment_fixed_size" => kernel.shared = Some(cursor.u32()?),
            b".kernarg_segment_size" => kernel.args_size = Some(cursor.u32()?),
            b".kernarg_segment_align" => detail.args_align = Some(cursor.u32()?),
            b".max_flat_workgroup_size" => kernel.max_threads = Some(cursor.u32()?),
            b".reqd_workgroup_size" => kernel.required_threads = dimensions(cursor)?,
            b".cluster_dims" => detail.cluster = dimensions(cursor)?,
            b".wavefront_size" => kernel.wave_size = Some(cursor.u32()?),
            b".workgroup_processor_mode" => detail.wgp_mode = Some(cursor.u32()? != 0),
            _ => drop(cursor.skip()?),
        }
    }
    Some(Record {
        extent: start..cursor.offset(),
        symbol: symbol.filter(|_| !kernel.name.is_empty())?,
        kernel,
        detail,
    })
}

/// Three sizes, where zeros mean that there is no requirement.
fn dimensions(cursor: &mut Cursor<'_>) -> Option<Option<[u32; 3]>> {
    cursor.array().filter(|&len| len == 3)?;
    let sizes = [cursor.u32()?, cursor.u32()?, cursor.u32()?];
    Some((!sizes.contains(&0)).then_some(sizes))
}

fn args(encoded: Span<'_>) -> Result<Vec<Arg<'_>>> {
    let mut cursor = Cursor::new(encoded);
    let count = cursor.array();
    let args = count.and_then(|count| (0..count).map(|_| arg(&mut cursor)).collect());
    args.ok_or_else(|| cursor.error("argument metadata"))
}

fn arg<'data>(cursor: &mut Cursor<'data>) -> Option<Arg<'data>> {
    let mut arg = Arg::default();
    let (mut offset, mut size) = (None, None);
    for _ in 0..cursor.map()? {
        match cursor.bytes()? {
            b".offset" => offset = Some(cursor.u32()?),
            b".size" => size = Some(cursor.u32()?),
            b".value_kind" => arg.kind = Some(cursor.str()?.into()),
            b".name" => arg.name = label(cursor)?,
            b".type_name" => arg.type_name = label(cursor)?,
            _ => drop(cursor.skip()?),
        }
    }
    arg.offset = offset?;
    arg.size = size?;
    Some(arg)
}

/// A string that the kernel can do without. Assemblers take metadata as YAML,
/// and so turn an argument called `n` or `y` into a boolean.
fn label<'data>(cursor: &mut Cursor<'data>) -> Option<Option<&'data str>> {
    Some(Cursor::new(cursor.skip()?).str())
}
