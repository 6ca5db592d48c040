//! Tests that run the program.

mod bundler;
#[cfg(unix)]
mod disasm;
mod doctor;
mod fields;
mod gate;
mod inspect;
mod manual;
#[cfg(unix)]
mod packager;
mod rewrite;
mod util;
mod versions;
