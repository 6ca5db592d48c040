//! What a shim's directory holds, and whether it is up to date.
//!
//! clang looks in a `-B` directory for the bundler, the packager and `clang-linker-wrapper`. The
//! wrapper does not: it runs the bundler, clang and lld from beside its own resolved file, and
//! loads LLVM's libraries relative to that. So the shim has a copy of the wrapper in a private
//! tree, in which everything but obundle's tools is a link into the real LLVM.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use obundle_core::Bytes;

pub const BUNDLER: &str = "clang-offload-bundler";
pub const PACKAGER: &str = "llvm-offload-binary";
/// The packager's name up to LLVM 21.
pub const OLD_PACKAGER: &str = "clang-offload-packager";
/// The names under which obundle stands in for LLVM's programs. The bundler is first.
pub const TOOLS: [&str; 3] = [BUNDLER, OLD_PACKAGER, PACKAGER];
pub const WRAPPER: &str = "clang-linker-wrapper";

/// Every build of obundle has this in its help text, and none of LLVM's programs does.
const SIGNATURE: &[u8] = b"This is obundle, standing in for LLVM's";

/// The private tree, and the files in it.
pub const PRIVATE: &str = ".obundle";
const VERSION_FILE: &str = "llvm-version";
const ORIGINAL_WRAPPER: &str = "original-wrapper";

pub fn path_of(dir: &Path, tool: &str) -> PathBuf {
    dir.join(format!("{tool}{EXE_SUFFIX}"))
}

pub fn is_obundle(path: &Path) -> bool {
    contains(path, SIGNATURE)
}

pub fn contains(path: &Path, text: &[u8]) -> bool {
    let has_text = |bytes: Bytes| memchr::memmem::find(&bytes, text).is_some();
    path.is_file() && Bytes::open(path).is_ok_and(has_text)
}

/// The major version of the clang that the shim in `dir` was made for.
pub fn llvm_version(dir: &Path) -> Option<u64> {
    let text = fs::read_to_string(dir.join(PRIVATE).join(VERSION_FILE)).ok()?;
    text.trim().parse().ok()
}

pub fn set_llvm_version(dir: &Path, version: u64) -> io::Result<()> {
    fs::create_dir_all(dir.join(PRIVATE))?;
    fs::write(dir.join(PRIVATE).join(VERSION_FILE), format!("{version}\n"))
}

/// The clang that is in `dir`, or that the shim there was made for.
pub fn own_clang(dir: &Path) -> Option<PathBuf> {
    let linked = || fs::read_link(dir.join(PRIVATE).join("bin/clang")).ok();
    super::search::program(dir, "clang").or_else(linked)
}

/// Where the copy of the wrapper is, relative to the shim's directory.
fn wrapper_copy() -> PathBuf {
    [PRIVATE, "bin", WRAPPER].iter().collect()
}

fn has_own_wrapper(dir: &Path) -> bool {
    fs::read_link(dir.join(WRAPPER)).is_ok_and(|target| target == wrapper_copy())
}

/// Makes the wrapper in `dir` a copy of `original` that runs the shim's bundler.
#[cfg(unix)]
pub fn add_wrapper(dir: &Path, original: &Path) -> io::Result<()> {
    use std::os::unix::fs::symlink;

    let (private, llvm_bin) = (dir.join(PRIVATE), original.parent().unwrap_or(original));
    let bin = private.join("bin");
    fs::create_dir_all(&bin)?;
    fs::copy(original, bin.join(WRAPPER))?;
    for entry in fs::read_dir(llvm_bin)? {
        let name = entry?.file_name();
        if name != WRAPPER && !TOOLS.iter().any(|tool| name == *tool) {
            symlink(llvm_bin.join(&name), bin.join(name))?;
        }
    }
    for tool in TOOLS {
        symlink(Path::new("../..").join(tool), bin.join(tool))?;
    }
    for name in ["lib", "lib64"] {
        let libraries = llvm_bin.with_file_name(name);
        if libraries.is_dir() {
            symlink(libraries, private.join(name))?;
        }
    }
    symlink(original, private.join(ORIGINAL_WRAPPER))?;
    symlink(wrapper_copy(), dir.join(WRAPPER))
}

/// Removes the private tree, and the wrapper if that leads into it.
pub fn remove_private(dir: &Path) -> io::Result<()> {
    if has_own_wrapper(dir) {
        fs::remove_file(dir.join(WRAPPER))?;
    }
    match fs::remove_dir_all(dir.join(PRIVATE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Why the shim in `dir` has to be made again, if it has.
pub fn staleness(dir: &Path) -> Option<String> {
    let is_same = |one: &Path, other: &Path| match (Bytes::open(one), Bytes::open(other)) {
        (Ok(one), Ok(other)) => one.has_same_contents(&other),
        _ => false,
    };
    let program = std::env::current_exe().ok()?;
    let is_other_build = |tool: &&str| {
        let path = path_of(dir, tool);
        is_obundle(&path) && !is_same(&path, &program)
    };
    if let Some(tool) = TOOLS.into_iter().find(is_other_build) {
        return Some(format!("its {tool} is another build of obundle"));
    }
    let original = fs::read_link(dir.join(PRIVATE).join(ORIGINAL_WRAPPER)).ok()?;
    (!is_same(&original, &dir.join(WRAPPER)))
        .then(|| format!("{} has changed or gone since", original.display()))
}
