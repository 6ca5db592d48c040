//! Tests that run the program.

mod bundler;
mod doctor;
mod inspect;
mod manual;
mod util;
mod versions;
