//! Tests that run the program.

mod doctor;
mod util;
