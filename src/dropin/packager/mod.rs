//! Drop-in mode for `llvm-offload-binary`, which was `clang-offload-packager` up to LLVM 21.

mod arguments;
mod extract;
mod kinds;
mod pack;
mod source;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use obundle_core::io::os::path_from_bytes;

use crate::dropin::bundler::{self, ProgramName};
use crate::process::message;
use crate::toolchain::shim::{OLD_PACKAGER, PACKAGER};
use arguments::{Arguments, Parsed};
use kinds::Llvm;

const HELP: &str = include_str!("help.txt");
const VERSION: &str = concat!(
    "llvm-offload-binary version 22.1.8 (compatible; obundle ",
    env!("CARGO_PKG_VERSION"),
    ")\n"
);

/// Whether the program's name asks for this mode.
pub fn is_wanted(program: &OsStr) -> bool {
    let name = ProgramName::of(program);
    name.is(PACKAGER) || name.is(OLD_PACKAGER)
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    message::set_program(arguments[0].to_string_lossy().into_owned());
    crate::process::set_up(1);
    let parsed = match bundler::expand(&arguments[1..]) {
        Ok(words) => arguments::parse(&words, message::program()),
        Err(error) => Parsed::Errors(vec![error]),
    };
    bundler::exit_code(match parsed {
        Parsed::Help => print(HELP),
        Parsed::Version => print(VERSION),
        Parsed::Arguments(given) => run(&given, &arguments[0]),
        Parsed::Errors(errors) => return bundler::refuse(PACKAGER, &errors),
    })
}

fn run(arguments: &Arguments, program: &OsStr) -> Result<()> {
    let llvm = Llvm::of(program);
    let (outputs, listing) = match (&arguments.input[..], &arguments.output[..]) {
        ([], []) => return print(HELP),
        ([], output) => (
            pack::run(arguments, &path_from_bytes(output), llvm)?,
            String::new(),
        ),
        (input, []) => extract::run(arguments, &path_from_bytes(input), llvm)?,
        _ => bail!(
            "Packaging to an output file and extracting from an input file are mutually exclusive."
        ),
    };
    outputs.commit()?;
    print(&listing)
}

fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}
