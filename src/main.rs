//! obundle: a `clang-offload-bundler`, and an inspector for the GPU code inside binaries.

mod cli;
mod commands;
mod compat;
mod coverage;
mod demangle;
mod duplicates;
mod figures;
mod hip_id;
mod input;
mod limits;
mod message;
mod names;
mod output;
mod printable;
mod progress;
mod report;
mod shares;
mod status;
mod sys;
mod toolchain;
mod usage;
mod walk;
mod wording;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    match arguments.first() {
        Some(program) if compat::is_wanted(program, arguments.get(1)) => compat::main(&arguments),
        _ => cli::main(arguments),
    }
}
