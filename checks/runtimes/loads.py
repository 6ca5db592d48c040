#!/usr/bin/env python3
"""Asks a vendor's real runtime whether it loads a file, over a stand-in for the kernel driver.

    loads.py --runtime rocm-6.3 --gpu gfx908:xnack- libfoo.so
    loads.py --runtime /opt/rocm/lib --gpu gfx1100 libfoo.so
    loads.py --runtime cuda-575 --gpu sm_86 kernels.fatbin

Prints JSON. Exits with 0 if all was loaded, 1 if something was not, and 2 if there is no verdict.
No kernel runs. install.sh builds the stand-ins, and fetches the runtimes that go by a name.
"""

import argparse
import hashlib
import json
import os
import re
import signal
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from machine import NoVerdict
from runtime import Runtime
from stubs import link, stub_dependencies

# containers.py puts this, plus the number of the entry, into each image's code.
MARKER = 0x5EED1000


@dataclass
class Container:
    """What became of one bundle or fatbin."""

    # None if there was neither a kernel nor an error. CUDA answers so for a container of data
    # alone, and for device-linked code that does not fit the GPU.
    loaded: bool | None = False
    # SHA-256 of the code object that reached AMD's loader, or of all that libcuda copied to the
    # device for it. The latter is only good for comparing two runs.
    image: str | None = None
    # A library may register kernels that it has only for other GPUs. They do not resolve.
    kernels: int = 0
    resolved: int = 0
    error: str | None = None
    # NVIDIA only: the SM version of the machine code, which is the GPU's own if PTX was compiled.
    sm: int | None = None
    # Which entry was loaded, for the containers of containers.py.
    entry: int | None = None


@dataclass
class Result:
    """What a runtime made of a file. Containers are in the order of their registration."""

    runtime: str
    gpus: list[str]
    loaded: bool = False
    kernels: int = 0
    resolved: int = 0
    # The signal and last words of a runtime that ended the process.
    crash: str | None = None
    # For each phase, the time on the wall and of the main thread, and the peak of resident memory.
    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    peak_mb: dict[str, int] = field(default_factory=dict)
    # Libraries that the file needs and that were replaced with empty ones.
    stubbed: list[str] = field(default_factory=list)
    containers: list[Container] = field(default_factory=list)


def hash_uploads(data: bytes) -> str:
    """Hashes pieces that each follow their length, whatever their order."""
    pieces, start = [], 0
    while start < len(data):
        end = start + 8 + int.from_bytes(data[start : start + 8], "little")
        pieces.append(data[start:end])
        start = end
    return hashlib.sha256(b"".join(sorted(pieces))).hexdigest()


def marked_entry(code: bytes) -> int | None:
    found = re.search(b"(.)" + re.escape(MARKER.to_bytes(4, "little")[1:]), code, re.DOTALL)
    return found[1][0] if found else None


def read_events(work: Path, result: Result) -> None:
    events = work / "events"
    image = entry = None
    for line in events.read_text().splitlines() if events.exists() else []:
        event: dict[str, Any] = json.loads(line)
        match event["event"]:
            case "registered":
                result.containers.append(Container(error="not reached"))
            case "phase":
                result.seconds[event["name"]] = round(event["wall"], 4)
                result.cpu_seconds[event["name"]] = round(event["cpu"], 4)
                result.peak_mb[event["name"]] = event["peak_kb"] * 1024 // 10**6
                if event["name"] == "init":
                    image = entry = None
            case "image":
                data = (work / f"image{event['file']}").read_bytes()
                if not image:
                    image, entry = hashlib.sha256(data).hexdigest(), marked_entry(data)
            case "uploads":
                data = (work / f"image{event['file']}").read_bytes()
                image, entry = hash_uploads(data), marked_entry(data)
            case "container":
                kernels, resolved, error = event["kernels"], event["resolved"], event["error"]
                loaded = resolved > 0 or (not error and image is not None)
                result.containers[event["index"]] = Container(
                    loaded if kernels or error or image else None,
                    image,
                    kernels,
                    resolved,
                    error or None,
                    event.get("sm") or None,
                    entry,
                )
                image = entry = None


