#!/usr/bin/env python3
"""Compares obundle with every runtime on seeded random bundles and fatbins.

    agree.py target/release/obundle [--cases 300] [--seed 1]

It fails if `check` contradicts a runtime or says "unknown" for 2% of the answers, or if `shrink` or
`prune` changes what a runtime that is to be served loads for the kept GPU.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from answers import ask
from containers import build

MAX_UNKNOWN = 0.02

# Each GPU with the processors whose code it might meet, the likelier ones twice.
AMD = {
    "gfx906:sramecc+:xnack-": "gfx906 gfx906 gfx906 gfx908 gfx9-generic",
    "gfx908:sramecc-:xnack+": "gfx908 gfx908 gfx908 gfx906 gfx9-generic",
    "gfx942:sramecc+:xnack-": "gfx942 gfx942 gfx90a gfx9-4-generic",
    "gfx1030": "gfx1030 gfx1030 gfx1100 gfx10-3-generic",
    "gfx1100": "gfx1100 gfx1100 gfx1101 gfx11-generic",
    "gfx1152": "gfx1152 gfx1100 gfx11-generic",
}
NVIDIA = {
    "sm_75": "75 75 80",
    "sm_86": "75 80 80 86 86 89",
    "sm_89": "80 86 87 89 90",
    "sm_90": "80 89 90 90a 100",
    "sm_103": "90 90a 100 100a 100f 103 103a 103f",
    "sm_120": "90 100 100f 120 120a 120f",
}
ODD_PREFIXES = [
    "hip-amdgcn-amd-amdhsa--",
    "hip-amdgcn-amd-amdhsa--",
    "hcc-amdgcn-amd-amdhsa--",
    "openmp-amdgcn-amd-amdhsa--",
    "hip-amdgcn-amd-amdhsa-",
    "hipv4-amdgcn-amd-amdhsa-unknown-",
]


def amd_target(rng: random.Random, processor: str) -> str:
    features = ["sramecc", "xnack"] if processor.startswith("gfx9") else []
    if processor == "gfx9-generic":
        features = ["xnack"]
    named = [f":{name}{rng.choice('+-')}" for name in features if rng.random() < 0.3]
    return processor + "".join(named)


def bundle_entry(rng: random.Random, processors: list[str]) -> str:
    if rng.random() < 0.05:
        return "spirv"
    target = own = amd_target(rng, rng.choice(processors))
    if rng.random() < 0.05:
        own = amd_target(rng, rng.choice(processors))
    versions = ["V4", "V5", "V5", "V6"]
    if "generic" in own:
        versions = ["V6"]
    elif own.startswith(("gfx906", "gfx908", "gfx1030")) and rng.random() < 0.1:
        versions = ["V3"]
        # V3 cannot leave a feature open.
        if own.startswith("gfx9"):
            own = f"{own[:6]}:sramecc{rng.choice('+-')}:xnack{rng.choice('+-')}"
    content = "empty" if rng.random() < 0.05 else f"{rng.choice(versions)}@{own}"
    prefix = rng.choice(ODD_PREFIXES) if rng.random() < 0.15 else ""
    return f"{prefix}{target}={content}"


def random_bundle(rng: random.Random, gpu: str) -> str:
    items = [bundle_entry(rng, AMD[gpu].split()) for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.15:
        items.insert(rng.randint(0, len(items)), rng.choice(items))
    if rng.random() < 0.05:
        items.insert(rng.randint(0, len(items)), "pad80")
    host = rng.choices(["host", "host-x86_64-unknown-linux=empty", ""], [7, 2, 1])[0]
    forms = {"plain": 55, "zstd2": 25, "zstd3": 12, "zlib2": 4, "zlib1": 2, "zstd1": 2}
    form = rng.choices(list(forms), list(forms.values()))[0]
    return " ".join(filter(None, [form, host, *items]))


def fatbin_entry(rng: random.Random, targets: list[str]) -> str:
    target = rng.choice(targets)
    is_new = int(target.rstrip("af")) >= 100
    method = rng.choice(["", "", ",lz4", ",zstd"])
    if rng.random() < 0.4:
        isas = ["8.8", "8.8", "9.0", "9.2", "9.3"] + ([] if is_new else ["8.0", "8.0", "8.4"])
        return f"compute_{target}={rng.choice(isas)}{method}"
    releases = ["12.9", "12.9", "13.5"] + ([] if is_new or target == "90a" else ["11.8"])
    if rng.random() < 0.05 and not is_new:
        return f"sm_{target}=12.9{method}@sm_{rng.choice(['75', '80', '86', '90'])}"
    return f"sm_{target}={rng.choice(releases)}{method}"


def random_fatbin(rng: random.Random, gpu: str) -> str:
    items = [fatbin_entry(rng, NVIDIA[gpu].split()) for _ in range(rng.randint(1, 5))]
    if rng.random() < 0.2:
        items.insert(rng.randint(0, len(items)), rng.choice(items))
    return " ".join(["fatbin", *items])


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


class Trial:
    """The cases for one GPU, and the runtimes' answers on them."""

    def __init__(self, obundle: Path, gpu: str, lines: list[str], work: Path) -> None:
        self.obundle, self.gpu, self.lines, self.work = obundle, gpu, lines, work
        self.option = "--rocm" if gpu in AMD else "--driver"
        self.files = [work / str(number) for number in range(len(lines))]
        for file, line in zip(self.files, lines, strict=True):
            file.write_bytes(build(line))
        self.answers = ask(gpu, self.files)

    def fault(self, number: int, version: str, what: str) -> None:
        print(f"{self.gpu} {self.lines[number]}: {self.option} {version}: {what}", flush=True)

    def check(self, counts: Counter[str]) -> None:
        for version, answers in self.answers.items():
            options = ["--json", "--gpu", self.gpu, self.option, version]
            done = subprocess.run(
                [self.obundle, "check", *options, *self.files], stdout=subprocess.PIPE
            )
            verdicts = {it["path"]: it["verdict"] for it in json.loads(done.stdout)["results"]}
            for number, answer in enumerate(answers):
                if answer == "x":
                    continue
                verdict = verdicts[str(self.files[number])]
                counts["answers"] += 1
                counts["loaded"] += answer != "-"
                if verdict == "unknown":
                    counts["unknown"] += 1
                elif verdict not in (("no",) if answer == "-" else ("native", "jit")):
                    counts["faults"] += 1
                    self.fault(number, version, f"check says {verdict}, the runtime {answer}")

    def rewrite(self, command: list[str], oldest: str | None, counts: Counter[str]) -> None:
        changed = {}
        command = command + ([self.option, oldest] if oldest else [])
        for number, file in enumerate(self.files):
            output = self.work / f"{number}.new"
            output.unlink(missing_ok=True)
            done = subprocess.run([self.obundle, *command, file, "-o", output], capture_output=True)
            if done.returncode == 0 and output.read_bytes() != file.read_bytes():
                changed[number] = output
            elif done.returncode not in (0, 1):
                counts["faults"] += 1
                self.fault(number, "any", f"{command[0]}: {done.stderr.decode()}")
        counts["rewritten"] += len(changed)
        for version, answers in ask(self.gpu, list(changed.values())).items():
            for number, new in zip(changed, answers, strict=True):
                old = self.answers[version][number]
                # An option also converts what was too new for the release that it names.
                is_excused = oldest and (release(version) < release(oldest) or old == "-")
                if old != new and not is_excused:
                    counts["faults"] += 1
                    self.fault(number, version, f"{' '.join(command)} turns {old} into {new}")


