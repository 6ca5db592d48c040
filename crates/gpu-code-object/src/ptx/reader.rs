//! Where each function of a PTX text starts and ends, and what its header says.

use super::header::{target, version};
use super::lexer::Lexer;
use crate::error::Span;
use crate::kernel::{EncodedArgs, check_count, thread_count};
use crate::occupancy::WARP_SIZE;
use crate::{Arg, Detail, Error, Function, Kernel, Result, Role, Section, Target, Version};

#[derive(Clone, Copy)]
pub(crate) struct Ptx<'data> {
    text: &'data [u8],
    padding: usize,
}

/// A definition at the top level: a header, then a block in braces.
struct Item<'data> {
    /// `.entry`, `.func` or `.section`.
    directive: &'data [u8],
    /// The part after the directive and before the block.
    header: Span<'data>,
    text: &'data [u8],
}

impl<'data> Ptx<'data> {
    pub fn new(data: &'data [u8]) -> Self {
        let padding = data.iter().rev().take_while(|&&byte| byte == 0).count();
        let text = &data[..data.len() - padding];
        Ptx { text, padding }
    }

    pub fn text(&self) -> &'data [u8] {
        self.text
    }

    pub fn identify(&self) -> Result<(Target, Option<Version>)> {
        let mut lexer = Lexer::new(self.text);
        let version = version(&mut lexer);
        let malformed = Error::malformed("PTX .target line", lexer.position());
        Ok((target(&mut lexer).ok_or(malformed)?, version))
    }

    fn items(&self) -> Result<Vec<Item<'data>>> {
        let mut lexer = Lexer::new(self.text);
        let mut items = Vec::new();
        // The start of `.visible` or `.weak`, if that was the last token.
        let mut linkage = None;
        // The start, directive and header of a definition whose block has not begun.
        let mut pending = None;
        let mut previous: &[u8] = b"";
        while let Some(token) = lexer.next() {
            let start = lexer.position() - token.len();
            match token {
                b".entry" | b".func" | b".section" => {
                    pending = Some((linkage.unwrap_or(start), token, lexer.position()));
                }
                // A semicolon ends a declaration, unless it ends a `.pragma "..."`.
                b";" if !previous.starts_with(b"\"") => pending = None,
                b"{" => {
                    lexer.skip_block().ok_or_else(|| self.cut_short(start))?;
                    if let Some((first, directive, offset)) = pending.take() {
                        check_count(items.len())?;
                        let bytes = &self.text[offset..start];
                        items.push(Item {
                            directive,
                            header: Span { bytes, offset },
                            text: &self.text[first..lexer.position()],
                        });
                    }
                }
                _ => {}
            }
            linkage = matches!(token, b".visible" | b".weak").then_some(start);
            previous = token;
        }
        pending.map_or(Ok(items), |(start, ..)| Err(self.cut_short(start)))
    }

    fn cut_short(&self, start: usize) -> Error {
        Error::OutOfBounds {
            what: "PTX definition",
            offset: start as u64,
            len: self.text.len() as u64,
        }
    }

    pub fn kernels(&self) -> Result<Vec<Kernel<'data>>> {
        (self.items()?.iter())
            .filter(|item| item.directive == b".entry")
            .map(|item| item.kernel().ok_or_else(|| item.malformed()))
            .collect()
    }

    pub fn functions(&self) -> Result<Vec<Function<'data>>> {
        (self.items()?.iter())
            .filter(|item| item.directive == b".func")
            .map(|item| item.function().ok_or_else(|| item.malformed()))
            .collect()
    }

    pub fn sections(&self) -> Result<Vec<Section<'data>>> {
        let (mut code, mut debug) = (0, 0);
        for item in self.items()? {
            match item.directive {
                b".section" => debug += item.text.len(),
                _ => code += item.text.len(),
            }
        }
        let shares = [
            Section::new("[ptx code]", code, Role::Code),
            Section::new("[ptx debug]", debug, Role::Debug),
            Section::new("[ptx other]", self.text.len() - code - debug, Role::Other),
            Section::new("[padding]", self.padding, Role::Padding),
        ];
        Ok(shares.into_iter().filter(|share| share.size > 0).collect())
    }
}

fn identifier(token: &[u8]) -> Option<&str> {
    let starts_well = |c: char| c.is_ascii_alphabetic() || "_$%".contains(c);
    str::from_utf8(token)
        .ok()
        .filter(|word| word.starts_with(starts_well))
}

