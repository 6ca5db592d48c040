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
//! | Judge, weigh or compare files, as the commands do | [`job`] |
//! | Make a file smaller, or exchange an image | [`shrink`], [`prune`], [`replace`] |
//! | Make other changes | [`Plan`], [`File::rebuild`] |
//!
//! The crate prints nothing, reads no variables of its own, and installs no signal handler and no
//! allocator. Large files are mapped, so on Unix the process gets SIGBUS if another one cuts a file
//! while it is read. Any other change to an input is an [`Error`].

#![deny(missing_docs)]

pub mod environment;
mod error;
pub mod format;
pub mod io;
pub mod job;
pub mod kernel;
pub mod library;
mod options;
mod package;
mod plan;
mod tree;
pub mod wording;

use std::path::Path;

pub use error::{
    Cause, Error, FileName, Limit, Location, OverLimit, Refusal, Resource, Result, without_code,
};
pub use format::container::{Compression, Layout};
pub use format::file::{Absence, Checks};
pub use format::image_info::{ImageInfo, Kind};
pub use io::limits::Limits;
pub use io::source::{Bytes, Rope};
pub use job::rewrite::{
    Destination, Extra, FileReport, Keep, Replacement, Report, Selector, Settings, UntouchedReport,
    prune, replace, shrink,
};
pub use options::Options;
pub use options::select::{Miss, Selection};
pub use plan::{EditableContainer, EditableFile, Monitor, Outcome, Plan, Rebuilt};
pub use tree::walk::{Event, FileEnd, Inspect, Reader, Walk};
pub use tree::{Container, File, Image, Images, Node, Section};
pub use {gpu_code_object, offload_bundle};

/// Opens a file or a directory with the default [`Options`]. `-` is standard input.
pub fn open(path: impl AsRef<Path>) -> Result<File> {
    Options::default().open(path)
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
