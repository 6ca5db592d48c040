//! Bytes on their way in and out, and the limits on them.

pub mod limits;
pub mod os;
pub mod output;
pub mod response_file;
pub mod source;
pub mod text;
