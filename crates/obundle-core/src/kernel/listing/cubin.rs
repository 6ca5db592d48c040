//! NVIDIA's instructions, from `nvdisasm`, which is told the wanted kernels' symbols.

use std::collections::HashMap;

use gpu_code_object::{Detail, Kernel, Vendor};

use super::{ADDRESS, Disassemblers, Listing, no_instructions, without_numbers_after};
use crate::error::Cause;

pub fn list(
    tools: &dyn Disassemblers,
    data: &[u8],
    kernels: &[Kernel<'_>],
) -> Result<Vec<Listing>, Cause> {
    let symbols = kernels.iter().filter_map(|kernel| match kernel.detail {
        Detail::Cubin(detail) => Some(detail.symbol_index.to_string()),
        _ => None,
    });
    let arguments = [
        "-c".to_owned(),
        "-fun".to_owned(),
        symbols.collect::<Vec<_>>().join(","),
    ];
    tools.run(Vendor::Nvidia, &arguments, data, &|output| {
        let sections = output.split(".section\t.text.").skip(1);
        let sections: HashMap<_, _> = sections.filter_map(|text| text.split_once(",\"")).collect();
        let listings = kernels
            .iter()
            .map(|kernel| Some(parse(sections.get(kernel.name)?, kernel.name)));
        listings.collect::<Option<_>>().ok_or_else(no_instructions)
    })
}

/// Reads labels, and lines such as `/*0010*/  MOV R4, 0x40 ;`.
fn parse(section: &str, name: &str) -> Listing {
    let mut listing = Listing::default();
    let mut instructions = Vec::new();
    for line in section.lines().map(str::trim) {
        let parts = line
            .strip_prefix("/*")
            .and_then(|rest| rest.split_once("*/"));
        if let Some((offset, text)) = parts
            && let Ok(offset) = u64::from_str_radix(offset, 16)
        {
            let words: Vec<_> = text.trim_end_matches(';').split_whitespace().collect();
            let text = words.join(" ");
            listing.show_instruction(offset, &text);
            instructions.push((offset, text));
        } else if line.ends_with(':') && line.starts_with(['.', '$']) && !line.starts_with(".text.")
        {
            listing.show(line);
        }
    }
    // These pad the section to its alignment.
    while instructions.pop_if(|(_, text)| text == "NOP").is_some() {}
    mask_return_addresses(&mut instructions);
    for (_, text) in instructions {
        let text = text
            .replace(&format!("({name})"), "(kernel)")
            .replace(&format!("${name}$"), "$kernel$");
        let text = without_numbers_after(&text, ".L_x");
        listing.compare(&without_numbers_after(&text, "$__internal"));
    }
    listing
}

/// A caller moves the offset of the instruction after its call into a register.
fn mask_return_addresses(instructions: &mut [(u64, String)]) {
    let (mut next_offset, mut operand) = (0, None);
    for (offset, text) in instructions.iter_mut().rev() {
        if text.contains("CALL.") {
            operand = Some(format!(", {next_offset:#x}"));
        } else if text.contains("MOV")
            && let Some(start) = operand
                .as_ref()
                .and_then(|operand| text.strip_suffix(operand))
        {
            (*text, operand) = (format!("{start}, {ADDRESS}"), None);
        }
        next_offset = *offset;
    }
}
