use std::io::{self, Write};

use anyhow::Result;

use crate::cli::status::Status;

/// Print shell completions
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  obundle completions bash > ~/.local/share/bash-completion/completions/obundle"
)]
pub struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut program: clap::Command) -> Result<Status> {
    // clap_complete panics if a write fails, so it does not get stdout itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "obundle", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Done)
}
