//! How many waves of a kernel the hardware holds at once, and what would make it more.

mod amdgpu;
mod cuda;
mod model;
mod next_step;
mod outcome;

pub(crate) use self::amdgpu::Hardware;
pub(crate) use self::cuda::{RESERVED_SHARED, WARP_SIZE};
pub(crate) use self::model::{Model, Unit};
pub use self::next_step::{NextStep, Saving};
pub(crate) use self::outcome::Usage;
pub use self::outcome::{Launch, Limiter, Occupancy};
