//! One line on a terminal's stderr that shows long work moving.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use obundle_core::wording::byte_size;
use obundle_core::{Location, Monitor};

use crate::process::printable::Printable;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(700);
const INTERVAL: Duration = Duration::from_millis(100);
const NAME_WIDTH: usize = 40;

static SHOWN: AtomicBool = AtomicBool::new(false);

pub struct Progress {
    /// `None` if nobody is watching.
    next_draw: Option<Instant>,
    bytes: u64,
    total: Option<u64>,
}

impl Progress {
    pub fn start() -> Progress {
        Progress {
            next_draw: io::stderr().is_terminal().then(|| Instant::now() + DELAY),
            bytes: 0,
            total: None,
        }
    }

    pub fn advance(&mut self, bytes: u64, location: &Location) {
        self.bytes += bytes;
        if self.next_draw.is_some_and(|due| due <= Instant::now()) {
            self.next_draw = Some(Instant::now() + INTERVAL);
            let name = Printable(location.file()).to_string();
            let tail: String = name
                .chars()
                .skip(name.chars().count().saturating_sub(NAME_WIDTH))
                .collect();
            SHOWN.store(true, Ordering::Relaxed);
            let amount = match self.total {
                Some(total) => format!("{}% done", self.bytes * 100 / total.max(self.bytes).max(1)),
                None => format!("{} read", byte_size(self.bytes)),
            };
            let _ = write!(io::stderr(), "\r{amount:>14}  {tail:NAME_WIDTH$}");
        }
    }
}

/// The progress line for work that reports from several threads.
pub struct Meter(Mutex<Progress>);

impl Meter {
    pub fn start() -> Meter {
        Meter(Mutex::new(Progress::start()))
    }
}

impl Monitor for Meter {
    fn expect(&self, bytes: u64) {
        if let Ok(mut progress) = self.0.lock() {
            progress.bytes = 0;
            progress.total = Some(bytes);
        }
    }

    fn wait(&self, location: &Location) {
        if io::stderr().is_terminal() {
            let _ = writeln!(
                io::stderr(),
                "Waiting for the lock on {}",
                Printable(location)
            );
        }
    }

    fn advance(&self, bytes: u64, location: &Location) -> bool {
        if let Ok(mut progress) = self.0.lock() {
            progress.advance(bytes, location);
        }
        true
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear();
    }
}

/// Wipes the line, to make way for other output.
pub fn clear() {
    if SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "\r{:width$}\r", "", width = 16 + NAME_WIDTH);
    }
}
