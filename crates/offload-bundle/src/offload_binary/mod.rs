//! LLVM's `OffloadBinary`, in which the new offload driver keeps device code until it is linked.

mod read;
mod write;

pub(crate) use read::MAGIC;
pub use read::{Image, OffloadBinary};
pub use write::{Builder, NewImage};
