//! One line on a terminal's stderr that shows long work moving.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::printable::Printable;
use crate::wording::byte_size;

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(700);
const INTERVAL: Duration = Duration::from_millis(100);
const NAME_WIDTH: usize = 40;

static SHOWN: AtomicBool = AtomicBool::new(false);

pub struct Progress {
    /// `None` if nobody is watching.
    next_draw: Option<Instant>,
    bytes: u64,
}

impl Progress {
    pub fn start() -> Progress {
        Progress {
            next_draw: io::stderr().is_terminal().then(|| Instant::now() + DELAY),
            bytes: 0,
        }
    }

    pub fn advance(&mut self, bytes: u64, name: &str) {
        self.bytes += bytes;
        if self.next_draw.is_some_and(|due| due <= Instant::now()) {
            self.next_draw = Some(Instant::now() + INTERVAL);
            let name = Printable(name).to_string();
            let tail: String = name
                .chars()
                .skip(name.chars().count().saturating_sub(NAME_WIDTH))
                .collect();
            SHOWN.store(true, Ordering::Relaxed);
            let _ = write!(
                io::stderr(),
                "\r{:>9} read  {tail:NAME_WIDTH$}",
                byte_size(self.bytes)
            );
        }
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
