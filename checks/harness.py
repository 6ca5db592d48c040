"""What the comparison scripts share: running programs, reading obundle's JSON, keeping score."""

import argparse
import hashlib
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from bench import Failure, executable, require

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("OBUNDLE_CHECKS_CACHE") or USER_CACHE / "obundle-checks").absolute()
LLVM = Path("/usr/lib/llvm-22/bin")
CUDA = CACHE / "cuda13/nvidia/cu13/bin"
CUBLOATY = CACHE / "venv/bin/cubloaty"
FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"

MB = 1_000_000
TIMEOUT_SECONDS = 900
MAX_FILE_BYTES = 8 << 30  # a tool stuck in a printing loop must not fill the disk

Command = Sequence[str | Path]
Json = dict[str, Any]


@dataclass(frozen=True)
class Usage:
    """How a process ended, and what it cost."""

    status: int
    seconds: float
    peak: int  # resident bytes


def measure(
    command: Command, stdout: IO[bytes], cwd: Path | None = None, statuses: Collection[int] = (0,)
) -> Usage:
    """Run a command to its end. An exit status outside `statuses` is a failure."""
    # GNU time reports the peak because a direct child would inherit this interpreter's.
    with tempfile.NamedTemporaryFile("r") as peak:
        wrappers = ["timeout", str(TIMEOUT_SECONDS), "time", "-qf", "%M", "-o", peak.name]
        start = time.perf_counter()
        done = subprocess.run(
            [*wrappers, *command],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )
        seconds = time.perf_counter() - start
        if done.returncode not in statuses:
            line = shlex.join(map(str, command))[:300]
            said = done.stderr.decode(errors="replace").strip()[-500:]
            raise Failure(f"{line} exited with {done.returncode}: {said}")
        return Usage(done.returncode, seconds, int(peak.read()) * 1024)


def capture(
    command: Command, cwd: Path | None = None, statuses: Collection[int] = (0,)
) -> tuple[str, Usage]:
    """Like `measure`, but return the standard output too."""
    with tempfile.TemporaryFile() as stdout:
        usage = measure(command, stdout, cwd, statuses)
        stdout.seek(0)
        return stdout.read().decode(), usage


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Return the standard output of a command that must succeed."""
    return capture(command, cwd)[0]


@dataclass(frozen=True)
class Obundle:
    """The program under test."""

    path: Path

    def json(
        self, *arguments: str | Path, statuses: Collection[int] = (0,), max_peak: int | None = None
    ) -> Json:
        """Run a command with `--json`. It must report no unreadable input."""
        text, usage = capture([self.path, *arguments, "--json"], statuses=statuses)
        report: Json = json.loads(text)
        expect_equal(report["schema"], 1)
        expect_equal(report["errors"], [])
        if max_peak is not None:
            require(usage.peak <= max_peak, f"{arguments[0]} took {usage.peak // MB} MB")
        return report


def location(item: Json) -> Hashable:
    """The keys that identify one image in the output of any command."""
    return item["path"], tuple(item["members"]), item["section"], item["container"], item["image"]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="obundle-check-") as directory:
        yield Path(directory)


def expect_equal(ours: object, theirs: object) -> None:
    require(ours == theirs, f"got {ours}, expected {theirs}")


def expect_same_items(ours: Iterable[Hashable], theirs: Iterable[Hashable]) -> None:
    """Compare in any order. Two empty collections prove nothing, so they fail."""
    got, expected = Counter(ours), Counter(theirs)
    require(bool(expected), "the reference found nothing to compare")
    problems = [
        f"{items.total()} {label}, such as {min(map(str, items))}"
        for label, items in (("missing", expected - got), ("unexpected", got - expected))
        if items
    ]
    require(not problems, f"of {expected.total()} items: " + "\n     and ".join(problems))


class Score:
    """Counts checks, and lets the script go on after one fails."""

    def __init__(self) -> None:
        self.passed = self.failed = 0

    @contextmanager
    def check(self, name: str, quiet: bool = False) -> Iterator[None]:
        try:
            yield
        except (Failure, OSError, LookupError, TypeError, ValueError) as error:
            self.failed += 1
            reason = error if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            print(f"FAIL {name}: {reason}", flush=True)
        else:
            self.passed += 1
            if not quiet:
                print(f"ok   {name}", flush=True)

    def finish(self) -> int:
        print(f"{self.passed} passed, {self.failed} failed")
        return 1 if self.failed else 0


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("obundle", type=executable, help="the program to check; a release build")
    parser.add_argument("--full", action="store_true", help="use the large libraries as well")
    return parser


def prepare(inputs: Iterable[Path]) -> None:
    """Stop, rather than skip, if a tool or an input is not installed."""
    tools = [LLVM / "clang-offload-bundler", CUDA / "cuobjdump", CUBLOATY, Path("/usr/bin/time")]
    if missing := [str(path) for path in (*tools, *inputs) if not path.exists()]:
        print("not installed:", *missing, sep="\n  ", file=sys.stderr)
        print("run checks/install.sh, with --full if this check has it", file=sys.stderr)
        sys.exit(2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