def load_each(runtime: Runtime, gpu: str, files: Sequence[Path]) -> list[Container]:
    """Hands bare containers to a runtime, and starts it again after each that ends it."""
    containers: list[Container] = []
    false_starts = 0
    while len(containers) < len(files):
        with tempfile.TemporaryDirectory() as directory:
            work, result = Path(directory), Result(runtime.name, [gpu])
            # comgr's cache would answer for one container with another that has the same contents.
            env = runtime.environment([gpu], work) | {"AMD_COMGR_CACHE": "0"}
            status, output = runtime.probe("memory", files[len(containers) :], env, 900)
            read_events(work, result)
        # ROCm 6.1 now and then crashes as it starts, before it has seen any file.
        if status < 0 and not result.containers and false_starts < 3:
            false_starts += 1
            continue
        if status > 0 or not result.containers:
            raise NoVerdict(f"{runtime.name} does not start on {gpu}: {last_line(output)}")
        if status < 0:
            result.containers[-1] = Container(error=signal.Signals(-status).name)
        containers += result.containers
    return containers


def last_line(output: str) -> str:
    return (output.strip().splitlines() or [""])[-1]


def loads(
    runtime: Runtime,
    gpus: Sequence[str],
    file: Path,
    *,
    device: int = 0,
    by_path: bool = False,
    libraries: Sequence[Path] = (),
    settings: dict[str, str] | None = None,
    hints: dict[str, str] | None = None,
    timeout: float = 300,
) -> Result:
    """Hands a library, object, archive, container or image to a runtime with these GPUs.

    Calls on forms of one library can share `hints`, which saves most starts of the runtime.
    """
    result = Result(runtime.name, list(gpus))
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        env = runtime.environment(gpus, work) | {"PROBE_DEVICE": str(device)}

        file = file.resolve()
        with file.open("rb") as stream:
            head = stream.read(20)
        host = head.startswith(b"\x7fELF") and head[18:] == b"\x3e\0"
        how = "file" if by_path else "memory"
        if host or head.startswith((b"!<arch>", b"!<thin>")):
            # Under another name, so that the library does not find what lies beside it.
            library = work / "lib" / "subject.so"
            if host and head[16] != 1:
                library.symlink_to(file)
            else:
                link(file, library)
            env["LD_LIBRARY_PATH"] += "".join(f":{folder.resolve()}" for folder in libraries)
            result.stubbed = stub_dependencies(library, runtime, env)
            env["PROBE_UNDEFINED"] = str(work / "lib/undefined.so")
            how, file = "library", library

        env |= settings or {}
        # See write_hint in probe_hip.c.
        hints = {} if hints is None else hints
        for name, value in hints.items():
            (work / name).symlink_to(value)
        while True:
            status, output = runtime.probe(how, [file], env, timeout)
            found = {path.name: os.readlink(path) for path in work.glob("hint*")}
            if found == hints:
                break
            hints.update(found)
        read_events(work, result)
        last_words = last_line(output)
        if settings:
            sys.stderr.write(output)
        if status > 0 or not result.containers:
            raise NoVerdict(last_words or f"no GPU code was registered; status {status}")
        if status < 0:
            # A crash is the file's fault only if the runtime starts with a library that is empty.
            if how == "library" and runtime.probe(how, [Path(env["PROBE_UNDEFINED"])], env, 60)[0]:
                raise NoVerdict(f"the runtime does not start: {last_words}")
            result.crash = f"{signal.Signals(-status).name} {last_words}".strip()

    result.kernels = sum(c.kernels for c in result.containers)
    result.resolved = sum(c.resolved for c in result.containers)
    outcomes = {c.loaded for c in result.containers}
    result.loaded = not result.crash and outcomes - {None} == {True}
    return result


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--runtime", required=True, help="a name that install.sh knows, or a folder"
    )
    parser.add_argument("--gpu", required=True, action="append", help="may be repeated for AMD")
    parser.add_argument("--device", type=int, default=0, help="which of the GPUs is asked")
    parser.add_argument("--by-path", action="store_true", help="give a bare file by its name")
    parser.add_argument(
        "--libraries",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="where to find what a library needs, if it does not start with empty stand-ins",
    )
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable for the runtime, such as AMD_LOG_LEVEL=3; also shows what it prints",
    )
    parser.add_argument("--timeout", type=float, default=300)
    parser.add_argument("file", type=Path)
    args = parser.parse_args()
    try:
        result = loads(
            Runtime.find(args.runtime),
            args.gpu,
            args.file,
            device=args.device,
            by_path=args.by_path,
            libraries=args.libraries,
            settings=dict(setting.split("=", 1) for setting in args.env),
            timeout=args.timeout,
        )
    except (NoVerdict, OSError) as error:
        print(f"loads.py: {error}", file=sys.stderr)
        return 2
    print(json.dumps(asdict(result), indent=2))
    return 0 if result.loaded else 1


if __name__ == "__main__":
    sys.exit(main())
