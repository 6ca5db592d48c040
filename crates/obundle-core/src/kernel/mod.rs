//! Kernels as reports show them.

pub mod demangle;
pub mod figures;
pub mod listing;
pub mod names;
pub mod query;
pub mod rows;
