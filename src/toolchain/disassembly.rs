//! Runs the first copy of a disassembler that can read the code. An old one lacks new GPUs, and a
//! new `nvdisasm` lacks old ones.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, iter};

use obundle_core::Cause;
use obundle_core::kernel::listing::{Disassemblers, Listing, Parse};

use crate::process::environment::ENVIRONMENT;
use crate::toolchain::{Machine, Vendor, programs};

const TIMEOUT: Duration = Duration::from_secs(600);

/// The disassemblers on this machine.
pub struct Installed {
    objdump: Tool,
    nvdisasm: Tool,
}

impl Installed {
    pub fn new() -> Installed {
        let llvm = "install LLVM or ROCm, as with `apt install llvm`";
        let cuda = "install the CUDA toolkit, or run `pip install nvidia-cuda-nvdisasm`";
        Installed {
            objdump: Tool::new(Vendor::Amd, "llvm-objdump", llvm),
            nvdisasm: Tool::new(Vendor::Nvidia, "nvdisasm", cuda),
        }
    }
}

impl Disassemblers for Installed {
    fn run(
        &self,
        vendor: gpu_code_object::Vendor,
        arguments: &[String],
        input: &[u8],
        parse: &Parse<'_>,
    ) -> Result<Vec<Listing>, Cause> {
        let tool = match vendor {
            gpu_code_object::Vendor::Amd => &self.objdump,
            _ => &self.nvdisasm,
        };
        let unwritten =
            |error| Cause::Unsupported(format!("cannot write a temporary file: {error}"));
        let directory = tempfile::tempdir().map_err(unwritten)?;
        let file = directory.path().join("code");
        fs::write(&file, input).map_err(unwritten)?;
        let mut first_failure = None;
        for program in tool.copies() {
            let mut command = Command::new(program);
            command.args(arguments).arg(&file);
            let output = tool.machine.run_keeping(&mut command, u64::MAX);
            let failure = match output
                .and_then(|output| output.into_answer())
                .map(|text| parse(&text))
            {
                Ok(Ok(listings)) => return Ok(listings),
                Ok(Err(cause)) => cause.to_string(),
                Err(failure) => failure.to_string(),
            };
            first_failure.get_or_insert(format!("{} {failure}", program.display()));
        }
        let not_found = || format!("{} was not found; {}", tool.name, tool.how_to_get);
        Err(Cause::Unsupported(first_failure.unwrap_or_else(not_found)))
    }
}

struct Tool {
    vendor: Vendor,
    name: &'static str,
    how_to_get: &'static str,
    machine: Machine,
    on_path: OnceLock<Vec<PathBuf>>,
    in_installs: OnceLock<Vec<PathBuf>>,
}

impl Tool {
    fn new(vendor: Vendor, name: &'static str, how_to_get: &'static str) -> Tool {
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
}
