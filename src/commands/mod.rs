//! One module per command, each with its `Args` and its `run`.

pub mod completions;
pub mod doctor;
pub mod man;
pub mod shim;
