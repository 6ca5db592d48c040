//! Files that hold other files.

pub mod ar;
pub mod compressed;
pub mod deb;
mod streamed;
pub mod tar;
pub mod unread;
pub mod zip;
