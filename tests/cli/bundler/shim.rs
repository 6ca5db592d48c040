//! `obundle shim`.

use super::*;

fn shim(suffix: &str) -> String {
    format!(
        "my bin/clang-offload-bundler{}{suffix}",
        std::env::consts::EXE_SUFFIX
    )
}

fn run(dir: &Dir, flags: &str) -> crate::util::Outcome {
    let command = dir.command(&format!("shim {flags}")).arg("my bin");
    let without_clang = command.env("PATH", "").env("OBUNDLE_SYSROOT", dir.root());
    without_clang.run()
}

#[test]
fn a_shim_bundles_and_can_be_installed_twice_and_removed() {
    let dir = inputs();
    run(&dir, "")
        .succeeds_quietly()
        .prints("-B")
        .prints("COMPILER_PATH=");
    run(&dir, "").succeeds_quietly();
    let outcome = dir
        .command_of(dir.path(shim("")), &bundle_pair("bc"))
        .arg("-output=-")
        .run();
    assert_eq!(outcome.succeeds_quietly().stdout, craft::bundle(&PAIR));
    run(&dir, "--undo").succeeds_quietly();
    assert!(dir.names("my bin").is_empty());
    run(&dir, "--undo").exits(2).says("there is no shim");
}

#[test]
fn another_bundler_is_replaced_only_by_force_and_comes_back() {
    let dir = Dir::new();
    dir.write(shim(""), "LLVM's");
    run(&dir, "").exits(2).says("--force");
    run(&dir, "--undo").exits(2).says("is not obundle's");
    assert_eq!(dir.text(shim("")), "LLVM's");

    // The second time must not take the shim for the original.
    for _ in 0..2 {
        run(&dir, "--force").succeeds_quietly();
        assert_eq!(dir.text(shim(".orig")), "LLVM's");
    }
    dir.command_of(dir.path(shim("")), "--version")
        .run()
        .prints("obundle");
    run(&dir, "--undo").succeeds_quietly();
    assert_eq!(dir.text(shim("")), "LLVM's");
    assert_eq!(dir.names("my bin").len(), 1);
}

#[test]
fn an_earlier_backup_is_never_overwritten() {
    let dir = Dir::new();
    dir.write(shim(""), "newer").write(shim(".orig"), "older");
    run(&dir, "--force").exits(2).says("exists already");
    assert_eq!(
        [dir.text(shim("")), dir.text(shim(".orig"))],
        ["newer", "older"]
    );
}

#[cfg(unix)]
#[test]
fn a_linked_bundler_is_replaced_without_touching_its_target() {
    let dir = Dir::new();
    dir.write("my bin/real", "LLVM's");
    std::os::unix::fs::symlink("real", dir.path(shim(""))).unwrap();
    run(&dir, "--force").succeeds_quietly();
    assert_eq!(dir.text("my bin/real"), "LLVM's");
    run(&dir, "--undo").succeeds_quietly();
    assert!(dir.path(shim("")).is_symlink());
}
