//! LLVM's `OffloadBinary`, in which the new offload driver keeps device code until it is linked.

mod read;
mod record;
mod write;

pub(crate) use read::MAGIC;
pub use read::{Image, OffloadBinary};
pub use record::Record;
pub use write::{Builder, NewImage};
