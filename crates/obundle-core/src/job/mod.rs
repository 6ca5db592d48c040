//! Whole tasks, each of which is one call.

pub mod bundle;
pub mod check;
mod copies;
pub(crate) mod coverage;
pub mod diff;
mod owners;
mod reading;
pub mod rewrite;
pub mod size;
pub mod unbundle;
pub mod verify;

pub use reading::{Remarks, narrowed};
