"""Makes a library loadable on a machine that lacks what it depends on."""

import re
import subprocess
from pathlib import Path

from machine import NoVerdict
from runtime import Runtime

# What stands for each function that a library needs and the machine lacks. It returns an object
# whose virtual methods do the same, so that a plugin's constructors get past calls to its host.
STUB = """
.Lfunction: lea .Lobject(%rip), %rax
            ret
            .zero 4096
            .data
.Lobject:   .quad .Lmethods
.Lmethods:  .rept 4096
            .quad .Lfunction
            .endr
"""


def compile_library(output: Path, *arguments: str | Path, source: str = "") -> None:
    command = ["cc", "-shared", "-nostartfiles", "-o", output, *arguments, "-x", "assembler", "-"]
    source += '\n.section .note.GNU-stack,"",@progbits\n'
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    if done.returncode:
        raise NoVerdict(done.stderr)


def link(file: Path, library: Path) -> None:
    """Makes a library of an object or archive."""
    whole = ["-Wl,--whole-archive", str(file), "-Wl,--no-whole-archive"]
    command = ["c++", "-shared", "-o", str(library), *whole]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise NoVerdict(done.stderr)


def stub_dependencies(library: Path, runtime: Runtime, env: dict[str, str]) -> list[str]:
    """Makes up what the library needs and the machine lacks, and returns those libraries' names."""

    def trace(**settings: str) -> str:
        command: list[str | Path] = [runtime.loader, library]
        tracing = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": str(runtime.library), **settings}
        done = subprocess.run(command, env=env | tracing, capture_output=True, text=True)
        return done.stdout + done.stderr

    # An installed ROCm library would bring a second runtime and bundles of its own.
    dynamic = subprocess.run(["readelf", "-d", library], capture_output=True, text=True).stdout
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)
    missing = set(re.findall(r"(\S+) => not found", trace()))
    missing |= {n for n in needed if re.match(r"lib(amdhip64|hip|roc|rccl|MIOpen)", n)}
    missing -= {path.name for path in runtime.library.parent.iterdir()}
    for name in missing:
        compile_library(library.parent / name)
    undefined = re.findall(r"undefined symbol: ([\w.$]+)", trace(LD_WARN="1", LD_BIND_NOW="1"))
    source = "".join(f".globl {name}\n{name}:\n" for name in sorted(set(undefined)))
    compile_library(library.parent / "undefined.so", source=source + STUB)
    return sorted(missing)
