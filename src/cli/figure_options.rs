//! The options that concern a kernel's figures.

use gpu_code_object::Launch;

use crate::process::environment::parse_size;

/// What occupancy depends on that is not in the file.
#[derive(clap::Args, Clone, Copy)]
pub struct LaunchOptions {
    /// Work out occupancy for blocks of N threads [default: Triton's own, or the best for each kernel]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    block_size: Option<u32>,
    /// Work out occupancy with this much dynamic shared memory per block
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = parse_size)]
    dynamic_shared: u64,
}

impl LaunchOptions {
    pub fn launch(self) -> Launch {
        Launch::new(
            self.block_size,
            self.dynamic_shared.try_into().unwrap_or(u32::MAX),
        )
    }
}
