//! Kernels as reports show them.

pub mod demangle;
#[allow(missing_docs, reason = "to be documented")]
pub mod figures;
pub mod names;
#[allow(missing_docs, reason = "to be documented")]
pub mod rows;
