//! `disasm` and `diff --code`, with scripts that print what the real tools do.
//! `checks/disasm.py` runs the real ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::util::{Dir, Outcome};

const AMD_OLD: &str = "\
Disassembly of section .text:
0000000000000000 <.text>:
\ts_cbranch_scc1 4  // 000000000000: BF850004 <.text+0x14>
\ts_getpc_b64 s[8:9]  // 000000000004: BE881C00
\ts_add_u32 s8, s8, 0xffffee14  // 000000000008: 8008FF08 FFFFEE14
\ts_add_u32 s8, s8, 4  // 000000000010: 80088408
\ts_endpgm  // 000000000014: BF810000
";
const AMD_NEW: &str = "\
Disassembly of section .text:
0000000000000000 <.text>:
\ts_cbranch_scc1 5  // 000000000000: BF850005 <.text+0x18>
\ts_nop 0  // 000000000004: BF800000
\ts_getpc_b64 s[8:9]  // 000000000008: BE881C00
\ts_add_u32 s8, s8, 0xffffee10  // 00000000000C: 8008FF08 FFFFEE10
\ts_add_u32 s8, s8, 8  // 000000000014: 80088808
\ts_endpgm  // 000000000018: BF810000
";
const NVIDIA_OLD: &str = "\
\t.section\t.text.spills,\"ax\",@progbits
.text.spills:
        /*0000*/                   MOV R4, 0x20 ;
        /*0010*/                   CALL.REL.NOINC `($spills$f) ;
.L_x_11:
        /*0020*/                   BRA `(.L_x_11);
        /*0030*/                   NOP;
";
const NVIDIA_NEW: &str = "\
\t.section\t.text.spills,\"ax\",@progbits
.text.spills:
        /*0000*/               @P0 DADD R2, R2, R6 ;
        /*0010*/                   MOV R4, 0x30 ;
        /*0020*/                   CALL.REL.NOINC `($spills$f) ;
.L_x_7:
        /*0030*/                   BRA `(.L_x_7);
";

fn install(dir: &Dir, program: &str, script: &str) {
    dir.write(program, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(dir.path(program), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A tool that prints `first` on its first run and `later` after that.
fn mock(dir: &Dir, program: &str, first: &str, later: &str) {
    let script =
        format!("if [ -e arguments ]; then printf %s '{later}'; else printf %s '{first}'; fi");
    install(dir, program, &format!("{script}\necho \"$@\" >arguments"));
}

fn run(dir: &Dir, line: &str) -> Outcome {
    let mut run = dir
        .command(line)
        .env("PATH", dir.path("bin"))
        .env("OBUNDLE_SYSROOT", dir.root());
    for name in [
        "ROCM_PATH",
        "HIP_PATH",
        "ROCM_HOME",
        "CUDA_HOME",
        "CUDA_PATH",
        "CONDA_PREFIX",
    ] {
        run.command.env_remove(name);
    }
    run.env("VIRTUAL_ENV", dir.path("venv")).run()
}

fn changed_lines(outcome: &Outcome) -> Vec<&str> {
    let hunks = outcome
        .succeeds()
        .lines()
        .into_iter()
        .skip_while(|line| !line.starts_with("@@"));
    hunks.filter(|line| line.starts_with(['+', '-'])).collect()
}

#[test]
fn a_compressed_kernel_is_listed_by_the_first_tool_that_can() {
    let dir = Dir::with(&["amd/m.hipfb"]);
    install(&dir, "bin/llvm-objdump-9", "echo unknown GPU; exit 1");
    run(&dir, "disasm m.hipfb --name ^spill$")
        .exits(2)
        .says("llvm-objdump-9")
        .says("unknown GPU");
    mock(
        &dir,
        "opt/rocm/llvm/bin/llvm-objdump",
        &AMD_OLD.replace("s_endpgm", "s_\x1b[2J"),
        "",
    );
    run(&dir, "disasm m.hipfb --name ^spill$")
        .succeeds_quietly()
        .prints("// spill for gfx908")
        .prints("  0000  s_cbranch_scc1 4  // to 0014\n")
        .prints("s_\\u{1b}[2J");
    assert!(dir.text("arguments").contains("--mcpu=gfx908"));
}

#[test]
fn a_missing_tool_is_named_and_ptx_needs_none() {
    let dir = Dir::with(&["amd/k908.co", "nvidia/speed.fatbin"]);
    run(&dir, "disasm k908.co")
        .exits(2)
        .says("llvm-objdump was not found; install");
    run(&dir, "disasm speed.fatbin")
        .exits(2)
        .says("pip install nvidia-cuda-nvdisasm");
    run(&dir, "disasm speed.fatbin --kind ptx --name k")
        .succeeds_quietly()
        .prints(".entry k(")
        .prints("\nbar.sync 2; st.global.u32 [%rd1], %r1; ret;\n");
    run(&dir, "disasm k908.co --name absent").fails_with("no kernel");
}

#[test]
fn amd_instructions_that_only_moved_are_not_in_the_diff() {
    let dir = Dir::with(&["amd/old.hipfb"]);
    mock(&dir, "bin/llvm-objdump", AMD_OLD, AMD_NEW);
    dir.write("new.hipfb", crate::util::fixture_bytes("amd/new.hipfb"));
    let diff = run(
        &dir,
        "diff --code -t gfx908 --name retuned old.hipfb new.hipfb",
    );
    assert_eq!(
        changed_lines(&diff),
        ["+s_nop 0", "-s_add_u32 s8, s8, 4", "+s_add_u32 s8, s8, 8"]
    );
    // From now on the tool prints the same for both sides.
    run(
        &dir,
        "diff --code -t gfx908 --name retuned old.hipfb new.hipfb",
    )
    .prints("Changed in addresses or encodings alone (1)");
}

#[test]
fn nvidia_labels_and_return_addresses_are_not_in_the_diff() {
    let dir = Dir::with(&["nvidia/k80.cubin"]);
    let mut changed = dir.read("k80.cubin");
    let kernels = gpu_code_object::CodeObject::parse(&changed)
        .unwrap()
        .kernels()
        .unwrap();
    let code = kernels
        .iter()
        .find(|kernel| kernel.name == "spills")
        .unwrap()
        .code
        .unwrap();
    let at = memchr::memmem::find(&changed, code).unwrap();
    changed[at] ^= 1;
    dir.write("changed.cubin", changed);
    let pip = "venv/lib/python3.12/site-packages/nvidia/cu13/bin/nvdisasm";
    mock(&dir, pip, NVIDIA_OLD, NVIDIA_NEW);
    let diff = run(&dir, "diff --code k80.cubin changed.cubin");
    assert_eq!(changed_lines(&diff), ["+@P0 DADD R2, R2, R6"]);
    assert!(dir.text("arguments").starts_with("-c -fun "));
}
