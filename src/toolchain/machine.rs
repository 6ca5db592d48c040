//! The machine being examined: its variables, its search path, and running its programs.

use std::env;
use std::fmt;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::search;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_OUTPUT: u64 = 64 << 10;

pub struct Machine {
    /// Where `/opt` and `/usr` are looked for.
    pub sysroot: PathBuf,
    /// How long one program may run.
    pub timeout: Duration,
}

/// How a program ended, and what it wrote to both streams.
pub struct Output {
    pub status: ExitStatus,
    pub text: String,
}

/// Why a program gave no answer.
#[derive(Debug)]
pub enum Failure {
    NotStarted(io::Error),
    TimedOut(Duration),
    Exited {
        status: ExitStatus,
        first_line: String,
    },
}

impl Machine {
    /// The path in an environment variable. An empty one counts as unset, as for clang.
    pub fn variable(&self, name: &str) -> Option<PathBuf> {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    }

    /// The directories on `PATH`. Relative ones are left out, so that looking around in a
    /// stranger's directory never runs a program from it.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&path)
            .filter(|dir| dir.is_absolute())
            .collect()
    }

    pub fn on_path(&self, name: &str) -> Option<PathBuf> {
        self.search_path()
            .iter()
            .find_map(|dir| search::program(dir, name))
    }

    /// Runs a program to its end, or stops it at the timeout.
    pub fn run(&self, command: &mut Command) -> Result<Output, Failure> {
        self.run_keeping(command, MAX_OUTPUT)
    }

    /// Like [`run`](Self::run), and keeps up to `max_output` bytes of what it writes.
    pub fn run_keeping(&self, command: &mut Command, max_output: u64) -> Result<Output, Failure> {
        match run_until(command, Instant::now() + self.timeout, max_output) {
            Ok(Some(output)) => Ok(output),
            Ok(None) => Err(Failure::TimedOut(self.timeout)),
            Err(error) => Err(Failure::NotStarted(error)),
        }
    }

    /// Returns what a program prints, provided that it succeeds.
    pub fn ask(&self, program: &Path, arguments: &[&str]) -> Result<String, Failure> {
        self.run(Command::new(program).args(arguments))?
            .into_answer()
    }
}

impl Output {
    /// The text, provided that the program succeeded.
    pub fn into_answer(self) -> Result<String, Failure> {
        let Output { status, text } = self;
        if status.success() {
            return Ok(text);
        }
        let first_line = text.trim().lines().next().unwrap_or_default().to_owned();
        Err(Failure::Exited { status, first_line })
    }
}

fn run_until(
    command: &mut Command,
    deadline: Instant,
    max_output: u64,
) -> io::Result<Option<Output>> {
    // A pipe would stay open for as long as any descendant of the program lived.
    let mut log = tempfile::tempfile()?;
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?);
    let Some(status) = wait_until(command.spawn()?, deadline)? else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    log.rewind()?;
    log.take(max_output).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    Ok(Some(Output { status, text }))
}

fn wait_until(mut child: Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::NotStarted(error) => write!(f, "does not start: {error}"),
            Failure::TimedOut(limit) => write!(f, "gave no answer in {} s", limit.as_secs()),
            Failure::Exited { status, first_line } => match status.code().and_then(loader_error) {
                Some(cause) => write!(f, "does not start: {cause}"),
                None if first_line.is_empty() => write!(f, "fails with {status}"),
                None => write!(f, "fails with {status}: {first_line}"),
            },
        }
    }
}

/// Windows reports a program that it could not load through the exit code alone.
fn loader_error(code: i32) -> Option<&'static str> {
    match code.cast_unsigned() {
        0xC000_0135 => Some("a DLL that it needs is missing"),
        0xC000_0139 => Some("a DLL that it needs is too old"),
        0xC000_007B => Some("it, or a DLL that it needs, is for another architecture"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loader_codes_are_explained() {
        assert_eq!(
            loader_error(-1_073_741_515),
            Some("a DLL that it needs is missing")
        );
        assert_eq!(loader_error(1), None);
    }
}
