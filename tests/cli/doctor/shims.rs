//! `obundle shim` for a mock clang, and what `doctor` says of the result.

use std::fs;
use std::process::Output;

use super::Machine;

impl Machine {
    /// An LLVM in `llvm`, whose wrapper runs a program from beside its resolved file, as LLVM's does.
    fn with_llvm(version: u32) -> Machine {
        let mut machine = Machine::new();
        let answers = "-print-prog-name=*) echo @/llvm/bin/${1#*=};;";
        let clang =
            format!("case $1 in --version) echo clang version {version}.1;; {answers} esac");
        let wrapper = r#"PATH=/usr/bin:/bin; "$(dirname "$(readlink -f "$0")")/$1" --version"#;
        machine.script("llvm/bin/clang", &clang);
        machine.script("llvm/bin/clang-linker-wrapper", wrapper);
        for tool in ["bundler", "packager"] {
            let path = format!("llvm/bin/clang-offload-{tool}");
            machine.script(&path, &format!("echo LLVM {version}.1"));
        }
        machine.file("llvm/lib/libLLVM.so", "library");
        machine.set("OBUNDLE_SYSROOT", "@");
        machine
    }

    fn attempt(&self, program: &str, line: &str) -> Output {
        let mut command = self.command(self.root.join(program));
        command.args(line.split(' ')).output().unwrap()
    }

    fn run(&self, program: &str, line: &str) -> String {
        let output = self.attempt(program, line);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn names(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(dir)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|e| e.unwrap().file_name().display().to_string()));
        names.sort();
        names
    }
}

const OBUNDLE: &str = env!("CARGO_BIN_EXE_obundle");

#[test]
fn the_wrapper_in_a_shim_finds_obundle_and_the_rest_of_llvm() {
    let machine = Machine::with_llvm(22);
    machine.run(OBUNDLE, "shim shim --clang llvm/bin/clang");
    // Renewing it keeps the clang, which is not on the path.
    assert!(machine.run(OBUNDLE, "shim shim").contains("llvm/bin/clang"));
    let beside_wrapper = |tool| machine.run("shim/clang-linker-wrapper", tool);
    assert!(beside_wrapper("clang-offload-bundler").contains("obundle"));
    assert_eq!(beside_wrapper("clang"), "clang version 22.1\n");
    assert_eq!(machine.names("shim/.obundle/bin/../lib"), ["libLLVM.so"]);
    machine.run(OBUNDLE, "shim shim --undo");
    assert!(machine.names("shim").is_empty());
    assert_eq!(machine.names("llvm/lib"), ["libLLVM.so"]);
}

#[test]
fn the_packager_numbers_hip_as_the_clang_on_the_path_does() {
    for (version, number) in [(19, 3), (21, 4)] {
        let mut machine = Machine::with_llvm(version);
        machine.set("PATH", "@/llvm/bin").file("k.o", "code");
        machine.run(OBUNDLE, "shim shim");
        let packed = machine.attempt(
            "shim/clang-offload-packager",
            "-o - --image=file=k.o,kind=hip",
        );
        assert_eq!(packed.stdout[34], number);
    }
}

#[test]
fn without_a_clang_there_is_only_a_bundler_and_a_wrong_one_is_refused() {
    let machine = Machine::with_llvm(22);
    let refused = machine.attempt(OBUNDLE, "shim shim --clang ./gone");
    assert!(String::from_utf8_lossy(&refused.stderr).contains("'./gone' does not start"));
    assert!(!machine.root.join("shim").exists());
    assert!(machine.run(OBUNDLE, "shim shim").contains("No clang"));
    assert_eq!(machine.names("shim"), ["clang-offload-bundler"]);
}

#[test]
fn a_shim_inside_llvm_keeps_the_wrapper_and_gives_the_rest_back() {
    let machine = Machine::with_llvm(19);
    let before = machine.names("llvm/bin");
    machine.run(OBUNDLE, "shim llvm/bin --force");
    let packager = || machine.run("llvm/bin/clang-linker-wrapper", "clang-offload-packager");
    assert!(packager().contains("obundle"));
    machine.run(OBUNDLE, "shim llvm/bin --undo");
    assert_eq!(
        (machine.names("llvm/bin"), packager()),
        (before, "LLVM 19.1\n".into())
    );
}

#[test]
fn doctor_notices_another_obundle_and_another_llvm() {
    let mut machine = Machine::with_llvm(22);
    let renew = |machine: &Machine| {
        machine.run(OBUNDLE, "shim shim --clang llvm/bin/clang");
        machine.stdout(&["--strict", "--shim", "shim"]);
    };
    renew(&machine);
    machine.script("llvm/bin/clang-linker-wrapper", "echo newer");
    let report = machine.stdout(&["--shim", "shim"]);
    assert!(
        report.contains("clang-linker-wrapper has changed"),
        "{report}"
    );

    renew(&machine);
    machine.script(
        "shim/llvm-offload-binary",
        "# This is obundle, standing in for LLVM's",
    );
    machine.set("COMPILER_PATH", "@/shim");
    assert_eq!(
        machine.column("problems", "code"),
        serde_json::json!(["stale-shim"])
    );
    renew(&machine);
    assert_eq!(
        machine.doctor(&["--shim", "llvm/bin"]).status.code(),
        Some(2)
    );
}

#[test]
fn a_shim_is_only_for_a_clang_and_goes_by_clangs_own_version() {
    let mut machine = Machine::new();
    machine.script(
        "hipcc",
        "echo HIP version: 7.1.25424-0; echo AMD clang version 21.0.0git",
    );
    machine.script("gcc", "echo gcc 12.2.0");
    assert!(
        machine
            .run(OBUNDLE, "shim a --clang ./hipcc")
            .contains("(version 21)")
    );
    assert_eq!(
        machine
            .attempt(OBUNDLE, "shim b --clang ./gcc")
            .status
            .code(),
        Some(2)
    );
    assert!(!machine.root.join("b").exists());
}

#[test]
fn a_bundler_with_other_options_is_never_displaced() {
    let mut machine = Machine::with_llvm(22);
    let path = "llvm/bin/clang-offload-bundler";
    for (script, option) in [
        (
            "echo '  --type=<string>'; echo '  --novel - New'",
            "--novel",
        ),
        ("exit 127 # check-section", "--check-section"),
    ] {
        machine.script(path, script);
        for line in ["shim --force llvm/bin", "shim shim --clang llvm/bin/clang"] {
            let refused = machine.attempt(OBUNDLE, line);
            assert_eq!(refused.status.code(), Some(2));
            assert!(String::from_utf8_lossy(&refused.stderr).contains(option));
        }
        assert!(
            fs::read_to_string(machine.root.join(path))
                .unwrap()
                .contains(script)
        );
    }
}
