//! Turns what was found into problems, their fixes, and the variables to set.

mod comgr;
mod shims;
mod tools;
mod variables;

use std::path::PathBuf;

use serde::Serialize;

use super::compiler::Compiler;
use super::install::{self, Install, Vendor};
use super::machine::Machine;
use super::setting::Setting;

#[derive(Serialize)]
pub struct Problem {
    /// A word that scripts can rely on.
    pub code: &'static str,
    pub message: String,
    pub fix: String,
}

pub fn give(
    machine: &Machine,
    installs: &[Install],
    compilers: &[Compiler],
    shims: &[PathBuf],
) -> (Vec<Problem>, Vec<Setting>) {
    let mut advice = Advice {
        machine,
        problems: Vec::new(),
        settings: Vec::new(),
    };
    let [rocm, cuda] = Vendor::ALL.map(|vendor| install::preferred(installs, vendor));
    advice.root_variables(Vendor::Amd, rocm);
    advice.rocm_bitcode(rocm);
    advice.root_variables(Vendor::Nvidia, cuda);
    advice.xla_data_dir(cuda);
    if let Some(rocm) = rocm {
        advice.rocm_linker(rocm);
    }
    if let Some(cuda) = cuda {
        advice.cuda_home(cuda);
        advice.cuda_assembler(cuda);
    }
    for install in installs {
        advice.install(install);
    }
    for compiler in compilers {
        advice.compiler(compiler, rocm.is_some());
    }
    advice.comgr_cache();
    advice.shims(shims, compilers);
    (advice.problems, advice.settings)
}

struct Advice<'a> {
    machine: &'a Machine,
    problems: Vec<Problem>,
    settings: Vec<Setting>,
}

impl Advice<'_> {
    fn report(&mut self, code: &'static str, message: String, fix: impl Into<String>) {
        self.problems.push(Problem {
            code,
            message,
            fix: fix.into(),
        });
    }
}
