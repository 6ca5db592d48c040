//! NVIDIA cubins, in ELF ABI 7 or older (up to CUDA 12, before sm_100) and ABI 8.
//!
//! Each function has several sections. Its figures are spread over their sizes,
//! its own attributes and the attributes of the whole cubin.

mod attributes;
mod front;
mod layout;

use object::LittleEndian as LE;
use object::elf::SectionType;
use object::read::elf::SectionHeader as _;

use self::attributes::attributes;
pub use self::front::CubinFront;
use self::layout::{Layout, Unit};
use crate::elf::{Budget, Class, Elf, u32_at, until_nul};
use crate::error::Span;
use crate::kernel::{EncodedArgs, thread_count};
use crate::occupancy::{RESERVED_SHARED, WARP_SIZE};
use crate::target::Suffix;
use crate::{CubinDetail, Detail, Function, Kernel, Result, Target, Version};

const SHT_INFO: SectionType = SectionType(0x7000_0000);
const SHT_COMPAT: SectionType = SectionType(0x7000_0086);
const NOTE_TOOL: (&[u8], u32) = (b"NVIDIA Corp", 2000);

/// CUDA 12.6, as cubins write it.
const FIRST_TOOLKIT_TO_MARK_SPILLS: u32 = 126;
const UNBOUNDED_STACK: u32 = u32::MAX;
const NO_REGISTER_LIMIT: u32 = 255;

fn is_abi_8<C: Class>(elf: &Elf<'_, C>) -> bool {
    elf.abi_version() >= 8
}

fn sm<C: Class>(elf: &Elf<'_, C>) -> u32 {
    let shift = if is_abi_8(elf) { 8 } else { 0 };
    elf.flags() >> shift & 0xff
}

/// ABI 7 keeps the toolkit's version where ELF keeps its own.
fn abi_7_toolkit<C: Class>(elf: &Elf<'_, C>) -> Option<u32> {
    Some(elf.header.e_version(LE)).filter(|&version| version > 1)
}

fn span<'data, C: Class>(elf: &Elf<'data, C>, section: &C::SectionHeader) -> Result<Span<'data>> {
    Ok(elf.span(elf.contents(section)?))
}

pub(crate) fn identify<C: Class>(elf: &Elf<'_, C>) -> Result<(Target, Option<Version>)> {
    if !is_abi_8(elf) {
        // Before sm_90 the bit has another meaning.
        let is_exact = elf.flags() & 0x800 != 0 && sm(elf) >= 90;
        let suffix = if is_exact {
            Suffix::Exact
        } else {
            Suffix::None
        };
        let version = abi_7_toolkit(elf).map(|number| Version::Toolkit(number / 10, number % 10));
        return Ok((Target::nvidia(sm(elf), suffix), version));
    }
    // A linked cubin has a note for each tool that wrote part of it.
    let tools: Vec<_> = (elf.notes()?.iter())
        .filter(|note| (note.owner, note.kind) == NOTE_TOOL)
        .filter_map(|note| Tool::parse(note.body))
        .collect();
    let suffix = if elf.flags() & 8 != 0 || is_marked_arch_specific(elf)? {
        Suffix::Exact
    } else if tools.iter().any(|tool| tool.targets_family(sm(elf))) {
        Suffix::Family
    } else {
        Suffix::None
    };
    let version = tools.iter().find_map(Tool::version);
    Ok((Target::nvidia(sm(elf), suffix), version))
}

/// CUDA 13 moved the `a` of `sm_100a` from the ELF header to here.
fn is_marked_arch_specific<C: Class>(elf: &Elf<'_, C>) -> Result<bool> {
    if let Some(section) = elf.sections_of_type(SHT_COMPAT).next() {
        for attribute in attributes(span(elf, section)?) {
            let attribute = attribute?;
            if attribute.id == attributes::ARCH_SPECIFIC {
                return Ok(attribute.number()? == 1);
            }
        }
    }
    Ok(false)
}

/// What ptxas or nvlink says about itself in `.note.nv.tkinfo`.
struct Tool<'data> {
    banner: &'data str,
    command_line: &'data str,
}

impl<'data> Tool<'data> {
    fn parse(note: &'data [u8]) -> Option<Self> {
        let strings = note.get(24..)?;
        let string = |field| {
            let onward = strings.get(u32_at(note, field)? as usize..)?;
            str::from_utf8(until_nul(onward)?).ok()
        };
        Some(Tool {
            banner: string(12)?,
            command_line: string(20).unwrap_or_default(),
        })
    }

    fn version(&self) -> Option<Version> {
        let (_, release) = self.banner.split_once("release ")?;
        let mut numbers = release.split(['.', ',']).map(|number| number.parse().ok());
        Some(Version::Toolkit(numbers.next()??, numbers.next()??))
    }

    /// The command line is the only place where a cubin has the `f` of `sm_100f`.
    fn targets_family(&self, sm: u32) -> bool {
        let family = format!("sm_{sm}f");
        self.command_line
            .split([' ', '='])
            .any(|word| word == family)
    }
}

pub(crate) fn functions<'data, C: Class>(elf: &Elf<'data, C>) -> Result<Vec<Function<'data>>> {
    let units = Layout::new(elf)?.units.into_iter();
    let functions = units.filter(|unit| !unit.is_kernel).map(|unit| Function {
        name: unit.name,
        code: unit.code,
        footprint: unit.footprint,
    });
    Ok(functions.collect())
}

