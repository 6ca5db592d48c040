//! Drop-in mode: the program under the names and with the command lines of LLVM's tools.

pub mod bundler;
pub mod packager;
