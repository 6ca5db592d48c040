//! Tests that run the program.

mod bundler;
mod doctor;
mod inspect;
mod manual;
#[cfg(unix)]
mod packager;
mod rewrite;
mod util;
mod versions;
