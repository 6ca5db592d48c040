//! Tests that run the program.

mod bundler;
#[cfg(unix)]
mod disasm;
mod doctor;
mod fields;
mod figures;
mod gate;
mod gpu_filter;
mod inspect;
mod manual;
#[cfg(unix)]
mod packager;
mod released;
mod rewrite;
mod util;
mod versions;
