//! Files that hold other files.

pub mod ar;
mod codec;
pub mod compressed;
pub mod deb;
pub mod image;
mod stack;
pub mod tar;
pub mod tarball;
pub mod unread;
pub mod zip;
