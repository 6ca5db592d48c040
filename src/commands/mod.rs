//! One module per command, each with its `Args` and its `run`.

pub mod bundle;
pub mod check;
pub mod completions;
pub mod diff;
pub mod disasm;
pub mod doctor;
pub mod kernels;
pub mod list;
pub mod man;
pub mod rewrite;
pub mod shim;
pub mod size;
pub mod unbundle;
pub mod verify;
