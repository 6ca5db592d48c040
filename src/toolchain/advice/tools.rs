//! Programs that are missing, broken, or from different releases.

use std::io::ErrorKind;

use super::Advice;
use crate::toolchain::machine::Failure;
use crate::toolchain::{Compiler, Install, Setting, Tool, Vendor, search};

impl Advice<'_> {
    pub(super) fn rocm_linker(&mut self, rocm: &Install) {
        if self.machine.on_path("ld.lld").is_none() {
            self.expose(rocm, "ld.lld", "install lld, which links AMD code objects");
        }
    }

    pub(super) fn cuda_assembler(&mut self, cuda: &Install) {
        let Some(on_path) = self.machine.on_path("ptxas") else {
            return self.expose(cuda, "ptxas", "install CUDA's nvcc package");
        };
        let Some(own) = cuda.tool("ptxas") else {
            return;
        };
        if search::resolve(&on_path) != search::resolve(&own.path) {
            let other = Tool::probe(self.machine, "ptxas", on_path);
            let bin = own.path.parent().unwrap_or(&cuda.root);
            let fix = format!("put {} first on PATH", bin.display());
            self.same_release(&other, own, 2, fix);
        }
    }

    /// Puts an install's program on `PATH`, or reports that it has none.
    fn expose(&mut self, install: &Install, name: &str, fix: &str) {
        match install.tool(name).and_then(|tool| tool.path.parent()) {
            Some(dir) => self.settings.push(Setting::AppendToPath(dir.to_owned())),
            None => {
                let message = format!(
                    "{name} is neither on PATH nor in {}",
                    install.root.display()
                );
                self.report("missing-tool", message, fix);
            }
        }
    }

    pub(super) fn install(&mut self, install: &Install) {
        let Install { vendor, root, .. } = install;
        if install.bitcode_dir.is_none() {
            let file = vendor.layouts().bitcode_files[0];
            let fix = match vendor {
                Vendor::Amd => "install rocm-device-libs",
                Vendor::Nvidia => "install CUDA's nvvm package",
            };
            self.report(
                "no-bitcode",
                format!("{vendor} in {} has no {file}", root.display()),
                fix,
            );
        }
        for tool in &install.tools {
            self.starts(tool);
        }
        if let [first, others @ ..] = install.tools.as_slice() {
            for other in others {
                self.same_release(
                    other,
                    first,
                    2,
                    "reinstall both from one release".to_owned(),
                );
            }
        }
    }

    pub(super) fn compiler(&mut self, compiler: &Compiler, has_rocm: bool) {
        const SHIM: &str = "run `obundle shim DIR`, whose bundler serves every clang";
        let Compiler {
            clang,
            bundler,
            outgrew_bitcode,
        } = compiler;
        let path = clang.path.display();
        self.starts(clang);
        match bundler {
            Some(bundler) => {
                self.starts(bundler);
                if !bundler.is_obundle {
                    self.same_release(bundler, clang, 1, SHIM.to_owned());
                }
            }
            // Without ROCm, a clang is probably not there to compile HIP.
            None if has_rocm && clang.failure.is_none() => {
                self.report(
                    "missing-tool",
                    format!("{path} finds no clang-offload-bundler"),
                    SHIM,
                );
            }
            None => {}
        }
        if *outgrew_bitcode {
            self.report(
                "old-bitcode",
                format!("the device bitcode is too old for the code objects that {path} writes"),
                "pass an older -mcode-object-version, such as 5, or install a newer ROCm",
            );
        }
    }

    fn starts(&mut self, tool: &Tool) {
        let Some(failure) = &tool.failure else {
            return;
        };
        let fix = match failure {
            Failure::NotStarted(error) if error.kind() == ErrorKind::PermissionDenied => {
                "make it executable (chmod +x)"
            }
            Failure::TimedOut(_) => {
                "run it with --version to see what it waits for, or raise --timeout"
            }
            _ => "reinstall the package that it came in",
        };
        self.report(
            "broken-tool",
            format!("{} {failure}", tool.path.display()),
            fix,
        );
    }

    /// Reports two tools whose versions differ within their first `parts` numbers.
    fn same_release(&mut self, tool: &Tool, reference: &Tool, parts: usize, fix: String) {
        if tool.differs_from(reference, parts) {
            let [ours, theirs] = [tool, reference].map(|tool| {
                format!(
                    "{} is {}",
                    tool.path.display(),
                    tool.version.as_deref().unwrap_or_default()
                )
            });
            self.report("mixed-versions", format!("{ours}, but {theirs}"), fix);
        }
    }
}
