//! AMD's instructions, from `llvm-objdump`.
//!
//! The tool gets an ELF file with nothing but the wanted kernels' code. That is quick however large
//! the code object is, and works without symbols and for the old versions that LLVM now refuses.

use gpu_code_object::{Kernel, Target, Vendor};

use super::{ADDRESS, Disassemblers, Listing, no_instructions};
use crate::error::Cause;

const HEADER_LEN: usize = 64;
const SECTION_HEADER_LEN: u16 = 64;
const SECTION_NAMES: &[u8] = b"\0.text\0\0";

pub fn list(
    tools: &dyn Disassemblers,
    target: &Target,
    data: &[u8],
    kernels: &[Kernel<'_>],
) -> Result<Vec<Listing>, Cause> {
    if let Some(Kernel { name, .. }) = kernels.iter().find(|kernel| kernel.code.is_none()) {
        let problem = format!("the file does not say where the code of {name} is");
        return Err(Cause::Unsupported(problem));
    }
    let codes: Vec<_> = kernels.iter().filter_map(|kernel| kernel.code).collect();
    let processor = target.processor();
    let mut arguments = vec![
        "-d".to_owned(),
        "-z".to_owned(),
        format!("--mcpu={processor}"),
    ];
    // It decides whether a lane mask is one register or two.
    if kernels[0].wave_size == Some(64) && processor.starts_with("gfx1") {
        arguments.push("--mattr=+wavefrontsize64".to_owned());
    }
    let input = elf_of(&data[..HEADER_LEN], &codes);
    tools.run(Vendor::Amd, &arguments, &input, &|output| {
        if output.contains("is not a recognized processor") {
            let problem = format!("does not know {processor}; install a newer LLVM");
            return Err(Cause::Unsupported(problem));
        }
        let mut sections = output.split("Disassembly of section").skip(1);
        let listings = codes.iter().map(|code| match code {
            [] => Some(Listing::default()),
            _ => sections
                .next()
                .map(parse)
                .filter(|listing| !listing.shown.is_empty()),
        });
        listings.collect::<Option<_>>().ok_or_else(no_instructions)
    })
}

/// A relocatable file for the same processor as `header`, with a section for each of `codes`.
fn elf_of(header: &[u8], codes: &[&[u8]]) -> Vec<u8> {
    const ET_REL: u16 = 1;
    const SHT_PROGBITS: u32 = 1;
    const SHT_STRTAB: u32 = 3;
    const ALLOCATED_CODE: u64 = 6;

    let mut file = header.to_vec();
    let mut table = vec![0; SECTION_HEADER_LEN.into()];
    let texts = codes
        .iter()
        .map(|code| (1, SHT_PROGBITS, ALLOCATED_CODE, *code));
    for (name, kind, flags, contents) in
        [(0, SHT_STRTAB, 0, SECTION_NAMES)].into_iter().chain(texts)
    {
        table.extend([name, kind].map(u32::to_le_bytes).concat());
        let (offset, size) = (file.len() as u64, contents.len() as u64);
        table.extend(
            [flags, 0, offset, size, 0, 1, 0]
                .map(u64::to_le_bytes)
                .concat(),
        );
        file.extend(contents);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let (table_at, count) = (file.len() as u64, codes.len() as u16 + 2);
    file[16..18].copy_from_slice(&ET_REL.to_le_bytes());
    // The entry point, and the offsets of the two header tables.
    file[24..48].copy_from_slice(&[0, 0, table_at].map(u64::to_le_bytes).concat());
    // The size and number of each table's entries, and the index of the names.
    file[54..64].copy_from_slice(
        &[0, 0, SECTION_HEADER_LEN, count, 1]
            .map(u16::to_le_bytes)
            .concat(),
    );
    file.extend(table);
    file
}

/// Reads lines such as `s_branch 5  // 000000000030: BF820005 <.text+0x48>`.
fn parse(section: &str) -> Listing {
    let mut listing = Listing::default();
    let mut offsets = PcOffsets::default();
    for (text, comment) in section.lines().filter_map(|line| line.split_once("//")) {
        let offset = comment
            .split_once(':')
            .map(|(offset, _)| u64::from_str_radix(offset.trim(), 16));
        let (Some(Ok(offset)), text) = (offset, text.trim()) else {
            continue;
        };
        match branch_target(comment) {
            Some(target) => {
                listing.show_instruction(offset, &format!("{text}  // to {target:04x}"))
            }
            None => listing.show_instruction(offset, text),
        }
        let is_branch = ["s_branch", "s_cbranch", "s_call_"]
            .iter()
            .any(|start| text.starts_with(start));
        let is_address = offsets.is_added_by(text) || is_branch;
        match text
            .rsplit_once(' ')
            .filter(|(_, last)| is_address && !last.starts_with(['s', 'v']))
        {
            Some((start, _)) => listing.compare(&format!("{start} {ADDRESS}")),
            None => listing.compare(text),
        }
    }
    listing
}

fn branch_target(comment: &str) -> Option<u64> {
    let (_, place) = comment.trim_end().strip_suffix('>')?.split_once('<')?;
    place
        .split_once("+0x")
        .map_or(Some(0), |(_, offset)| u64::from_str_radix(offset, 16).ok())
}

/// Functions and globals are reached by `s_getpc_b64`, and then an addition to each half of its result.
#[derive(Default)]
struct PcOffsets {
    /// The registers that still wait for their addition.
    pending: Vec<String>,
}

impl PcOffsets {
    /// Takes the next instruction, and tells whether its last operand is such an offset.
    fn is_added_by(&mut self, instruction: &str) -> bool {
        let (opcode, operands) = instruction.split_once(' ').unwrap_or_default();
        if matches!(opcode, "s_getpc_b64" | "s_get_pc_i64") {
            let halves = operands.trim_matches(['s', '[', ']']).split(':');
            self.pending = halves.map(|number| format!("s{number}")).collect();
            self.pending.push(operands.to_owned());
            return false;
        }
        let written = operands.split(',').next().unwrap_or_default();
        let position = self.pending.iter().position(|register| register == written);
        let Some(position) = position.filter(|_| opcode.starts_with("s_add")) else {
            // From gfx12 the upper half is sign-extended first.
            self.pending
                .retain(|register| register != written || opcode == "s_sext_i32_i16");
            return false;
        };
        self.pending.remove(position);
        true
    }
}
