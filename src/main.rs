//! obundle: a `clang-offload-bundler`, and an inspector for the GPU code inside binaries.

mod cli;
mod commands;
mod compat;
mod disassembly;
mod duplicates;
mod environment;
mod figure_options;
mod gpus;
mod message;
mod outcome;
mod packager;
mod printable;
mod process;
mod progress;
mod reading;
mod report;
mod status;
mod toolchain;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    match arguments.first() {
        Some(program) if packager::is_wanted(program) => packager::main(&arguments),
        Some(program) if compat::is_wanted(program, arguments.get(1)) => compat::main(&arguments),
        _ => cli::main(arguments),
    }
}
