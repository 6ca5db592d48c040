//! GPUs and their runtimes as users name them.

use anyhow::{Error, Result};
use gpu_code_object::{DriverVersion, Gpu, RocmVersion};
use obundle_core::Keep;
pub use obundle_core::job::check::assumption;
use obundle_core::job::check::under;

use crate::process::environment::ENVIRONMENT;

pub fn parse_gpus(lists: &[String]) -> Result<Vec<Gpu>> {
    ENVIRONMENT.gpus(lists).map_err(Error::msg)
}

pub fn parse_keep(lists: &[String]) -> Result<Keep> {
    ENVIRONMENT.keep(lists).map_err(Error::msg)
}

/// The runtimes that code is to be judged for.
#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Runtimes {
    /// The oldest ROCm to be served [default: the newest]
    #[arg(long, value_name = "X.Y")]
    pub rocm: Option<RocmVersion>,
    /// The oldest NVIDIA driver to be served [default: the newest, or that of a native GPU]
    #[arg(long, value_name = "N")]
    pub driver: Option<DriverVersion>,
}

impl Runtimes {
    pub fn apply(self, gpu: Gpu) -> Gpu {
        under(gpu, self.rocm, self.driver)
    }
}
