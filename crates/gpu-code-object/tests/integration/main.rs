//! Expected values come from the vendors' tools, whose answers are kept beside the fixtures.

mod amdgpu;

mod cubin;
mod damage;
mod descriptor;
mod embedded;
#[path = "../../benches/kernels/generate.rs"]
mod generate;
mod gpu_lists;
mod names;
mod next_step;
mod ptx;
mod runtimes;
mod versions;

use std::path::{Path, PathBuf};

use gpu_code_object::{CodeObject, Kernel, Target};

fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures")
        .join(name)
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn fixture_text(name: &str) -> String {
    String::from_utf8(fixture(name)).unwrap()
}

/// The ELF files inside a host file or bundle, each with all that follows it.
fn embedded(host: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = memchr::memmem::find_iter(host, b"\x7fELF").map(|start| &host[start..]);
    starts.filter(|data| gpu_code_object::Format::detect(data).is_some())
}

fn parse(data: &[u8]) -> CodeObject<'_> {
    CodeObject::parse(data).unwrap()
}

fn kernel<'data>(data: &'data [u8], name: &str) -> Kernel<'data> {
    let kernels = parse(data).kernels().unwrap();
    kernels
        .into_iter()
        .find(|kernel| kernel.name == name)
        .unwrap()
}

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

/// A copy with the first `old` changed to `new`, which has the same length.
fn patched(data: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut data = data.to_vec();
    let start = memchr::memmem::find(&data, old).unwrap();
    data[start..start + old.len()].copy_from_slice(new);
    data
}

/// The number that follows `label` in a tool's output.
fn number_after(text: &str, label: &str) -> Option<u32> {
    let (_, rest) = text.split_once(label)?;
    rest.trim_start()
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
