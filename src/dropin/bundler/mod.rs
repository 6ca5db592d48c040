//! Drop-in mode: the command line, outputs and messages of `clang-offload-bundler`.
//!
//! Scripts match LLVM's error texts, so their wording and their order are interface.

mod archive;
mod arguments;
mod bundle;
mod expansion;
mod extract;
mod job;
mod part;
mod source;
pub mod syntax;
mod unbundle;
mod verbose;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use obundle_core::io::output::Batch;

use crate::process::message;
use arguments::Parsed;
pub use arguments::has_option;
pub use expansion::expand;
use job::{Action, Job};

pub const NAME: &str = crate::toolchain::shim::BUNDLER;

/// TensileLite looks for the word `version` and three numbers.
const VERSION: &str = concat!(
    "clang-offload-bundler version 22.1.8 (compatible; obundle ",
    env!("CARGO_PKG_VERSION"),
    ")\n"
);

/// The name that the program was called by, such as `x86_64-linux-clang-offload-bundler-19.exe`.
pub struct ProgramName {
    /// In lower case, without the directory, the version and `.exe`.
    stem: String,
    /// The major version.
    pub version: Option<u64>,
}

impl ProgramName {
    pub fn of(program: &OsStr) -> ProgramName {
        let name = Path::new(program).file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".exe").unwrap_or(&name);
        let is_version = |suffix: &str| suffix.chars().all(|c| c.is_ascii_digit() || c == '.');
        let versioned = name.rsplit_once('-').filter(|pair| is_version(pair.1));
        let (stem, version) = versioned.unwrap_or((name, ""));
        ProgramName {
            stem: stem.to_owned(),
            version: version
                .split('.')
                .next()
                .and_then(|major| major.parse().ok()),
        }
    }

    pub fn is(&self, tool: &str) -> bool {
        self.stem.ends_with(tool)
    }
}

/// Whether the program's name or its first argument asks for this mode.
pub fn is_wanted(program: &OsStr, first: Option<&OsString>) -> bool {
    ProgramName::of(program).is(NAME)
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
    exit_code(match arguments::parse(&arguments[1..]) {
        Parsed::Help => print(include_str!("help.txt")),
        Parsed::Version => print(VERSION),
        Parsed::Arguments(arguments) => Job::new(*arguments).and_then(|job| run(&job)),
        Parsed::Errors(errors) => return refuse(NAME, &errors),
    })
}

/// Reports what is wrong with the command line of `tool`.
pub fn refuse(tool: &str, errors: &[String]) -> ExitCode {
    for error in errors {
        message::print_line(format_args!("{tool}: {error}"));
    }
    ExitCode::FAILURE
}

/// Reports a failure as LLVM's programs do.
pub fn exit_code(result: Result<()>) -> ExitCode {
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
