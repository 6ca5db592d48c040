//! Tests that run the program.

mod doctor;
mod inspect;
mod manual;
mod util;
