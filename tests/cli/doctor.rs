//! `obundle doctor` on mock machines: an empty environment and a system root of our own.

#[cfg(unix)]
mod programs;
#[cfg(unix)]
mod shims;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Tests write `@` for the machine's root directory, and get it back in place of that.
struct Machine {
    _guard: TempDir,
    root: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Machine {
    fn new() -> Machine {
        let guard = TempDir::new().unwrap();
        let root = if cfg!(windows) {
            guard.path().into()
        } else {
            guard.path().canonicalize().unwrap()
        };
        Machine {
            _guard: guard,
            root,
            variables: Vec::new(),
        }
    }

    fn expand(&self, text: &str) -> String {
        text.replace('@', self.root.to_str().unwrap())
    }

    fn set(&mut self, name: &'static str, value: &str) -> &mut Machine {
        self.variables.push((name, self.expand(value)));
        self
    }

    fn file(&mut self, path: &str, contents: &str) -> &mut Machine {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn bitcode(&mut self, dir: &str) -> &mut Machine {
        self.file(&format!("{dir}/ocml.bc"), "")
            .file(&format!("{dir}/ockl.bc"), "")
    }

    fn libdevice(&mut self, root: &str) -> &mut Machine {
        self.file(&format!("{root}/nvvm/libdevice/libdevice.10.bc"), "")
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(self.variables.iter().cloned())
            .current_dir(&self.root);
        command
    }

    fn doctor(&self, flags: &[&str]) -> Output {
        let mut command = self.command(env!("CARGO_BIN_EXE_obundle"));
        command
            .args(["doctor", "--sysroot"])
            .arg(&self.root)
            .args(flags)
            .output()
            .unwrap()
    }

    fn stdout(&self, flags: &[&str]) -> String {
        let output = self.doctor(flags);
        assert!(output.status.success(), "{output:?}");
        let portable = |text: &str| text.replace(r"\\", "/").replace('\\', "/");
        let text = String::from_utf8(output.stdout).unwrap();
        portable(&text).replace(&portable(self.root.to_str().unwrap()), "@")
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout(&["--json"])).unwrap()
    }

    /// One key of each item in one of the report's arrays.
    fn column(&self, array: &str, key: &str) -> Value {
        self.json()[array]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[key].clone())
            .collect()
    }

    fn env(&self) -> String {
        self.stdout(&["--env", "--shell", "sh"])
    }
}

#[test]
fn an_empty_machine_is_no_error() {
    let machine = Machine::new();
    assert_eq!(
        machine.stdout(&["--strict"]),
        "ROCm: none found\nCUDA: none found\n\nNo problems found.\n"
    );
    assert_eq!(machine.env(), "");
    let report = machine.json();
    assert_eq!(
        [&report["schema"], &report["errors"], &report["installs"]],
        [&json!(1), &json!([]), &json!([])]
    );
}

fn with_environments() -> Machine {
    let mut machine = Machine::new();
    machine
        .set("VIRTUAL_ENV", "@/venv")
        .set("CONDA_PREFIX", "@/conda");
    machine.set("ProgramFiles", "@/Program Files");
    machine
}

#[test]
fn finds_every_rocm_layout() {
    for (root, dir) in [
        ("opt/rocm", "amdgcn/bitcode"),
        ("opt/rocm-6.4.1", "lib/llvm/lib/clang/19/lib/amdgcn/bitcode"),
        ("opt/rocm", "lib/llvm/amdgcn/bitcode"),
        ("usr", "lib/x86_64-linux-gnu/amdgcn/bitcode"),
        ("usr", "lib/llvm-17/lib/clang/17/amdgcn/bitcode"),
        ("usr", "lib64/amdgcn/bitcode"),
        ("usr", "lib/clang/17/amdgcn/bitcode"),
        ("usr", "lib64/rocm/llvm/lib/clang/19/amdgcn/bitcode"),
        ("conda", "lib/amdgcn/bitcode"),
        (
            "venv/lib/python3.12/site-packages/_rocm_sdk_core",
            "lib/llvm/amdgcn/bitcode",
        ),
        (
            "venv/Lib/site-packages/_rocm_sdk_devel",
            "lib/llvm/amdgcn/bitcode",
        ),
        ("Program Files/AMD/ROCm/6.2", "amdgcn/bitcode"),
    ] {
        let mut machine = with_environments();
        machine.bitcode(&format!("{root}/{dir}"));
        assert_eq!(
            machine.column("installs", "vendor"),
            json!(["amd"]),
            "{root}/{dir}"
        );
        assert_eq!(
            machine.column("installs", "root"),
            json!([format!("@/{root}")])
        );
        assert_eq!(
            machine.column("installs", "bitcode_dir"),
            json!([format!("@/{root}/{dir}")])
        );
        let expected = match dir {
            "amdgcn/bitcode" => format!("export ROCM_PATH='@/{root}'\n"),
            _ => format!("export HIP_DEVICE_LIB_PATH='@/{root}/{dir}'\n"),
        };
        assert_eq!(machine.env(), expected);
    }
}

