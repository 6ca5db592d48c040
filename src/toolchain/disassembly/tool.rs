//! Runs the first copy of a disassembler that can read the code. An old one lacks new GPUs, and a
//! new `nvdisasm` lacks old ones.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, iter};

use anyhow::{Context, Result, anyhow, bail};

use crate::process::environment::ENVIRONMENT;
use crate::toolchain::{Machine, Vendor, programs};

const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Tool {
    vendor: Vendor,
    name: &'static str,
    how_to_get: &'static str,
    machine: Machine,
    on_path: OnceLock<Vec<PathBuf>>,
    in_installs: OnceLock<Vec<PathBuf>>,
}

impl Tool {
    pub fn new(vendor: Vendor, name: &'static str, how_to_get: &'static str) -> Tool {
        Tool {
            vendor,
            name,
            how_to_get,
            machine: Machine {
                sysroot: ENVIRONMENT.system_root(),
                timeout: TIMEOUT,
            },
            on_path: OnceLock::new(),
            in_installs: OnceLock::new(),
        }
    }

    /// Installs are searched only once the copies on `PATH` are used up.
    fn copies(&self) -> impl Iterator<Item = &PathBuf> {
        let (machine, name) = (&self.machine, self.name);
        let installed = move || {
            self.in_installs
                .get_or_init(|| programs::in_installs(machine, self.vendor, name))
        };
        let on_path = self
            .on_path
            .get_or_init(|| programs::on_path(machine, name));
        on_path.iter().chain(iter::once_with(installed).flatten())
    }

    /// Runs the tool on a file that holds `input`, and gives what `parse` makes of its output.
    pub fn run<T>(
        &self,
        arguments: &[String],
        input: &[u8],
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
        let file = directory.path().join("code");
        fs::write(&file, input).context("cannot write a temporary file")?;
        let mut first_failure = None;
        for program in self.copies() {
            let mut command = Command::new(program);
            let output = self
                .machine
                .run_keeping(command.args(arguments).arg(&file), u64::MAX);
            let answer = output.and_then(|output| output.into_answer());
            match answer
                .map_err(|failure| anyhow!("{failure}"))
                .and_then(|text| parse(&text))
            {
                Ok(parsed) => return Ok(parsed),
                Err(error) => first_failure.get_or_insert(format!("{} {error}", program.display())),
            };
        }
        match first_failure {
            Some(failure) => bail!(failure),
            None => bail!("{} was not found; {}", self.name, self.how_to_get),
        }
    }
}
