//! Links a release build statically on Linux, since loading shared libraries is a quarter of the
//! time that a small bundling job takes.
//!
//! Rust's own switch for that, `crt-static`, needs an explicit `--target`, which `cargo install`
//! does not pass. So each shared library that rustc asks for is shadowed by a linker script that
//! names its static twin. Wherever that does not work in a trial link, the link is an ordinary one.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// What rustc links on `*-linux-gnu`, and what is to stand in for each.
const LIBRARIES: [(&str, &str); 7] = [
    ("gcc_s", "-l:libgcc_eh.a -l:libgcc.a"),
    ("util", "-l:libutil.a"),
    ("rt", "-l:librt.a"),
    ("pthread", "-l:libpthread.a"),
    ("m", "-l:libm.a"),
    ("dl", "-l:libdl.a"),
    ("c", "-l:libc.a -l:libgcc_eh.a -l:libgcc.a"),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=OBUNDLE_DYNAMIC");
    for argument in is_wanted()
        .then(static_arguments)
        .flatten()
        .unwrap_or_default()
    {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// Whoever has chosen flags, a linker or a target has their own idea of the link.
fn is_wanted() -> bool {
    let variable = |name| env::var(name).unwrap_or_default();
    let choices = ["OBUNDLE_DYNAMIC", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_LINKER"];
    variable("PROFILE") == "release"
        && variable("TARGET").ends_with("-linux-gnu")
        && variable("TARGET") == variable("HOST")
        && choices.into_iter().all(|name| variable(name).is_empty())
}

fn static_arguments() -> Option<Vec<String>> {
    let directory = PathBuf::from(env::var_os("OUT_DIR")?);
    for (name, twins) in LIBRARIES {
        fs::write(
            directory.join(format!("lib{name}.so")),
            format!("GROUP({twins})\n"),
        )
        .ok()?;
    }
    let arguments = vec![
        format!("-L{}", directory.to_str()?),
        "-static-pie".to_owned(),
    ];

    let (source, trial) = (directory.join("trial.rs"), directory.join("trial"));
    fs::write(
        &source,
        "fn main() { std::thread::spawn(|| ()).join().unwrap() }",
    )
    .ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(&source).arg("-o").arg(&trial);
    rustc.args(
        arguments
            .iter()
            .map(|argument| format!("-Clink-arg={argument}")),
    );
    let succeeds =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    (succeeds(&mut rustc) && succeeds(&mut Command::new(&trial))).then_some(arguments)
}
