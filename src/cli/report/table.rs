//! Tables for people. Names can be 2,000 characters long, so they come last and give way.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::out::{HEADING, Out, Screen};
use crate::process::printable::Printable;

/// The last column keeps this much even on a narrow terminal.
const MIN_LAST_WIDTH: usize = 24;

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

pub struct Table {
    headings: Vec<&'static str>,
    aligns: Vec<Align>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
    /// Whether the last column loses its start and not its end, as suits paths.
    pub has_paths: bool,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = (&'static str, Align)>) -> Table {
        let (headings, aligns): (Vec<_>, _) = columns.into_iter().unzip();
        let widths = headings.iter().map(|heading| heading.len()).collect();
        Table {
            headings,
            aligns,
            widths,
            rows: Vec::new(),
            has_paths: false,
        }
    }

    /// Makes room for a row, without adding it. That is how a table can be printed as it grows.
    pub fn fit(&mut self, row: &[impl AsRef<str>]) {
        let all_but_last = &row[..row.len().saturating_sub(1)];
        for (width, cell) in self.widths.iter_mut().zip(all_but_last) {
            *width = Printable(cell.as_ref()).to_string().width().max(*width);
        }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = String>) {
        let row: Vec<String> = row.into_iter().collect();
        self.fit(&row);
        self.rows.push(row);
    }

    pub fn heading(&self, screen: Screen) -> String {
        format!(
            "{}\n",
            screen.paint(HEADING, self.line(&self.headings, screen).trim_end())
        )
    }

    pub fn line(&self, row: &[impl AsRef<str>], screen: Screen) -> String {
        let mut line = String::new();
        for (index, cell) in row.iter().enumerate() {
            let cell = Printable(cell.as_ref()).to_string();
            if index + 1 == self.widths.len() {
                let room = screen.width.map(|width| width.saturating_sub(line.width()));
                let reversed = |text: String| text.chars().rev().collect();
                line += &if self.has_paths {
                    reversed(shortened(reversed(cell), room))
                } else {
                    shortened(cell, room)
                };
                break;
            }
            let padding = " ".repeat(self.widths[index].saturating_sub(cell.width()));
            match self.aligns[index] {
                Align::Left => line.extend([&cell, &padding, "  "]),
                Align::Right => line.extend([&padding, &cell, "  "]),
            }
        }
        line.truncate(line.trim_end().len());
        line + "\n"
    }

    /// Prints nothing if there are no rows.
    pub fn print(&self, out: &mut Out) -> io::Result<()> {
        if !self.rows.is_empty() {
            out.write_all(self.heading(out.screen).as_bytes())?;
        }
        self.rows
            .iter()
            .try_for_each(|row| out.write_all(self.line(row, out.screen).as_bytes()))
    }
}

/// Cuts `text` to `width` columns, if there is one.
pub fn shortened(mut text: String, width: Option<usize>) -> String {
    let Some(width) = width
        .map(|width| width.max(MIN_LAST_WIDTH))
        .filter(|width| text.width() > *width)
    else {
        return text;
    };
    let mut used = 0;
    let overflows = |(_, c): &(usize, char)| {
        used += c.width().unwrap_or(0);
        used >= width
    };
    text.truncate(
        text.char_indices()
            .find(overflows)
            .map_or(text.len(), |(at, _)| at),
    );
    text + "…"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_start_and_paths_their_end() {
        let screen = Screen {
            has_color: false,
            width: Some(24),
        };
        let mut table = Table::new([("NAME", Align::Left)]);
        let row = ["dist/package-1.0.whl(lib/libkernels.so)"];
        assert_eq!(table.line(&row, screen), "dist/package-1.0.whl(li…\n");
        table.has_paths = true;
        assert_eq!(table.line(&row, screen), "….whl(lib/libkernels.so)\n");
    }
}