impl<'data> Item<'data> {
    fn malformed(&self) -> Error {
        Error::malformed("PTX function header", self.header.offset)
    }

    fn kernel(&self) -> Option<Kernel<'data>> {
        let mut lexer = Lexer::new(self.header.bytes);
        let mut kernel = Kernel::new(identifier(lexer.next()?)?, Detail::Ptx);
        let mut args_size = 0;
        parameters(&mut lexer, |arg| args_size = arg.offset + arg.size)?;
        while let Some(token) = lexer.next() {
            match token {
                b".maxntid" => kernel.max_threads = Some(thread_count(dimensions(&mut lexer)?)),
                b".reqntid" => kernel.required_threads = Some(dimensions(&mut lexer)?),
                _ => {}
            }
        }
        Some(Kernel {
            code: Some(self.text),
            footprint: self.text.len() as u64,
            args_size: Some(args_size),
            max_threads: kernel.required_block_size().or(kernel.max_threads),
            wave_size: Some(WARP_SIZE),
            encoded_args: Some(EncodedArgs {
                span: self.header,
                decode: args,
            }),
            ..kernel
        })
    }

    fn function(&self) -> Option<Function<'data>> {
        // Attributes and results come before the name, in parentheses.
        let mut depth = 0usize;
        let name = Lexer::new(self.header.bytes).find_map(|token| {
            match token {
                b"(" => depth += 1,
                b")" => depth = depth.saturating_sub(1),
                _ => {}
            }
            identifier(token).filter(|_| depth == 0)
        });
        Some(Function {
            name: name?,
            code: self.text,
            footprint: self.text.len() as u64,
        })
    }
}

/// One to three sizes.
fn dimensions(lexer: &mut Lexer<'_>) -> Option<[u32; 3]> {
    let mut sizes = [1; 3];
    for size in &mut sizes {
        *size = lexer.number()?;
        if !lexer.eat(b",") {
            break;
        }
    }
    Some(sizes)
}

fn args(header: Span<'_>) -> Result<Vec<Arg<'_>>> {
    let mut lexer = Lexer::new(header.bytes);
    let _name = lexer.next();
    let mut args = Vec::new();
    parameters(&mut lexer, |arg| args.push(arg))
        .ok_or(Error::malformed("PTX parameter list", header.offset))?;
    Ok(args)
}

/// Lays out a list such as `(.param .u64 p, .param .align 8 .b8 s[24])`.
fn parameters<'data>(lexer: &mut Lexer<'data>, mut visit: impl FnMut(Arg<'data>)) -> Option<()> {
    if !lexer.eat(b"(") || lexer.eat(b")") {
        return Some(());
    }
    let mut end = 0;
    loop {
        let (mut arg, align) = parameter(lexer)?;
        end = arg.place_after(end, align)?;
        visit(arg);
        match lexer.next()? {
            b"," => {}
            b")" => return Some(()),
            _ => return None,
        }
    }
}

/// One parameter and its alignment.
fn parameter<'data>(lexer: &mut Lexer<'data>) -> Option<(Arg<'data>, u32)> {
    let mut arg = Arg::default();
    let mut align = 1;
    let mut is_pointer = false;
    while arg.name.is_none() {
        match lexer.next()? {
            b".ptr" => is_pointer = true,
            // After `.ptr` this is the alignment of what is pointed at.
            b".align" if is_pointer => drop(lexer.number()?),
            b".align" => align = align.max(lexer.number()?),
            [b'.', word @ ..] => {
                let word = str::from_utf8(word).ok()?;
                if let Some(size) = type_size(word) {
                    arg.size = size;
                    arg.type_name = Some(word);
                    align = align.max(size);
                }
            }
            word => arg.name = Some(identifier(word)?),
        }
    }
    while lexer.eat(b"[") {
        arg.size = arg.size.checked_mul(lexer.number()?)?;
        lexer.eat(b"]").then_some(())?;
    }
    Some((arg, align))
}

fn type_size(name: &str) -> Option<u32> {
    match name {
        "texref" | "samplerref" | "surfref" => Some(8),
        "f16x2" => Some(4),
        _ => Some(
            name.strip_prefix(['b', 'u', 's', 'f'])?
                .parse::<u32>()
                .ok()?
                / 8,
        ),
    }
}
