//! Results as tables, JSON and CSV.

pub mod fields;
mod out;
mod sheet;
mod table;

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, ensure};

pub use obundle_core::wording::sheet::Format;
pub use out::{BAD, DOUBTFUL, GOOD, HEADING, Out};
pub use sheet::Sheet;
pub use table::{Align, Table, shortened};

#[derive(clap::Args, Clone, Copy)]
#[group(skip)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

impl Options {
    /// `None` for a table.
    pub fn format(self) -> Option<Format> {
        self.json
            .then_some(Format::Json)
            .or(self.csv.then_some(Format::Csv))
    }
}

/// Fails if `path` is standard output and that is a terminal, which an input's bytes could drive.
pub fn refuse_terminal(path: &Path) -> Result<()> {
    ensure!(
        path != Path::new("-") || !io::stdout().is_terminal(),
        "-o - does not write to a terminal; pipe it into a program, or name an output"
    );
    Ok(())
}
