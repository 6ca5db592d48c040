//! Where each distributor puts ROCm and CUDA. Patterns are those of [`search::glob`].

use std::path::{Path, PathBuf};

use super::machine::Machine;
use super::search::{self, glob_all};

/// The places that one vendor's toolchain is known to use.
pub struct Layouts {
    /// Variables that name a root.
    pub variables: &'static [&'static str],
    /// Roots within Python's `site-packages`.
    in_site_packages: &'static [&'static str],
    /// Roots within the system root.
    in_system: &'static [&'static str],
    /// Roots within `%ProgramFiles%`.
    in_program_files: &'static [&'static str],
    /// Programs in a root's `bin` that show it to be one, even without bitcode.
    pub markers: &'static [&'static str],
    /// Within a root, the directories that may hold the device bitcode.
    bitcode_dirs: &'static [&'static str],
    /// The files that such a directory must have.
    pub bitcode_files: &'static [&'static str],
    /// Within a root, the directories that may hold `tools`.
    tool_dirs: &'static [&'static str],
    /// The programs that a build runs, and that are therefore tried.
    pub tools: &'static [&'static str],
}

pub const ROCM: Layouts = Layouts {
    variables: &["ROCM_PATH", "HIP_PATH", "ROCM_HOME"],
    in_site_packages: &["_rocm_sdk_devel", "_rocm_sdk_core"],
    in_system: &[
        "opt/rocm",
        "opt/rocm/core-*",
        "opt/rocm-*",
        "usr/local",
        "usr",
    ],
    in_program_files: &["AMD/ROCm/*"],
    markers: &["hipcc"],
    bitcode_dirs: &[
        "amdgcn/bitcode",                                 // AMD's packages, the Windows SDK
        "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",        // AMD's newer packages
        "lib/llvm/amdgcn/bitcode",                        // TheRock, pip
        "lib/amdgcn/bitcode",                             // conda-forge
        "lib/llvm-*/lib/clang/*/amdgcn/bitcode",          // Ubuntu, Debian after 12
        "lib/*-linux-gnu/amdgcn/bitcode",                 // Debian 12
        "lib64/rocm/llvm/lib/clang/*/lib/amdgcn/bitcode", // Fedora, newest first
        "lib64/rocm/llvm/lib/clang/*/amdgcn/bitcode",
        "lib/clang/*/amdgcn/bitcode",
        "lib64/amdgcn/bitcode",
    ],
    bitcode_files: &["ocml.bc", "ockl.bc"],
    tool_dirs: &[
        "llvm/bin",
        "lib/llvm/bin",
        "lib64/rocm/llvm/bin",
        "bin",
        "lib/llvm-*/bin",
    ],
    tools: &["ld.lld"],
};

pub const CUDA: Layouts = Layouts {
    variables: &["CUDA_HOME", "CUDA_PATH"],
    in_site_packages: &["nvidia/cu*"], // cu13, and before it cuda_nvcc
    in_system: &[
        "usr/local/cuda",
        "usr/local/cuda-*",
        "opt/cuda",
        DEBIAN_CUDA,
    ],
    in_program_files: &["NVIDIA GPU Computing Toolkit/CUDA/v*"],
    markers: &["ptxas", "nvcc"],
    bitcode_dirs: &["nvvm/libdevice"],
    bitcode_files: &["libdevice.10.bc"],
    tool_dirs: &["bin"],
    tools: &["ptxas", "fatbinary", "nvcc"],
};

/// The one root that keeps its programs elsewhere: in `/usr/bin`.
const DEBIAN_CUDA: &str = "usr/lib/cuda";

impl Layouts {
    /// Directories that may be roots, in order of how deliberately the user chose them.
    pub fn roots(&self, machine: &Machine, site_packages: &[PathBuf]) -> Vec<PathBuf> {
        let named = self.variables.iter().filter_map(|v| machine.variable(v));
        let mut roots: Vec<_> = named.collect();
        roots.extend(
            site_packages
                .iter()
                .flat_map(|dir| glob_all(dir, self.in_site_packages)),
        );
        if let Some(prefix) = machine.variable("CONDA_PREFIX") {
            roots.extend([prefix.join("Library"), prefix]);
        }
        let markers = self.markers.iter().filter_map(|name| machine.on_path(name));
        roots.extend(
            markers.filter_map(|path| Some(search::resolve(&path).parent()?.parent()?.into())),
        );
        roots.extend(glob_all(&machine.sysroot, self.in_system));
        if let Some(dir) = machine.variable("ProgramFiles") {
            roots.extend(glob_all(&dir, self.in_program_files));
        }
        search::distinct(roots)
    }

    pub fn is_bitcode_dir(&self, dir: &Path) -> bool {
        self.bitcode_files
            .iter()
            .all(|file| dir.join(file).is_file())
    }

    pub fn bitcode_dir(&self, root: &Path) -> Option<PathBuf> {
        glob_all(root, self.bitcode_dirs)
            .into_iter()
            .find(|dir| self.is_bitcode_dir(dir))
    }

    /// Whether a marker lives under `root`, as opposed to being linked into it.
    pub fn is_marked(&self, root: &Path) -> bool {
        (self
            .markers
            .iter()
            .filter_map(|name| search::program(&root.join("bin"), name)))
        .any(|path| search::resolve(&path).starts_with(search::resolve(root)))
    }

    pub fn program(&self, root: &Path, name: &str) -> Option<PathBuf> {
        let mut dirs = glob_all(root, self.tool_dirs);
        if root.ends_with(DEBIAN_CUDA) {
            dirs.extend(root.ancestors().nth(2).map(|usr| usr.join("bin")));
        }
        dirs.iter().find_map(|dir| search::program(dir, name))
    }
}

/// The directories that pip installs into, for the active environments and the Python on `PATH`.
pub fn site_packages(machine: &Machine) -> Vec<PathBuf> {
    let mut dirs: Vec<PathBuf> = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|name| machine.variable(name))
        .flat_map(|prefix| {
            glob_all(
                &prefix,
                &["lib/python3*/site-packages", "Lib/site-packages"],
            )
        })
        .collect();
    // Only Python knows where a pyenv shim, a user site or a `.pth` file leads.
    let script = "import sys; sys.stdout.buffer.write('\\n'.join(sys.path).encode())";
    let listing = (["python3", "python"]
        .into_iter()
        .filter_map(|name| machine.on_path(name)))
    .find_map(|python| machine.ask(&python, &["-c", script]).ok())
    .unwrap_or_default();
    dirs.extend(
        listing
            .lines()
            .map(PathBuf::from)
            .filter(|dir| dir.is_absolute()),
    );
    dirs
}
