//! PTX: its header, and where each function starts and ends.
//!
//! Instructions are not parsed. PTX has unlimited virtual registers, so they
//! would say nothing about resources.

mod extent;
mod header;
mod lexer;
mod reader;

pub(crate) use self::extent::{VERSION_DIRECTIVE, opens_module, whole_module};
pub(crate) use self::header::{ends_before_version, has_version_line};
pub(crate) use self::reader::Ptx;
