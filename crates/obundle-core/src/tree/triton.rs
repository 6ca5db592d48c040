//! The launch that Triton records in `NAME.json`, beside each kernel that it compiles.
//!
//! All of a Triton kernel's shared memory is dynamic, so its code object says that it uses none.

use gpu_code_object::Kernel;
use serde::Deserialize;

use super::File;
use crate::io::text;

/// A longer file is something else.
const MAX_LEN: u64 = 1 << 20;

#[derive(Deserialize)]
struct Metadata {
    name: String,
    num_warps: u32,
    shared: u32,
}

fn metadata(file: &File) -> Option<Metadata> {
    let name = file.location().file_name();
    let stem = name
        .strip_suffix(".hsaco")
        .or(name.strip_suffix(".cubin"))?;
    let json = file.beside(&format!("{stem}.json"), MAX_LEN)?;
    serde_json::from_reader(text::reader(&json[..])).ok()
}

/// Gives its launch to the kernel of the code object `file` that has one.
pub(super) fn set_launch(file: &File, kernels: &mut [Kernel<'_>]) {
    let Some(metadata) = metadata(file) else {
        return;
    };
    if let Some(kernel) = kernels.iter_mut().find(|it| it.name == metadata.name)
        && let Some(wave_size) = kernel.wave_size
    {
        kernel.set_launch(
            metadata.num_warps.saturating_mul(wave_size),
            metadata.shared,
        );
    }
}
