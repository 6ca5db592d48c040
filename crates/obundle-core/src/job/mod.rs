//! Whole tasks, each of which is one call.

#[allow(missing_docs, reason = "to be documented")]
pub mod check;
#[allow(missing_docs, reason = "to be documented")]
pub mod coverage;
mod reading;
pub mod rewrite;

pub use reading::narrowed;