#[test]
fn finds_every_cuda_layout() {
    for root in [
        "usr/local/cuda",
        "usr/local/cuda-12.4",
        "opt/cuda",
        "usr/lib/cuda",
        "conda",
        "conda/Library",
        "venv/lib/python3.12/site-packages/nvidia/cuda_nvcc",
        "venv/Lib/site-packages/nvidia/cu13",
        "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.4",
    ] {
        let mut machine = with_environments();
        machine.libdevice(root);
        assert_eq!(
            machine.column("installs", "vendor"),
            json!(["nvidia"]),
            "{root}"
        );
        assert_eq!(
            machine.column("installs", "root"),
            json!([format!("@/{root}")])
        );
        assert_eq!(
            machine.column("installs", "bitcode_dir"),
            json!([format!("@/{root}/nvvm/libdevice")])
        );
    }
}

#[test]
fn reads_each_kind_of_version_record() {
    let site = "venv/lib/python3.12/site-packages";
    let mut machine = with_environments();
    machine.bitcode(&format!("{site}/_rocm_sdk_core/lib/llvm/amdgcn/bitcode"));
    machine.file(
        &format!("{site}/rocm_sdk_core-7.14.0.dist-info/METADATA"),
        "",
    );
    machine.bitcode("conda/lib/amdgcn/bitcode");
    machine.file("conda/conda-meta/rocm-device-libs-6.3.3-h0_1.json", "");
    machine
        .bitcode("opt/rocm/amdgcn/bitcode")
        .file("opt/rocm/.info/version", "6.2.0-66\n");
    machine.bitcode("usr/lib64/amdgcn/bitcode");
    machine.file(
        "usr/share/hip/version",
        "HIP_VERSION_MAJOR=5\r\nHIP_VERSION_MINOR=2\r\n",
    );
    machine.bitcode("Program Files/AMD/ROCm/6.1/amdgcn/bitcode");
    machine.libdevice("usr/local/cuda").libdevice("opt/cuda");
    machine.file(
        "usr/local/cuda/version.json",
        r#"{"cuda": {"version": "12.4.1"}}"#,
    );
    assert_eq!(
        machine.column("installs", "version"),
        json!(["7.14.0", "6.3.3", "6.2.0", "5.2", "6.1", "12.4.1", null])
    );
}

#[test]
fn prefers_the_users_choice_and_then_the_newest() {
    let mut machine = Machine::new();
    machine
        .bitcode("opt/rocm-6.9.0/amdgcn/bitcode")
        .bitcode("opt/rocm-6.10.0/amdgcn/bitcode");
    assert_eq!(machine.env(), "export ROCM_PATH='@/opt/rocm-6.10.0'\n");

    machine.set("HIP_DEVICE_LIB_PATH", "@/opt/rocm-6.9.0/amdgcn/bitcode");
    assert_eq!(
        machine.column("installs", "version"),
        json!(["6.9.0", "6.10.0"])
    );
    assert_eq!(machine.env(), "");

    machine.bitcode("mine").set("HIP_DEVICE_LIB_PATH", "@/mine");
    assert_eq!(machine.column("installs", "bitcode_dir")[0], "@/mine");
}

#[test]
fn a_root_variable_is_not_enough_for_other_layouts() {
    let mut machine = Machine::new();
    machine
        .bitcode("conda/lib/amdgcn/bitcode")
        .set("ROCM_PATH", "@/conda");
    assert_eq!(
        machine.env(),
        "export HIP_DEVICE_LIB_PATH='@/conda/lib/amdgcn/bitcode'\n"
    );
}

