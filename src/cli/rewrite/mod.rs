//! The commands that change files, and the options that they share.

pub mod prune;
pub mod replace;
mod report;
pub mod shrink;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gpu_code_object::{DriverVersion, RocmVersion};
use obundle_core::{Destination, Extra, Report, Settings};

use crate::cli::reading::Jobs;
use crate::cli::report::fields;

#[derive(clap::Args)]
#[group(skip)]
struct Shared {
    /// The file to write, the new directory for a directory, or the one to hold several results
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["dry_run", "in_place"])]
    output: Option<PathBuf>,
    /// Change PATH itself
    #[arg(long, conflicts_with = "output")]
    in_place: bool,
    /// Show the result, and write nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Move nothing: the file keeps its length, and freed space becomes a hole
    #[arg(long)]
    keep_layout: bool,
    /// Copy the files, members and directories that match as they are, such as '*.a' or tests; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Name every file in the report
    #[arg(short, long)]
    long: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jobs: Jobs,
}

impl Shared {
    fn destination(&self) -> Result<Destination> {
        Ok(match &self.output {
            _ if self.dry_run => Destination::DryRun,
            Some(output) => {
                ensure!(
                    output != Path::new("-"),
                    "-o - cannot be read back and checked; name a file"
                );
                Destination::Path(output.clone())
            }
            None => Destination::InPlace,
        })
    }

    fn settings(&self) -> Result<Settings> {
        fields::check_against(&Report::default())?;
        let mut settings = Settings::default();
        (settings.options, settings.keep_layout) = (self.jobs.to_core()?, self.keep_layout);
        settings.options.exclude.clone_from(&self.exclude);
        Ok(settings)
    }
}

/// What `shrink` and `prune` share.
#[derive(clap::Args)]
#[group(skip)]
struct Shrinking {
    /// Libraries, programs, objects, archives, bundles, fatbins, wheels or directories
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Take out any of: debug (data and line tables), symbols (that no loader reads), prelink (machine code beside its linked form)
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    drop: Vec<Extra>,
    /// Leave out the files that match, such as '*.a'; repeatable
    #[arg(long, value_name = "GLOB")]
    remove: Vec<String>,
    /// Turn the equal files of a directory into hard links
    #[arg(long)]
    link_duplicates: bool,
    /// zstd's level, up to 22; 19 saves more and takes ten times as long [default: 9]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=22))]
    level: Option<i32>,
    /// The oldest ROCm to be served [default: each that loads the input]
    #[arg(long, value_name = "X.Y")]
    rocm: Option<RocmVersion>,
    /// The oldest NVIDIA driver to be served [default: each that loads the input]
    #[arg(long, value_name = "N")]
    driver: Option<DriverVersion>,
}

impl Shrinking {
    fn apply(&self, mut settings: Settings) -> Settings {
        settings.level = self.level.unwrap_or(settings.level);
        (settings.rocm, settings.driver) = (self.rocm, self.driver);
        settings.drop.clone_from(&self.drop);
        settings.remove.clone_from(&self.remove);
        settings.link_duplicates = self.link_duplicates;
        settings
    }
}
