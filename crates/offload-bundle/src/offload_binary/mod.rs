//! LLVM's `OffloadBinary`, in which the new offload driver keeps device code until it is linked.

mod read;
mod record;
mod write;

pub use read::{Image, OffloadBinary};
pub(crate) use record::MAGIC;
pub use record::Record;
pub use write::{Builder, NewImage, compress};
