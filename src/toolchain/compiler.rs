//! The clangs on a machine, and what each would do in a HIP build.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;

use super::install::{self, DEVICE_LIB_VARIABLE, Install, Vendor};
use super::machine::Machine;
use super::tool::Tool;
use super::{search, shim};
use crate::toolchain::shim::BUNDLER;

#[derive(Serialize)]
pub struct Compiler {
    pub clang: Tool,
    /// The bundler that it would run, if it can find one.
    pub bundler: Option<Tool>,
    /// Whether ROCm's bitcode predates the code object version that this clang writes by default.
    #[serde(skip)]
    pub outgrew_bitcode: bool,
}

pub fn find(machine: &Machine, installs: &[Install]) -> Vec<Compiler> {
    let rocm = install::preferred(installs, Vendor::Amd);
    let bitcode_dir = rocm.and_then(|rocm| rocm.bitcode_dir.as_deref());
    let examine = |path| {
        let clang = Tool::probe(machine, "clang", path);
        let working = clang.failure.is_none().then_some(clang.path.as_path());
        Compiler {
            bundler: working.and_then(|clang| bundler_of(machine, clang)),
            outgrew_bitcode: (working.zip(bitcode_dir))
                .is_some_and(|(clang, dir)| outgrew_bitcode(machine, clang, dir)),
            clang,
        }
    };
    clangs(machine, installs).into_iter().map(examine).collect()
}

/// The first working clang of those that [`find`] lists.
pub fn default_clang(machine: &Machine) -> Option<Tool> {
    (clangs(machine, &install::find(machine)).into_iter())
        .map(|path| Tool::probe(machine, "clang", path))
        .find(|clang| clang.failure.is_none() && clang.version.is_some())
}

/// The real `clang-linker-wrapper` of `clang`, with links followed.
pub fn linker_wrapper(machine: &Machine, clang: &Path) -> Option<PathBuf> {
    let mut question = Command::new(clang);
    question.arg(format!("-print-prog-name={}", shim::WRAPPER));
    let answer = machine.run(question.env_remove("COMPILER_PATH")).ok()?;
    let path = Path::new(answer.text.lines().last()?);
    let real = search::resolve(path);
    let is_copy = real.iter().any(|part| part == shim::PRIVATE);
    (path != Path::new(shim::WRAPPER) && real.is_file() && !is_copy).then_some(real)
}

/// Those on `PATH`, then ROCm's.
fn clangs(machine: &Machine, installs: &[Install]) -> Vec<PathBuf> {
    let dirs = machine.search_path();
    let mut paths: Vec<_> = dirs.iter().flat_map(|dir| clangs_in(dir)).collect();
    let rocms = installs
        .iter()
        .filter(|install| install.vendor == Vendor::Amd);
    paths.extend(rocms.filter_map(|rocm| rocm.vendor.layouts().program(&rocm.root, "clang")));
    search::distinct(paths)
}

/// `clang` and `clang-22`, but not `clang-format`.
fn clangs_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let numbered = search::glob(dir, "clang-*").into_iter().filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let number = name["clang-".len()..].trim_end_matches(".exe");
        number.parse::<u32>().is_ok()
    });
    search::program(dir, "clang").into_iter().chain(numbered)
}

fn bundler_of(machine: &Machine, clang: &Path) -> Option<Tool> {
    let answer = machine
        .ask(clang, &[&format!("-print-prog-name={BUNDLER}")])
        .ok()?;
    // clang repeats the bare name when it finds no such program.
    let path = Path::new(answer.lines().last()?);
    (path != Path::new(BUNDLER)).then(|| Tool::probe(machine, BUNDLER, path.to_owned()))
}

fn outgrew_bitcode(machine: &Machine, clang: &Path, bitcode_dir: &Path) -> bool {
    let mut dry_run = Command::new(clang);
    dry_run.args([
        "-###",
        "-x",
        "hip",
        "--offload-arch=gfx906",
        "-nogpuinc",
        "-c",
        "-",
    ]);
    dry_run.env(DEVICE_LIB_VARIABLE, bitcode_dir);
    (machine.run(&mut dry_run))
        .is_ok_and(|output| output.text.contains("device library for ABI version"))
}
