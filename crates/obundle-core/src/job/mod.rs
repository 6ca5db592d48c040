//! Whole tasks, each of which is one call.

#[allow(missing_docs, reason = "internal")]
pub mod check;
#[allow(missing_docs, reason = "internal")]
pub mod coverage;
pub mod rewrite;
