//! Kernels' instructions, as the vendors' disassemblers print them.

mod amdgpu;
mod cubin;
mod ptx;

use gpu_code_object::{CodeObject, Format, Kernel, Vendor};

use crate::error::Cause;
use crate::wording::printable::Printable;

/// Keeps a tool's command line short, and its output in bounds.
const KERNELS_PER_RUN: usize = 256;
/// Stands for an operand that depends on where code or data lies.
const ADDRESS: &str = "<address>";

/// Reads a disassembler's output, or says what is wrong with it.
pub type Parse<'a> = dyn Fn(&str) -> Result<Vec<Listing>, Cause> + 'a;

/// The caller's way to run `llvm-objdump` for AMD and `nvdisasm` for NVIDIA. This crate starts no program.
pub trait Disassemblers: Sync {
    /// Runs the vendor's tool on a file that holds `input`, and gives what `parse` makes of its output.
    fn run(
        &self,
        vendor: Vendor,
        arguments: &[String],
        input: &[u8],
        parse: &Parse<'_>,
    ) -> Result<Vec<Listing>, Cause>;
}

/// A listing for each of `kernels`, which are from `object`, which was parsed from `data`.
pub fn list(
    tools: &dyn Disassemblers,
    object: &CodeObject<'_>,
    data: &[u8],
    kernels: &[Kernel<'_>],
) -> Result<Vec<Listing>, Cause> {
    let mut listings = Vec::new();
    let alike = kernels.chunk_by(|a, b| a.wave_size == b.wave_size);
    for kernels in alike.flat_map(|kernels| kernels.chunks(KERNELS_PER_RUN)) {
        listings.extend(match object.format() {
            Format::Amdgpu => amdgpu::list(tools, object.target(), data, kernels)?,
            Format::Cubin => cubin::list(tools, &data[..object.len()], kernels)?,
            _ => kernels.iter().map(ptx::list).collect(),
        });
    }
    Ok(listings)
}

fn no_instructions() -> Cause {
    Cause::unsupported("printed no instructions")
}

/// One kernel's instructions, in a form to read and a form to compare.
#[derive(Debug, Default)]
pub struct Listing {
    /// With offsets and labels.
    pub shown: String,
    /// Without all that changes when an instruction only moves, or the kernel is renamed.
    pub comparable: String,
}

impl Listing {
    fn show(&mut self, line: &str) {
        self.shown.extend([&printable(line), "\n"]);
    }

    fn show_instruction(&mut self, offset: u64, text: &str) {
        self.show(&format!("  {offset:04x}  {text}"));
    }

    fn compare(&mut self, line: &str) {
        self.comparable.extend([&printable(line), "\n"]);
    }
}

/// Like [`Printable`], but code is laid out with tabs.
fn printable(line: &str) -> String {
    let parts = line.split('\t').map(|part| Printable(part).to_string());
    parts.collect::<Vec<_>>().join("\t")
}

/// `text` without the number, such as `12` or `3_4`, that follows each `prefix`.
fn without_numbers_after(text: &str, prefix: &str) -> String {
    let is_number = |c: char| c.is_ascii_digit() || c == '_';
    let parts = text
        .split(prefix)
        .enumerate()
        .map(|(index, part)| match index {
            0 => part,
            _ => part.trim_start_matches(is_number),
        });
    parts.collect::<Vec<_>>().join(prefix)
}
