//! Cases in which shell scripts stand in for the vendors' programs.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use super::Machine;

impl Machine {
    pub(super) fn script(&mut self, path: &str, body: &str) -> &mut Machine {
        self.file(
            &format!("{path}.text"),
            &self.expand(&format!("#!/bin/sh\n{body}\n")),
        );
        // A program that this process wrote could still be open in another test's child, and busy.
        let mut install = Command::new("install");
        install
            .args([&format!("{path}.text"), path])
            .current_dir(&self.root);
        assert!(install.status().unwrap().success());
        self
    }

    fn cuda_tool(&mut self, path: &str, release: &str) -> &mut Machine {
        let banner = format!(
            "Copyright 2005-2026\nCuda compilation tools, release {release}, V{release}.86"
        );
        self.script(path, &format!("echo '{banner}'"))
    }

    fn clang(&mut self, path: &str, version: &str, bundler: &str) -> &mut Machine {
        let cases = format!("--version) echo clang version {version};; -print*) echo {bundler};;");
        self.script(path, &format!("case $1 in {cases} esac"))
    }

    fn cuda(&mut self, root: &str, release: &str) -> &mut Machine {
        self.libdevice(root)
            .cuda_tool(&format!("{root}/bin/ptxas"), release)
    }
}

#[test]
fn reports_a_healthy_machine() {
    let mut machine = Machine::new();
    machine.bitcode("opt/rocm-6.2.0/amdgcn/bitcode");
    machine.script("opt/rocm-6.2.0/llvm/bin/ld.lld", "echo AMD LLD 18.0.0");
    machine.clang("opt/rocm-6.2.0/llvm/bin/clang", "18.0.0", "@/bundler");
    machine.script(
        "bundler",
        "echo AMD clang-offload-bundler version 18.0.0git",
    );
    symlink("rocm-6.2.0", machine.root.join("opt/rocm")).unwrap();
    machine
        .cuda("opt/cuda", "12.9")
        .cuda_tool("opt/cuda/bin/fatbinary", "12.9");
    assert_eq!(
        machine.stdout(&["--strict"]),
        r#"ROCm 6.2.0 in @/opt/rocm
  bitcode    @/opt/rocm/amdgcn/bitcode
  ld.lld     @/opt/rocm/llvm/bin/ld.lld (18.0.0)
CUDA 12.9.86 in @/opt/cuda
  libdevice  @/opt/cuda/nvvm/libdevice
  ptxas      @/opt/cuda/bin/ptxas (12.9.86)
  fatbinary  @/opt/cuda/bin/fatbinary (12.9.86)
@/opt/rocm/llvm/bin/clang (18.0.0)
  bundler    @/bundler (18.0.0)

No problems found.

To let compilers find all this, run eval "$(obundle doctor --env)", which does:
  export ROCM_PATH='@/opt/rocm'
  export XLA_FLAGS='--xla_gpu_cuda_data_dir=@/opt/cuda'
  export PATH="${PATH:+$PATH:}"'@/opt/rocm/llvm/bin'
  export CUDA_HOME='@/opt/cuda'
  export PATH="${PATH:+$PATH:}"'@/opt/cuda/bin'
"#
    );
}

#[test]
fn the_shell_gets_odd_paths_unchanged_and_then_nothing_is_missing() {
    let conda = "it's $(echo x) `echo y` \"한\"\n\x1b[2J";
    let mut machine = Machine::new();
    machine.bitcode(&format!("{conda}/lib/amdgcn/bitcode"));
    machine.script(&format!("{conda}/bin/ld.lld"), "");
    machine
        .set("CONDA_PREFIX", &format!("@/{conda}"))
        .set("PATH", "@/bin");
    let script = r#"eval "$("$0" doctor --sysroot . --env)"
        printf '%s|' "$HIP_DEVICE_LIB_PATH" "$PATH"; "$0" doctor --sysroot . --env"#;
    let mut shell = machine.command("/bin/sh");
    let output = shell
        .args(["-c", script, env!("CARGO_BIN_EXE_obundle")])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        machine.expand(&format!(
            "@/{conda}/lib/amdgcn/bitcode|@/bin:@/{conda}/bin|"
        ))
    );
    assert!(!machine.stdout(&[]).contains('\x1b'));
}

#[test]
fn asks_python_where_its_packages_are() {
    let mut machine = Machine::new();
    machine
        .script("bin/python3", "echo; echo @/site")
        .set("PATH", "@/bin");
    machine.libdevice("site/nvidia/cu13");
    assert_eq!(
        machine.column("installs", "root"),
        json!(["@/site/nvidia/cu13"])
    );
}

