#!/usr/bin/env python3
"""Fails unless each runtime that loads a bundle loads the same code from its counterpart.

same.py GPU,GPU THEIRS OURS [THEIRS OURS]...
"""

import sys
from pathlib import Path

from loads import load_each
from runtime import runtimes_for


def main() -> int:
    gpus, files = sys.argv[1].split(","), [Path(name).absolute() for name in sys.argv[2:]]
    never_loaded, loads, faults = set(files[::2]), 0, 0
    for gpu in gpus:
        for runtime in runtimes_for(gpu).values():
            results = load_each(runtime, gpu, files)
            for file, theirs, ours in zip(files[::2], results[::2], results[1::2], strict=True):
                if theirs.loaded:
                    loads += 1
                    never_loaded.discard(file)
                    if not ours.loaded or ours.image != theirs.image:
                        faults += 1
                        print(f"{runtime.name} on {gpu} does not load the counterpart of {file}")
    for file in sorted(never_loaded):
        print(f"no runtime loads {file}")
    print(f"{loads} loads of {len(files) // 2} bundles, {faults} faults")
    return int(bool(faults or never_loaded))


if __name__ == "__main__":
    sys.exit(main())
