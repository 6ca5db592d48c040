//! Drop-in mode: the command line, outputs and messages of `clang-offload-bundler`.
//!
//! Scripts match LLVM's error texts, so their wording and their order are interface.

mod archive;
mod arguments;
mod bundle;
mod extract;
mod job;
mod part;
mod source;
mod unbundle;
mod verbose;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use obundle_core::internal::output::Batch;

use crate::message;
use arguments::Parsed;
use job::{Action, Job};

pub const NAME: &str = "clang-offload-bundler";

/// TensileLite looks for the word `version` and three numbers.
const VERSION: &str = concat!(
    "clang-offload-bundler version 22.1.8 (compatible; obundle ",
    env!("CARGO_PKG_VERSION"),
    ")\n"
);

/// Whether the program's name or its first argument asks for this mode.
pub fn is_wanted(program: &OsStr, first: Option<&OsString>) -> bool {
    let name = Path::new(program)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = name.strip_suffix(".exe").unwrap_or(&name);
    let is_version = |suffix: &str| {
        suffix
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    let name = name
        .rsplit_once('-')
        .filter(|pair| is_version(pair.1))
        .map_or(name, |pair| pair.0);
    name.ends_with(NAME)
        || first.is_some_and(|first| {
            matches!(first.as_encoded_bytes().first(), Some(b'-' | b'@'))
                && !["-h", "--help", "-V", "--version"]
                    .iter()
                    .any(|own| first == own)
        })
}

pub fn main(arguments: &[OsString]) -> ExitCode {
    message::set_program(arguments[0].to_string_lossy().into_owned());
    crate::process::set_up(1);
    let print = |text: &str| Ok(io::stdout().write_all(text.as_bytes())?);
    let result = match arguments::parse(&arguments[1..]) {
        Parsed::Help => print(include_str!("help.txt")),
        Parsed::Version => print(VERSION),
        Parsed::Arguments(arguments) => Job::new(*arguments).and_then(|job| run(&job)),
        Parsed::Errors(errors) => {
            errors
                .iter()
                .for_each(|error| message::print_line(format_args!("{NAME}: {error}")));
            return ExitCode::FAILURE;
        }
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    if !message::is_closed_pipe(&error) {
        message::error(message::describe(&error));
    }
    if let Some(missing) = error.downcast_ref::<unbundle::Missing>() {
        message::note(&missing.note);
    }
    ExitCode::FAILURE
}

fn run(job: &Job) -> Result<()> {
    let outputs = match job.action {
        Action::Bundle => bundle::run(job)?,
        Action::Unbundle => unbundle::run(job)?,
        Action::UnbundleArchive => archive::run(job)?,
        Action::List => unbundle::list(job).map(|()| Batch::default())?,
    };
    Ok(outputs.commit()?)
}
