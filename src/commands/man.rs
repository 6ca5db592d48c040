use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::{Cli, Status};
use crate::message::quoted;

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  obundle man ~/.local/share/man/man1")]
pub struct Args {
    /// Where to put the pages; created if need be
    dir: PathBuf,
}

pub fn run(args: &Args) -> Result<Status> {
    fs::create_dir_all(&args.dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &args.dir))
        .with_context(|| quoted(&args.dir))?;
    Ok(Status::Done)
}