def compare(
    obundle: Path, gpus: list[str], make: Callable[[random.Random, str], str], cases: int, seed: int
) -> Counter[str]:
    rng, counts = random.Random(seed), Counter[str]()
    for gpu in gpus:
        lines = [make(rng, gpu) for _ in range(cases // len(gpus))]
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(obundle, gpu, lines, Path(work))
            trial.check(counts)
            prune = ["prune", "--keep", gpu]
            trial.rewrite(prune, None, counts)
            for oldest in (
                None,
                rng.choice(["6.2", "7.0", "7.2"] if gpu in AMD else ["535", "590"]),
            ):
                trial.rewrite(["shrink"], oldest, counts)
                trial.rewrite([*prune, "--compress"], oldest, counts)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("obundle", type=Path)
    parser.add_argument("--cases", type=int, default=300, help="for each vendor")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    total = Counter[str]()
    for vendor, gpus, make in (("AMD", AMD, random_bundle), ("NVIDIA", NVIDIA, random_fatbin)):
        counts = compare(args.obundle, list(gpus), make, args.cases, args.seed)
        names = ("answers", "loaded", "unknown", "rewritten", "faults")
        print(f"{vendor}:", ", ".join(f"{counts[name]} {name}" for name in names))
        total += counts
    return int(total["faults"] > 0 or total["unknown"] >= MAX_UNKNOWN * total["answers"])


if __name__ == "__main__":
    sys.exit(main())
