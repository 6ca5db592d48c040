//! Standard output, for people.

use std::io::{self, BufWriter, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use obundle_core::Location;

use crate::cli::outcome::Outcome;
use crate::process::printable::Printable;

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// What can be done with stdout.
#[derive(Clone, Copy)]
pub struct Screen {
    pub(super) has_color: bool,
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
        let writer: Box<dyn Write> = if has_color {
            Box::new(AutoStream::auto(stdout.lock()))
        } else {
            Box::new(stdout.lock())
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

    pub fn print_heading(&mut self, location: &Location) -> io::Result<()> {
        let heading = self.screen.paint(HEADING, Printable(location.file()));
        writeln!(self, "{heading}")
    }

    /// Ends a human-readable result with the remarks on files that had no device code.
    pub fn finish(mut self, outcome: &Outcome) -> io::Result<()> {
        for (file, note) in &outcome.notes {
            writeln!(self, "{}", Printable(format_args!("{file}: {note}")))?;
        }
        self.flush()
    }

    /// Once the reader has left, output is discarded and each call gives `discarded`.
    fn ignore_closed_pipe<T>(&mut self, result: io::Result<T>, discarded: T) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && !self.stops_early => {
                self.writer = BufWriter::new(Box::new(io::sink()));
                Ok(discarded)
            }
            result => result,
        }
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.writer.capacity() == 0 {
            crate::process::progress::clear();
        }
        let written = self.writer.write(bytes);
        self.ignore_closed_pipe(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.writer.flush();
        self.ignore_closed_pipe(flushed, ())
    }
}
