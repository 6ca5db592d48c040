//! obundle: a `clang-offload-bundler`, and an inspector for the GPU code inside binaries.

mod cli;
mod dropin;
mod process;
mod toolchain;

use std::process::ExitCode;

use dropin::{bundler, packager};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    match arguments.first() {
        Some(program) if packager::is_wanted(program) => packager::main(&arguments),
        Some(program) if bundler::is_wanted(program, arguments.get(1)) => bundler::main(&arguments),
        _ => cli::main(arguments),
    }
}
