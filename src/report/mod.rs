//! Results as tables, JSON and CSV.

mod sheet;
mod table;
mod value;

use std::io::{self, BufWriter, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};

pub use sheet::{Encoder, Sheet};
pub use table::{Align, Table, shortened};
pub use value::{LOCATION, Value, location_values};

use crate::printable::Printable;
use crate::walk::{Outcome, Place};

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
}

/// What can be done with stdout.
#[derive(Clone, Copy)]
pub struct Screen {
    has_color: bool,
    /// `None` if lines are not to be shortened, as in a pipe.
    pub width: Option<usize>,
}

impl Screen {
    pub fn unbounded(self) -> Screen {
        Screen {
            width: None,
            ..self
        }
    }

    pub fn paint(self, style: Style, text: impl std::fmt::Display) -> String {
        if self.has_color {
            format!("{style}{text}{style:#}")
        } else {
            text.to_string()
        }
    }
}

/// Buffered stdout. If its reader leaves, the rest is discarded, so that the command still does its
/// work and ends with its own status.
pub struct Out {
    stops_early: bool,
    writer: BufWriter<Box<dyn Write>>,
    pub screen: Screen,
}

impl Out {
    pub fn new() -> Out {
        let stdout = io::stdout();
        let has_color = AutoStream::choice(&stdout) != ColorChoice::Never;
        let width = terminal_size::terminal_size_of(&stdout).filter(|_| stdout.is_terminal());
        let writer: Box<dyn Write> = match has_color {
            true => Box::new(AutoStream::auto(stdout.lock())),
            false => Box::new(stdout.lock()),
        };
        let screen = Screen {
            has_color,
            width: width.map(|(width, _)| width.0.into()),
        };
        // On a terminal, results and messages should appear in the order in which they arise.
        let capacity = if screen.width.is_some() { 0 } else { 64 << 10 };
        Out {
            stops_early: false,
            writer: BufWriter::with_capacity(capacity, writer),
            screen,
        }
    }

    /// Makes a closed pipe an error, for a command whose only work is to print.
    pub fn stopping_early(mut self) -> Out {
        self.stops_early = true;
        self
    }

    /// Shows names in full even on a terminal.
    pub fn wide(mut self, wide: bool) -> Out {
        self.screen.width = self.screen.width.filter(|_| !wide);
        self
    }

    pub fn print_heading(&mut self, place: &Place) -> io::Result<()> {
        let heading = self.screen.paint(HEADING, Printable(place));
        writeln!(self, "{heading}")
    }

    /// Ends a human-readable result with the remarks on files that had no device code.
    pub fn finish(mut self, outcome: &Outcome) -> io::Result<()> {
        for (place, note) in &outcome.notes {
            writeln!(self, "{}", Printable(format_args!("{place}: {note}")))?;
        }
        self.flush()
    }

    fn unless_unread<T>(&mut self, result: io::Result<T>, pretence: T) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && !self.stops_early => {
                self.writer = BufWriter::new(Box::new(io::sink()));
                Ok(pretence)
            }
            result => result,
        }
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.writer.capacity() == 0 {
            crate::progress::clear();
        }
        let written = self.writer.write(bytes);
        self.unless_unread(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.writer.flush();
        self.unless_unread(flushed, ())
    }
}
