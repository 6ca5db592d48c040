//! Finds the ROCm and CUDA toolchains on a machine, and what stops a compiler from using them.
//!
//! Installs are recognised by their files. What a program would do is learnt by running it, since
//! clang's search rules change between releases and a file that exists may still fail to start.

mod advice;
mod compiler;
pub mod disassembly;
mod install;
mod layouts;
mod machine;
pub mod programs;
mod search;
mod setting;
pub mod shim;
mod tool;

use std::path::{Path, PathBuf};

pub use self::advice::Problem;
pub use self::compiler::{Compiler, default_clang, linker_wrapper};
pub use self::install::{Install, Vendor};
pub use self::machine::Machine;
pub use self::setting::{Setting, Shell};
pub use self::tool::Tool;

/// Everything learnt about one machine.
pub struct Survey {
    /// For each vendor, the install that the user most likely means comes first.
    pub installs: Vec<Install>,
    pub compilers: Vec<Compiler>,
    pub problems: Vec<Problem>,
    /// The changes to the environment that would let compilers find the installs.
    pub settings: Vec<Setting>,
}

impl Survey {
    /// `shims` are directories that builds name with `-B`, which nothing else reveals.
    pub fn of(machine: &Machine, shims: &[PathBuf]) -> Survey {
        let installs = install::find(machine);
        let compilers = compiler::find(machine, &installs);
        let (problems, settings) = advice::give(machine, &installs, &compilers, shims);
        Survey {
            installs,
            compilers,
            problems,
            settings,
        }
    }
}

/// Serializes a path that may not be UTF-8, which serde would refuse.
fn lossy<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&path.display())
}
