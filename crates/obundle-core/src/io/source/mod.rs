//! Input bytes, whether they come from a file, a pipe or a decompressor.

mod bytes;
mod mapping;
mod open;
mod rope;
mod spare;
mod spool;
mod stream;

pub use bytes::{Bytes, CHUNK_LEN};
pub use mapping::with_suspect_file;
pub use open::open_member;
pub(crate) use rope::Piece;
pub use rope::Rope;
pub(crate) use spare::{recycle, spare_buffer};
pub use spool::Spool;
pub use stream::Stream;
