use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use obundle_core::io::output::{Batch, Mode, Output};

use crate::cli::status::Status;
use crate::process::message::quoted;

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  obundle man ~/.local/share/man/man1")]
pub struct Args {
    /// Where to put the pages; created if need be
    dir: PathBuf,
}

pub fn run(args: &Args, program: clap::Command) -> Result<Status> {
    fs::create_dir_all(&args.dir).with_context(|| quoted(&args.dir))?;
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let mut batch = Batch::default();
    for (rank, command) in program.get_subcommands().chain([&program]).enumerate() {
        let page = clap_mangen::Man::new(command.clone());
        let path = args.dir.join(page.get_filename());
        let mut output = Output::create(&path, Mode::Usual)?;
        page.render(&mut output).with_context(|| quoted(&path))?;
        batch.add(rank, output)?;
    }
    batch.commit()?;
    Ok(Status::Done)
}
