//! Reads the GPU code inside libraries, objects, archives and wheels as one tree, and rebuilds them.
//!
//! ```no_run
//! for image in obundle_core::open("libtorch_hip.so")?.images() {
//!     let image = image?;
//!     for kernel in image.kernels()? {
//!         println!("{} {} {:?}", image.target_name(), kernel.name, kernel.registers);
//!     }
//! }
//! # Ok::<(), obundle_core::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Go through all images | [`File::images`] |
//! | Do that on all cores, within a memory budget | [`Walk`] |
//! | Move up and down the tree | [`Node`] |
//! | Make a file smaller, or exchange an image | [`shrink`], [`prune`], [`replace`] |
//! | Make other changes | [`Edits`], [`File::rebuild`] |
//!
//! The crate prints nothing, reads no variables of its own, and installs no signal handler and no
//! allocator. Large files are mapped, so on Unix the process gets SIGBUS if another one cuts a file
//! while it is read. Any other change to an input is an [`Error`].

#![deny(missing_docs)]

#[allow(missing_docs, reason = "internal")]
mod environment;
mod error;
mod format;
mod io;
mod job;
mod kernel;
mod options;
mod package;
mod plan;
mod tree;
mod wording;

use std::path::Path;

pub use error::{Cause, Error, FileName, Limit, Location, OverLimit, Result};
pub use format::container::{Compression, Layout};
pub use format::file::{Absence, Checks};
pub use format::image_info::{ImageInfo, Kind};
pub use io::limits::Limits;
pub use io::source::{Bytes, Rope};
pub use job::rewrite::{
    Destination, FileReport, Keep, Report, Selector, Settings, UntouchedReport, prune, replace,
    shrink,
};
pub use options::Options;
pub use options::select::Selection;
pub use plan::{Edit, Edits, Monitor, Rebuilt, Untouched};
pub use tree::walk::{Event, FileEnd, Inspect, Reader, Walk};
pub use tree::{Container, File, Image, Images, Node, Section};
pub use {gpu_code_object, offload_bundle};

/// Opens a file or a directory with the default [`Options`]. `-` is standard input.
pub fn open(path: impl AsRef<Path>) -> Result<File> {
    Options::default().open(path)
}

/// What the `obundle` program and the Python module share with this crate. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub mod check {
        pub use crate::job::check::*;
    }
    pub mod coverage {
        pub use crate::job::coverage::*;
    }
    pub mod demangle {
        pub use crate::kernel::demangle::*;
    }
    pub mod environment {
        pub use crate::environment::*;
    }
    pub mod estimate {
        pub use crate::job::rewrite::{Estimate, estimate};
    }
    pub mod figures {
        pub use crate::kernel::figures::*;
    }
    pub mod hip_id {
        pub use crate::job::coverage::hip_id::*;
    }
    pub mod input {
        pub use crate::error::Resource;
        pub use crate::format::container::fatbin::new_image;
        pub use crate::format::skip_zeros;
        pub use crate::io::limits::Budget;
        pub use crate::io::source::{CHUNK_LEN, Spool, Stream, open_member, with_suspect_file};
    }
    pub mod names {
        pub use crate::kernel::names::*;
    }
    pub mod os {
        pub use crate::error::without_code;
        pub use crate::io::os::{cores, is_same_file, path_from_bytes};
    }
    pub mod output {
        pub use crate::io::output::{
            Batch, Mode, Output, before_first_temporary, remove_temporaries,
        };
    }
    pub mod response_file {
        pub use crate::io::response_file::*;
    }
    pub mod rows {
        pub use crate::kernel::rows::*;
    }
    pub mod shares {
        pub use crate::format::shares::Shares;
    }
    pub mod wording {
        pub use crate::wording::*;
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
