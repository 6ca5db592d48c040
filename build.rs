//! Links GCC's unwinder statically on Linux. Loading `libgcc_s.so` is a tenth of the time that a
//! small bundling job takes, and a program that aborts on panic hardly uses it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Some(directory) = static_unwinder()
        .as_ref()
        .and_then(|library| library.parent())
    {
        println!("cargo::rustc-link-search=native={}", directory.display());
        println!("cargo::rustc-link-lib=static:+whole-archive=gcc_eh");
    }
}

/// `None` wherever the ordinary link is the safer one, or is static already.
fn static_unwinder() -> Option<PathBuf> {
    let target = env::var("TARGET").ok()?;
    let is_static =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    let has_own_linker = env::var_os("RUSTC_LINKER").is_some();
    if !target.ends_with("-linux-gnu")
        || target != env::var("HOST").ok()?
        || is_static
        || has_own_linker
    {
        return None;
    }
    let answer = Command::new("cc")
        .arg("-print-file-name=libgcc_eh.a")
        .output()
        .ok()?;
    Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim()))
        .filter(|path| path.is_absolute())
}