pub(crate) fn kernels<'data, C: Class>(elf: &Elf<'data, C>) -> Result<Vec<Kernel<'data>>> {
    let layout = Layout::new(elf)?;
    let budget = Budget::new(elf.data);
    let mut builders: Vec<_> = (layout.units.iter())
        .map(|unit| unit.is_kernel.then(|| Builder::new(elf, unit)))
        .collect();
    for (section, owner) in elf.sections.iter().zip(&layout.section_owners) {
        let builder = owner.and_then(|owner| builders[owner].as_mut());
        if section.sh_type(LE) != SHT_INFO {
            if let Some(builder) = builder {
                builder.count_memory(elf, section);
            }
            continue;
        }
        let info = span(elf, section)?;
        budget.charge(info.bytes)?;
        match builder {
            Some(builder) => builder.read_attributes(info)?,
            None if owner.is_none() => read_module_attributes(info, &layout, &mut builders)?,
            None => {}
        }
    }
    Ok(builders
        .into_iter()
        .filter_map(|builder| Some(builder?.finish()))
        .collect())
}

fn read_module_attributes(
    info: Span<'_>,
    layout: &Layout<'_>,
    builders: &mut [Option<Builder<'_>>],
) -> Result<()> {
    use attributes::{FRAME_SIZE, REGISTERS, STACK_SIZE};
    for attribute in attributes(info) {
        let attribute = attribute?;
        if !matches!(attribute.id, FRAME_SIZE | REGISTERS | STACK_SIZE) {
            continue;
        }
        let owner = layout.symbol_owners.get(attribute.word(0)? as usize);
        if let Some(builder) = owner.and_then(|&owner| builders[owner?].as_mut()) {
            let figure = match attribute.id {
                FRAME_SIZE => &mut builder.detail.frame,
                REGISTERS => &mut builder.kernel.registers,
                _ => &mut builder.stack,
            };
            *figure = Some(attribute.word(1)?);
        }
    }
    Ok(())
}

/// A kernel whose figures are still being gathered.
struct Builder<'data> {
    kernel: Kernel<'data>,
    detail: CubinDetail,
    stack: Option<u32>,
    spill_count: u32,
    toolkit_marks_spills: bool,
}

impl<'data> Builder<'data> {
    fn new<C: Class>(elf: &Elf<'data, C>, unit: &Unit<'data>) -> Self {
        let mut detail = CubinDetail {
            symbol_index: unit.symbol_index,
            sm: sm(elf),
            ..CubinDetail::default()
        };
        if !is_abi_8(elf) {
            detail.barriers = (unit.flags >> 20 & 0x7f) as u32;
        }
        let kernel = Kernel {
            code: Some(unit.code),
            footprint: unit.footprint,
            // The attribute, where there is one, also covers the callees.
            registers: Some(unit.info >> 24).filter(|&count| count > 0),
            shared: Some(0),
            args_size: Some(0),
            wave_size: Some(WARP_SIZE),
            ..Kernel::new(unit.name, Detail::Cubin(detail))
        };
        Builder {
            kernel,
            detail,
            stack: None,
            spill_count: 0,
            toolkit_marks_spills: is_abi_8(elf)
                || abi_7_toolkit(elf) >= Some(FIRST_TOOLKIT_TO_MARK_SPILLS),
        }
    }

    fn count_memory<C: Class>(&mut self, elf: &Elf<'data, C>, section: &C::SectionHeader) {
        let size = u32::try_from(section.sh_size(LE).into()).unwrap_or(u32::MAX);
        let name = elf.name_onward(section);
        if name.starts_with(b".nv.shared.") {
            self.kernel.shared = Some(size);
            if self.detail.sm >= 90 && !elf.is_relocatable() && size >= RESERVED_SHARED {
                self.detail.reserved_shared = RESERVED_SHARED;
            }
        } else if name.starts_with(b".nv.constant") {
            self.detail.constant = self.detail.constant.saturating_add(size);
        } else if name.starts_with(b".nv.local.") {
            self.detail.local = size;
        }
    }

    fn read_attributes(&mut self, info: Span<'data>) -> Result<()> {
        let Builder { kernel, detail, .. } = self;
        kernel.encoded_args = Some(EncodedArgs {
            span: info,
            decode: attributes::args,
        });
        for attribute in attributes(info) {
            let attribute = attribute?;
            match attribute.id {
                attributes::MAX_THREADS => {
                    kernel.max_threads = Some(thread_count(attribute.dimensions()?));
                }
                attributes::REQUIRED_THREADS => {
                    kernel.required_threads = Some(attribute.dimensions()?);
                }
                attributes::PARAMETERS_SIZE => kernel.args_size = Some(attribute.number()?),
                attributes::REGISTER_LIMIT => {
                    let limit = attribute.number()?;
                    detail.register_limit = (limit != NO_REGISTER_LIMIT).then_some(limit);
                }
                attributes::CLUSTER => detail.cluster = Some(attribute.dimensions()?),
                attributes::BARRIERS => detail.barriers = attribute.number()?,
                // A linked cubin can mix the work of several toolkits.
                attributes::TOOLKIT => {
                    self.toolkit_marks_spills = attribute.number()? >= FIRST_TOOLKIT_TO_MARK_SPILLS;
                }
                attributes::ANNOTATIONS => {
                    self.spill_count = self.spill_count.saturating_add(attribute.spill_count());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(self) -> Kernel<'data> {
        let (scratch, scratch_is_lower_bound) = match self.stack {
            Some(UNBOUNDED_STACK) => (None, true),
            Some(stack) => (Some(stack), false),
            // Until it is linked, a kernel knows only its own frame.
            None => (self.detail.frame, true),
        };
        let spills_are_known = self.toolkit_marks_spills || self.spill_count > 0;
        Kernel {
            scratch,
            scratch_is_lower_bound,
            spill_instructions: spills_are_known.then_some(self.spill_count),
            max_threads: self
                .kernel
                .required_block_size()
                .or(self.kernel.max_threads),
            detail: Detail::Cubin(self.detail),
            ..self.kernel
        }
    }
}
