//! Runs the program in a directory of its own, and says what came of it.

// Which helpers are used depends on the platform.
#![allow(dead_code)]

pub mod craft;
#[cfg(unix)]
pub mod faults;
pub mod layers;

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{fmt, fs, thread};

use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_obundle");
/// Far more than any run takes on a busy machine, since it is only there to end a hang.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The path of a fixture, such as `amd/k908.co`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}

pub fn fixture_bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap_or_else(|error| panic!("fixture {name}: {error}"))
}

/// A fresh working directory, which is deleted when the test ends.
pub struct Dir(TempDir);

impl Dir {
    pub fn new() -> Dir {
        Dir(TempDir::new().unwrap())
    }

    /// A directory with copies of fixtures under their bare names: `amd/h.o` becomes `h.o`.
    pub fn with(fixtures: &[&str]) -> Dir {
        let dir = Dir::new();
        for name in fixtures {
            dir.write(Path::new(name).file_name().unwrap(), fixture_bytes(name));
        }
        dir
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the directories that lead to it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Dir {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // ext4 waits for the disk when a file is overwritten, which sweeps would do all the time.
        let _ = fs::remove_file(&path);
        fs::write(path, contents).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        match fs::read(self.path(&name)) {
            Ok(contents) => contents,
            Err(error) => panic!("{}: {error}", name.as_ref().display()),
        }
    }

    #[track_caller]
    pub fn text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        fs::symlink_metadata(self.path(name)).is_ok()
    }

    /// The sorted names in a subdirectory, or in this one for `"."`.
    pub fn names(&self, subdirectory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.path(subdirectory)).unwrap();
        let mut names: Vec<String> = entries
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// Runs the program here with the blank-separated words of `line`.
    pub fn run(&self, line: &str) -> Outcome {
        self.command(line).run()
    }

    /// Like [`run`](Self::run), for a run that needs more arguments, variables or input.
    pub fn command(&self, line: &str) -> Run {
        self.command_of(PROGRAM, line)
    }

    pub fn command_of(&self, program: impl AsRef<OsStr>, line: &str) -> Run {
        let mut command = Command::new(program);
        let ours = [
            "OBUNDLE_",
            "OFFLOAD_BUNDLER_",
            "COMPRESSED_BUNDLE_",
            "CLICOLOR",
        ];
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if ours.iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(&name);
            }
        }
        command
            .args(line.split_whitespace())
            .current_dir(self.root())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Run {
            command,
            input: Vec::new(),
        }
    }

    /// The program as a shell runs it after `setup`, such as `ulimit -n 64` or `umask 077`.
    #[cfg(unix)]
    pub fn command_after(&self, setup: &str, line: &str) -> Run {
        let script = format!("{setup} && exec \"$0\" \"$@\"");
        self.command_of("/bin/sh", "-c")
            .args([&script, PROGRAM])
            .args(line.split_whitespace())
    }
}

/// A run that has not started yet.
#[must_use]
pub struct Run {
    pub command: Command,
    input: Vec<u8>,
}

impl Run {
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Run {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Run {
        self.command.env(name, value);
        self
    }

    /// Feeds `input` through a pipe.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Run {
        self.command.stdin(Stdio::piped());
        self.input = input.into();
        self
    }

    /// Sends stdout elsewhere than to the outcome.
    pub fn stdout(mut self, stdout: impl Into<Stdio>) -> Run {
        self.command.stdout(stdout);
        self
    }

    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    pub fn spawn(mut self) -> Running {
        let mut child = self.command.spawn().unwrap();
        if let Some(mut stdin) = child.stdin.take() {
            // The program is free to exit without reading.
            thread::spawn(move || stdin.write_all(&self.input).ok());
        }
        Running {
            line: format!("{:?}", self.command),
            stdout: child.stdout.take().map(drain),
            stderr: drain(child.stderr.take().unwrap()),
            child,
        }
    }
}

fn drain(mut pipe: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).unwrap();
        sender.send(bytes).ok()
    });
    receiver
}

/// A run in progress. It is killed if the test fails first.
pub struct Running {
    pub child: Child,
    line: String,
    stdout: Option<Receiver<Vec<u8>>>,
    stderr: Receiver<Vec<u8>>,
}

impl Running {
    pub fn wait(mut self) -> Outcome {
        // The pipe closes when the process ends, and unlike `Child::wait` it can time out.
        let Ok(stderr) = self.stderr.recv_timeout(PATIENCE) else {
            panic!("{} hangs", self.line);
        };
        Outcome {
            status: self.child.wait().unwrap(),
            stdout: (self.stdout.take()).map_or(Vec::new(), |pipe| pipe.recv().unwrap()),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
            line: std::mem::take(&mut self.line),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A finished run. Assertions chain, and show the whole run when they fail.
#[must_use]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    line: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Outcome {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// Exit status 0, whatever is on stderr.
    #[track_caller]
    pub fn succeeds(&self) -> &Outcome {
        self.exits(0)
    }

    /// Exit status 0, and nothing on stderr.
    #[track_caller]
    pub fn succeeds_quietly(&self) -> &Outcome {
        assert!(self.stderr.is_empty(), "stderr is not empty\n{self}");
        self.exits(0)
    }

    /// Exit status 1, with `text` on stderr.
    #[track_caller]
    pub fn fails_with(&self, text: &str) -> &Outcome {
        self.exits(1).says(text)
    }

    /// `text` is on stderr.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Outcome {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    /// `text` is on stdout.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Outcome {
        assert!(self.text().contains(text), "stdout lacks {text:?}\n{self}");
        self
    }

    /// Stdout, which must be UTF-8.
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        self.text().lines().collect()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_slice(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON: {error}\n{self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stdout = String::from_utf8_lossy(&self.stdout);
        let (line, status, stderr) = (&self.line, self.status, &self.stderr);
        write!(
            f,
            "{line:.2000}\n{status}\n--- stdout\n{stdout:.4000}\n--- stderr\n{stderr:.4000}"
        )
    }
}