#[test]
fn follows_a_tool_on_the_path_to_its_install() {
    let mut machine = Machine::new();
    machine
        .cuda("elsewhere", "12.9")
        .file("bin/README", "")
        .set("PATH", "@/bin");
    symlink("../elsewhere/bin/ptxas", machine.root.join("bin/ptxas")).unwrap();
    assert_eq!(machine.column("installs", "root"), json!(["@/elsewhere"]));
}

#[test]
fn debians_cuda_is_one_install() {
    let mut machine = Machine::new();
    machine
        .libdevice("usr/lib/cuda")
        .cuda_tool("usr/bin/ptxas", "11.8")
        .set("PATH", "@/usr/bin");
    assert_eq!(machine.column("installs", "version"), json!(["11.8.86"]));
    assert_eq!(machine.column("problems", "code"), json!([]));
}

#[test]
fn a_compiler_without_bitcode_is_a_problem() {
    let mut machine = Machine::new();
    machine
        .script("opt/rocm/bin/hipcc", "")
        .script("opt/rocm/bin/ld.lld", "");
    assert_eq!(machine.column("installs", "bitcode_dir"), json!([null]));
    assert_eq!(machine.column("problems", "code"), json!(["no-bitcode"]));
}

#[test]
fn says_why_each_tool_does_not_work() {
    let mut machine = Machine::new();
    machine
        .libdevice("opt/cuda")
        .file("opt/cuda/bin/ptxas", "not executable");
    machine.script(
        "opt/cuda/bin/fatbinary",
        "echo libfoo.so not found >&2; exit 127",
    );
    assert_eq!(
        machine.column("problems", "message"),
        json!([
            "@/opt/cuda/bin/ptxas does not start: Permission denied (os error 13)",
            "@/opt/cuda/bin/fatbinary fails with exit status: 127: libfoo.so not found",
        ])
    );
}

#[test]
fn a_tool_that_hangs_is_stopped() {
    let mut machine = Machine::new();
    machine
        .libdevice("opt/cuda")
        .script("opt/cuda/bin/ptxas", "while :; do :; done");
    assert!(
        machine
            .stdout(&["--timeout", "1"])
            .contains("ptxas gave no answer in 1 s")
    );
}

#[test]
fn reports_cuda_tools_from_different_releases() {
    let mut machine = Machine::new();
    machine
        .cuda("opt/cuda", "12.9")
        .cuda_tool("opt/cuda/bin/fatbinary", "12.4");
    machine
        .cuda("old", "11.8")
        .set("PATH", "@/old/bin")
        .set("CUDA_HOME", "@/opt/cuda");
    assert_eq!(
        machine.column("problems", "message"),
        json!([
            "@/old/bin/ptxas is 11.8.86, but @/opt/cuda/bin/ptxas is 12.9.86",
            "@/opt/cuda/bin/fatbinary is 12.4.86, but @/opt/cuda/bin/ptxas is 12.9.86",
        ])
    );
}

#[test]
fn judges_the_bundler_of_each_clang() {
    let mut machine = Machine::new();
    machine
        .bitcode("opt/rocm/amdgcn/bitcode")
        .script("bin/ld.lld", "")
        .set("PATH", "@/bin");
    machine.script(
        "obundle/bundler",
        "echo bundler version 19.1.7; echo InstalledDir: @/obundle",
    );
    machine.clang("bin/clang-22", "22.1.8", "@/obundle/bundler");
    machine.clang("bin/clang-19", "19.1.0", "@/obundle/bundler");
    machine.clang("bin/clang-15", "15.0.6", "clang-offload-bundler");
    machine.clang("bin/clang-format", "15.0.6", "clang-offload-bundler");
    assert_eq!(
        machine.column("problems", "message"),
        json!([
            "@/obundle/bundler is 19.1.7, but @/bin/clang-22 is 22.1.8",
            "@/bin/clang-15 finds no clang-offload-bundler",
        ])
    );
}

#[test]
fn recognises_its_own_shim() {
    let mut machine = Machine::new();
    let mut shim = machine.command(env!("CARGO_BIN_EXE_obundle"));
    assert!(
        shim.args(["shim", "shim"])
            .output()
            .unwrap()
            .status
            .success()
    );
    machine
        .clang("bin/clang", "15.0.6", "@/shim/clang-offload-bundler")
        .set("PATH", "@/bin");
    assert!(
        machine
            .stdout(&["--strict"])
            .contains("@/shim/clang-offload-bundler (obundle)")
    );
}

#[test]
fn runs_nothing_from_a_relative_path_entry() {
    let mut machine = Machine::new();
    machine
        .script("clang", ": > @/ran")
        .script("python3", ": > @/ran")
        .set("PATH", ".:");
    assert_eq!(machine.json()["compilers"], json!([]));
    assert!(!machine.root.join("ran").exists());
}