#[test]
fn dead_variables_are_replaced_or_unset() {
    let mut machine = Machine::new();
    machine
        .bitcode("opt/rocm/amdgcn/bitcode")
        .file("opt/rocm/amdgcn/README", "");
    machine
        .set("ROCM_PATH", "@/gone")
        .set("HIP_DEVICE_LIB_PATH", "@/opt/rocm/amdgcn");
    machine.set("CUDA_PATH", "@/gone");
    assert_eq!(
        machine.env(),
        "export ROCM_PATH='@/opt/rocm'\n\
         export HIP_DEVICE_LIB_PATH='@/opt/rocm/amdgcn/bitcode'\n\
         unset CUDA_PATH\n"
    );
    assert_eq!(machine.column("problems", "fix")[0], "set it to @/opt/rocm");
    assert_eq!(machine.doctor(&["--strict"]).status.code(), Some(1));
}

#[test]
fn a_variable_that_leads_to_a_directory_is_questioned_but_kept() {
    let mut machine = Machine::new();
    machine
        .file("runtime/include/cuda.h", "")
        .set("CUDA_HOME", "@/runtime");
    assert_eq!(
        machine.column("problems", "code"),
        json!(["empty-variable"])
    );
    assert_eq!(machine.env(), "");
}

#[test]
fn other_xla_flags_are_kept() {
    let mut machine = Machine::new();
    machine.libdevice("my cuda").set("CUDA_HOME", "@/my cuda");
    for flags in [
        "--a",
        "--xla_gpu_cuda_data_dir=/gone --a",
        "--a --xla_gpu_cuda_data_dir=\"/g one\"",
    ] {
        machine.set("XLA_FLAGS", flags);
        assert_eq!(
            machine.column("settings", "value"),
            json!(["--a --xla_gpu_cuda_data_dir='@/my cuda'"])
        );
    }
    machine.set("XLA_FLAGS", "--xla_gpu_cuda_data_dir='@/my cuda'");
    assert_eq!(machine.env(), "");
}

#[test]
fn writes_powershell_for_a_windows_sdk() {
    let mut machine = with_environments();
    machine.bitcode("Program Files/AMD/ROCm/6.2/amdgcn/bitcode");
    machine.file("Program Files/AMD/ROCm/6.2/bin/ld.lld.exe", "");
    assert_eq!(
        machine.stdout(&["--env", "--shell", "powershell"]),
        "$env:ROCM_PATH = \"@/Program Files/AMD/ROCm/6.2\"\n\
         $env:PATH += [IO.Path]::PathSeparator + \"@/Program Files/AMD/ROCm/6.2/bin\"\n"
    );
}

#[test]
fn rocm_is_found_under_core_and_a_version() {
    let mut machine = Machine::new();
    machine.bitcode("opt/rocm/core-7.14/lib/llvm/amdgcn/bitcode");
    machine.bitcode("opt/rocm/core-10.0/lib/llvm/amdgcn/bitcode");
    machine.file("opt/rocm/core-10.0/.info/version", "10.0.1");
    let roots = json!(["@/opt/rocm/core-10.0", "@/opt/rocm/core-7.14"]);
    assert_eq!(machine.column("installs", "root"), roots);
    assert_eq!(
        machine.column("installs", "version"),
        json!(["10.0.1", "7.14"])
    );
}

#[test]
fn debians_comgr_needs_its_cache_turned_off() {
    let library = crate::util::fixture_bytes("linked/patched.so");
    let library = crate::inspect::replaced(&library, b"libamdhip64.so.6", b"libLLVM.so.21.1\0");
    let dir = crate::util::Dir::new();
    dir.write("usr/lib/x86_64-linux-gnu/libamd_comgr.so.3", library);
    let codes = |setting| {
        let doctor = dir
            .command("doctor --sysroot . --json")
            .env("AMD_COMGR_CACHE", setting);
        crate::inspect::rows(&doctor.run().json()["problems"], "code")
    };
    assert!(codes("").contains(&"comgr-cache".into()));
    assert!(!codes("0").contains(&"comgr-cache".into()));
}
