use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use obundle_core::Bytes;
use obundle_core::internal::output::{Batch, Mode, Output};

use crate::compat::NAME;
use crate::message::quoted;
use crate::printable::Printable;
use crate::status::Status;

/// Every build of obundle has this in its help text, and no other bundler does.
const SIGNATURE: &[u8] = b"This is obundle, standing in for LLVM's";

/// Put a clang-offload-bundler that runs obundle in a directory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  obundle shim ~/obundle-shim              then compile with -B ~/obundle-shim
  obundle shim --force /opt/rocm/llvm/bin  for builds that run the bundler by a fixed path
  obundle shim --undo /opt/rocm/llvm/bin")]
pub struct Args {
    /// The directory; created with its parents if need be
    dir: PathBuf,
    /// Take the place of a real bundler, which is kept as clang-offload-bundler.orig
    #[arg(long)]
    force: bool,
    /// Remove the shim, and put back the bundler that it replaced
    #[arg(long, conflicts_with = "force")]
    undo: bool,
}

enum Occupant {
    Nothing,
    Shim,
    Other,
}

pub fn run(args: &Args) -> Result<Status> {
    let shim = args.dir.join(format!("{NAME}{EXE_SUFFIX}"));
    let backup = args.dir.join(format!("{NAME}{EXE_SUFFIX}.orig"));
    let report = match args.undo {
        true => undo(&shim, &backup)?,
        false => install(args, &shim, &backup)?,
    };
    let mut stdout = io::stdout().lock();
    report
        .iter()
        .try_for_each(|line| writeln!(stdout, "{}", Printable(line)))?;
    Ok(Status::Done)
}

fn occupant(path: &Path) -> Occupant {
    let is_ours = |bytes: Bytes| memchr::memmem::find(&bytes, SIGNATURE).is_some();
    if fs::symlink_metadata(path).is_err() {
        Occupant::Nothing
    } else if path.is_file() && Bytes::open(path).is_ok_and(is_ours) {
        Occupant::Shim
    } else {
        Occupant::Other
    }
}

/// The shim is a copy and not a link, so that it works in a sandbox that sees only its directory.
fn install(args: &Args, shim: &Path, backup: &Path) -> Result<Vec<String>> {
    let replaces = matches!(occupant(shim), Occupant::Other);
    if replaces {
        let (shim, kept) = (quoted(shim), quoted(backup));
        ensure!(
            args.force,
            "{shim} is another bundler; --force replaces it and keeps it as {kept}"
        );
        ensure!(
            fs::symlink_metadata(backup).is_err(),
            "{kept} exists already; move it away first"
        );
    }
    fs::create_dir_all(&args.dir).with_context(|| quoted(&args.dir))?;
    let program = std::env::current_exe().context("cannot find obundle's own file")?;
    let mut output = Output::create_in_place(shim, Mode::Exactly(0o777))?;
    output.write_rope(
        &Bytes::open(&program)
            .with_context(|| quoted(&program))?
            .into(),
    )?;
    if replaces {
        fs::rename(shim, backup).with_context(|| quoted(backup))?;
    }
    if let Err(error) = Batch::from(output).commit() {
        if replaces {
            fs::rename(backup, shim).with_context(|| quoted(shim))?;
        }
        return Err(error.into());
    }

    let dir = shell_word(&std::path::absolute(&args.dir)?);
    let mut report = vec![format!("Installed {}", shim.display())];
    if replaces {
        report.push(format!(
            "The old bundler is {}; `obundle shim --undo {dir}` puts it back.",
            backup.display()
        ));
        return Ok(report);
    }
    report.extend([
        "To make a build use it:".to_owned(),
        format!("  clang, hipcc    add -B{dir}"),
        format!("  CMake           -DCMAKE_HIP_FLAGS=-B{dir}"),
        format!("  any of these    export COMPILER_PATH={dir}"),
        "With --offload-new-driver, also copy clang-linker-wrapper into that directory,".to_owned(),
        "and put LLVM's bin directory on PATH.".to_owned(),
    ]);
    Ok(report)
}

fn undo(shim: &Path, backup: &Path) -> Result<Vec<String>> {
    let has_backup = fs::symlink_metadata(backup).is_ok();
    match occupant(shim) {
        Occupant::Other => bail!("{} is not obundle's, so it stays", quoted(shim)),
        Occupant::Nothing if !has_backup => bail!("there is no shim at {}", quoted(shim)),
        _ if has_backup => {
            fs::rename(backup, shim).with_context(|| quoted(shim))?;
            Ok(vec![format!("Restored {}", shim.display())])
        }
        _ => {
            fs::remove_file(shim).with_context(|| quoted(shim))?;
            Ok(vec![format!("Removed {}", shim.display())])
        }
    }
}

/// A path as it can be pasted into a shell.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain =
        |c: char| c.is_alphanumeric() || "/._-+:".contains(c) || cfg!(windows) && c == '\\';
    match (text.chars().all(is_plain), cfg!(windows)) {
        (true, _) => text.into_owned(),
        (false, true) => format!("\"{text}\""),
        (false, false) => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
