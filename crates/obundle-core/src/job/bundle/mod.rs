//! Joins code objects into a container that HIP or CUDA can load.

mod containers;
pub mod duplicates;
mod input;

use std::path::Path;

use offload_bundle::compressed;

use crate::error::{Location, Result};
use crate::io::output::{Batch, Mode, Output};
use duplicates::Policy;
pub use input::{Input, Warn};

/// The container to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// clang's, which HIP loads.
    Bundle {
        /// zstd's level, if it is to be compressed.
        level: Option<i32>,
        /// The compressed header's version. The default is 2 if the sizes fit.
        version: Option<u16>,
    },
    /// NVIDIA's, which CUDA loads.
    Fatbin {
        /// zstd's level, if its images are to be compressed.
        level: Option<i32>,
    },
    /// LLVM's, which its new offload driver links.
    OffloadBinary,
}

/// Writes `inputs` to `output`, which may be `-`. `warn` is told of what a runtime would not load.
pub fn bundle(
    inputs: Vec<Input>,
    output: &Path,
    format: Format,
    policy: Policy,
    warn: &Warn<'_>,
) -> Result<()> {
    let location = Location::of_path(output);
    let contents = match format {
        Format::Bundle { level, .. } => {
            containers::bundle(inputs, policy, level.is_some(), &location, warn)?
        }
        Format::Fatbin { level } => containers::fatbin(inputs, policy, level, warn)?,
        Format::OffloadBinary => containers::offload_binary(inputs, policy, warn)?,
    };
    let mut output = Output::create(output, Mode::Usual)?;
    if let Format::Bundle {
        level: Some(level),
        version,
    } = format
    {
        let mut options = compressed::Options::default();
        options.level = level;
        options.version = version;
        output.write_compressed(&contents, options)?;
    } else {
        output.write_rope(&contents)?;
    }
    // Windows does not replace a file that is mapped, and the output may be one of the inputs.
    drop(contents);
    Batch::from(output).commit()
}
