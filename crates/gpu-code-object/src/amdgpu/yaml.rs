//! The YAML metadata of code object V2.
//!
//! Only LLVM ever wrote it, always with one `Key: value` to a line and lists of
//! numbers in brackets. This reads that dialect and is no general YAML parser.

use super::record::Record;
use crate::error::Span;
use crate::kernel::EncodedArgs;
use crate::{AmdgpuDetail, Arg, Detail, Error, Kernel, Result};

const WHAT: &str = "YAML kernel metadata";

/// One `Key: value` line, with the lines nested beneath it.
struct Field<'data> {
    /// Whether a dash makes this the first field of a list item.
    starts_item: bool,
    key: &'data [u8],
    value: &'data [u8],
    children: Span<'data>,
    /// Where the line starts in the file.
    offset: usize,
}

impl<'data> Field<'data> {
    fn malformed(&self) -> Error {
        Error::malformed(WHAT, self.offset)
    }

    fn end(&self) -> usize {
        self.children.offset + self.children.bytes.len()
    }

    fn text(&self) -> Result<&'data str> {
        let text = str::from_utf8(self.value).map_err(|_| self.malformed())?;
        Ok(text.trim_matches(['\'', '"']))
    }

    fn number(&self) -> Result<u32> {
        self.text()?.parse().map_err(|_| self.malformed())
    }

    fn dimensions(&self) -> Result<[u32; 3]> {
        let mut sizes = self.text()?.trim_matches(['[', ']']).split(',');
        let mut next = || sizes.next()?.trim().parse().ok();
        let mut all = || Some([next()?, next()?, next()?]);
        all().ok_or_else(|| self.malformed())
    }
}

/// The column at which a line's key starts.
fn indent(line: &[u8]) -> usize {
    line.iter().take_while(|byte| b" -".contains(byte)).count()
}

/// The outermost fields of a block.
fn fields(block: Span<'_>) -> impl Iterator<Item = Field<'_>> {
    let lines = block.bytes.split_inclusive(|&byte| byte == b'\n');
    let mut lines = lines.peekable();
    let mut position = 0;
    std::iter::from_fn(move || {
        loop {
            let line = lines.next()?;
            let offset = block.offset + position;
            position += line.len();
            let Some(colon) = memchr::memchr(b':', line) else {
                continue;
            };
            let (start, column) = (position, indent(line));
            while let Some(child) = lines.next_if(|next| indent(next) > column) {
                position += child.len();
            }
            return Some(Field {
                starts_item: line[..column].contains(&b'-'),
                key: &line[column..colon],
                value: line[colon + 1..].trim_ascii(),
                children: Span {
                    bytes: &block.bytes[start..position],
                    offset: block.offset + start,
                },
                offset,
            });
        }
    })
}

/// The items of a list, each as a block of its own.
fn items(list: Span<'_>) -> impl Iterator<Item = Span<'_>> {
    let mut fields = fields(list).peekable();
    std::iter::from_fn(move || {
        let first = fields.next()?;
        let mut end = first.end();
        while let Some(field) = fields.next_if(|field| !field.starts_item) {
            end = field.end();
        }
        Some(Span {
            bytes: &list.bytes[first.offset - list.offset..end - list.offset],
            offset: first.offset,
        })
    })
}

/// Hands each kernel in one note to `sink`.
pub(super) fn read<'data>(
    note: Span<'data>,
    sink: &mut impl FnMut(Record<'data>) -> Result<()>,
) -> Result<()> {
    if !fields(note).any(|field| field.key == b"Version") {
        return Err(Error::malformed(WHAT, note.offset));
    }
    fields(note)
        .filter(|field| field.key == b"Kernels")
        .flat_map(|field| items(field.children))
        .try_for_each(|item| sink(record(item)?))
}

fn record(item: Span<'_>) -> Result<Record<'_>> {
    let mut detail = AmdgpuDetail::default();
    let mut kernel = Kernel::new("", Detail::Amdgpu(detail));
    for field in fields(item) {
        match field.key {
            b"Name" => kernel.name = field.text()?,
            b"Args" => {
                kernel.encoded_args = Some(EncodedArgs {
                    span: field.children,
                    decode: args,
                })
            }
            b"Attrs" => read_properties(field.children, &mut kernel, &mut detail)?,
            // The earliest compilers copied the kernel's header here, under other keys.
            b"CodeProps" if fields(field.children).any(|it| it.key == b"WavefrontNumSGPRs") => {
                for field in fields(field.children) {
                    match field.key {
                        b"WorkitemNumVGPRs" => kernel.registers = Some(field.number()?),
                        b"WavefrontNumSGPRs" => kernel.sgprs = Some(field.number()?),
                        b"MaxFlatWorkGroupSize" => kernel.max_threads = Some(field.number()?),
                        _ => {}
                    }
                }
            }
            b"CodeProps" => {
                // These are left out when they are zero.
                kernel.vgpr_spills = Some(0);
                kernel.sgpr_spills = Some(0);
                read_properties(field.children, &mut kernel, &mut detail)?;
            }
            _ => {}
        }
    }
    if kernel.name.is_empty() {
        return Err(Error::malformed(WHAT, item.offset));
    }
    Ok(Record {
        extent: item.offset..item.offset + item.bytes.len(),
        symbol: kernel.name.as_bytes(),
        kernel,
        detail,
    })
}

fn read_properties(
    block: Span<'_>,
    kernel: &mut Kernel<'_>,
    detail: &mut AmdgpuDetail,
) -> Result<()> {
    for field in fields(block) {
        match field.key {
            b"NumVGPRs" => kernel.registers = Some(field.number()?),
            b"NumSGPRs" => kernel.sgprs = Some(field.number()?),
            b"NumSpilledVGPRs" => kernel.vgpr_spills = Some(field.number()?),
            b"NumSpilledSGPRs" => kernel.sgpr_spills = Some(field.number()?),
            b"PrivateSegmentFixedSize" => kernel.scratch = Some(field.number()?),
            b"IsDynamicCallStack" => kernel.scratch_is_lower_bound = field.value == b"true",
            b"GroupSegmentFixedSize" => kernel.shared = Some(field.number()?),
            b"KernargSegmentSize" => kernel.args_size = Some(field.number()?),
            b"KernargSegmentAlign" => detail.args_align = Some(field.number()?),
            b"MaxFlatWorkGroupSize" => kernel.max_threads = Some(field.number()?),
            b"ReqdWorkGroupSize" => kernel.required_threads = Some(field.dimensions()?),
            b"WavefrontSize" => kernel.wave_size = Some(field.number()?),
            _ => {}
        }
    }
    Ok(())
}

/// V2 records alignments and leaves the offsets to be worked out.
fn args(list: Span<'_>) -> Result<Vec<Arg<'_>>> {
    let mut args = Vec::new();
    let mut end = 0u32;
    for item in items(list) {
        let mut arg = Arg::default();
        let mut align = 1;
        for field in fields(item) {
            match field.key {
                b"Size" => arg.size = field.number()?,
                b"Align" => align = field.number()?,
                b"ValueKind" => arg.kind = Some(snake_case(field.text()?).into()),
                b"Name" => arg.name = Some(field.text()?),
                b"TypeName" => arg.type_name = Some(field.text()?),
                _ => {}
            }
        }
        let placed = arg.place_after(end, align);
        end = placed.ok_or(Error::malformed(WHAT, item.offset))?;
        args.push(arg);
    }
    Ok(args)
}

/// Respells a V2 value kind as later versions have it.
fn snake_case(kind: &str) -> String {
    let mut snake = String::new();
    for letter in kind.replace("MultiGrid", "Multigrid").chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
