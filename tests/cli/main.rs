//! Tests that run the program.

mod doctor;
