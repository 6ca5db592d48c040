//! This process's variables.

use obundle_core::Options;
use obundle_core::environment::Environment;
pub use obundle_core::environment::{parse_size, with_remedy};

pub const ENVIRONMENT: Environment = Environment(|name| std::env::var_os(name));

pub fn options() -> anyhow::Result<Options> {
    ENVIRONMENT.options().map_err(anyhow::Error::msg)
}
