//! The native command line: a module for each command, with its `Args` and its `run`, and what they share.

mod bundle;
mod check;
mod completions;
mod diff;
mod disasm;
mod doctor;
mod kernels;
mod list;
mod man;
mod rewrite;
mod shim;
mod size;
mod unbundle;
mod verify;

mod figure_options;
mod gpus;
mod outcome;
mod reading;
mod report;
mod status;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use obundle_core::kernel::demangle;

use crate::cli::report::fields;
use crate::cli::status::Status;
use crate::process::message;

const LONG_VERSION: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    "\nstands in for clang-offload-bundler version 22.1.8"
);

/// Bundle, inspect and shrink the AMD and NVIDIA GPU code inside binaries
#[derive(Parser)]
#[command(name = "obundle", version, long_version = LONG_VERSION, max_term_width = 100)]
#[command(mut_subcommands = fields::add_option)]
#[command(after_help = "\
obundle also takes the arguments of clang-offload-bundler: see `obundle -help`.

Exit status: 0 done, 1 a finding (a failed check, damage, no match), 2 bad usage or unreadable input.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Bundle(bundle::Args),
    Unbundle(unbundle::Args),
    List(list::Args),
    Kernels(kernels::Args),
    Disasm(disasm::Args),
    Check(check::Args),
    Size(size::Args),
    Diff(diff::Args),
    Verify(verify::Args),
    Shrink(rewrite::shrink::Args),
    Prune(rewrite::prune::Args),
    Replace(rewrite::replace::Args),
    Doctor(doctor::Args),
    Shim(shim::Args),
    Completions(completions::Args),
    Man(man::Args),
}

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    // As LLVM's bundler does, since a build may have lost its arguments on the way here.
    if arguments.len() <= 1 {
        anstream::eprint!("{}", Cli::command().render_help().ansi());
        return ExitCode::FAILURE;
    }
    let matches = Cli::command().try_get_matches_from(&arguments);
    let matches = matches.unwrap_or_else(|mut error| {
        if error.kind() == ErrorKind::InvalidSubcommand && Path::new(&arguments[1]).exists() {
            let tip = "to see what device code a file holds, put 'list' before it";
            error.insert(
                ContextKind::Suggested,
                ContextValue::StyledStrs(vec![tip.into()]),
            );
        }
        error.exit()
    });
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    fields::choose(&matches);
    crate::process::set_up(Status::Trouble as u8);
    let status = run(cli.command).unwrap_or_else(|error| {
        if message::is_closed_pipe(&error) {
            return if message::has_erred() {
                Status::Trouble
            } else {
                Status::Done
            };
        }
        message::error(message::describe(&error));
        Status::Trouble
    });
    if demangle::has_given_up() {
        message::warning("some names were too much for the demangler, and are left mangled");
    }
    ExitCode::from(status as u8)
}

fn run(command: Command) -> Result<Status> {
    match command {
        Command::Bundle(args) => bundle::run(&args),
        Command::Unbundle(args) => unbundle::run(&args),
        Command::List(args) => list::run(&args),
        Command::Kernels(args) => kernels::run(&args),
        Command::Disasm(args) => disasm::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Size(args) => size::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Shrink(args) => rewrite::shrink::run(&args),
        Command::Prune(args) => rewrite::prune::run(&args),
        Command::Replace(args) => rewrite::replace::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Shim(args) => shim::run(&args),
        Command::Completions(args) => completions::run(&args, Cli::command()),
        Command::Man(args) => man::run(&args, Cli::command()),
    }
}
