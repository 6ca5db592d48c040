#!/usr/bin/env python3
"""Compare the product names that `check --gpu` knows with the PCI ID database.

That file gives each product's chip, and the chip gives the processor. obundle may refuse a name,
but must never take it for a card of another generation.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from bench import require
from harness import FIXTURES, Command, Obundle, Score, argument_parser, capture, prepare

# fmt: off
CHIPS = {
    "GF1..": "sm_2.", "GK10.": "sm_30", "GK1[18]0|GK208": "sm_35", "GK210": "sm_37",
    "GM10.": "sm_50", "GM20.": "sm_52", "GP100": "sm_60", "GP10[2-8]": "sm_61", "GV100": "sm_70",
    "TU1..": "sm_75", "GA100": "sm_80", "GA10[2-7]|GN20": "sm_86", "AD10.|GN21": "sm_89",
    "GH100": "sm_90",
    "GB10[02]": "sm_100", "GB11.": "sm_103", "GB20[2-7]": "sm_120", "GB20B": "sm_121",
    "Fiji|Ellesmere|Baffin|Lexa|Polaris 2": "gfx803", "Vega 10": "gfx900", "Vega 20": "gfx906",
    "Arcturus": "gfx908", "Aldebaran": "gfx90a", "Aqua Vanjaram": "gfx9(42|50)",
    "Navi 10": "gfx1010", "Navi 12": "gfx1011", "Navi 14": "gfx1012", "Navi 21": "gfx1030",
    "Navi 22": "gfx1031", "Navi 23": "gfx1032", "Navi 24": "gfx1034", "Navi 31": "gfx1100",
    "Navi 32": "gfx1101", "Navi 33": "gfx1102", "Navi 44": "gfx1200", "Navi 48": "gfx1201",
    "Phoenix": "gfx1103", "Rembrandt": "gfx1035", "Strix Halo": "gfx1151",
    r"Strix \[": "gfx1150", "Krackan": "gfx1152",
}
# fmt: on


def products(database: Path) -> dict[str, set[str]]:
    """For each AMD and NVIDIA product, patterns for the processors of its chips."""
    found: dict[str, set[str]] = defaultdict(set)
    text = database.read_text(errors="replace")
    for devices in re.findall(r"^(?:1002|10de) .*\n((?:[\t#].*\n)*)", text, re.M):
        for chip, name in re.findall(r"^\t\w{4}  (.*\[)(.*)\]$", devices, re.M):
            if "Audio" not in chip:
                known = (it for pattern, it in CHIPS.items() if re.match(pattern, chip))
                found[name].add(next(known, "an older or unlisted chip"))
    return found


def processor(obundle: Obundle, name: str) -> str | None:
    command: Command = [obundle.path, "check", "--json", f"--gpu={name}", FIXTURES / "amd/h.o"]
    text, usage = capture(command, statuses=(0, 2))
    return None if usage.status else str(json.loads(text)["results"][0]["gpu"]).split(":")[0]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--database", type=Path, default=Path("/usr/share/misc/pci.ids"))
    arguments = parser.parse_args()
    obundle, score = Obundle(arguments.obundle), Score()
    prepare([arguments.database])
    names = products(arguments.database)
    for name, expected in names.items():
        if ours := processor(obundle, name):
            with score.check(name, quiet=True):
                is_right = any(re.fullmatch(pattern, ours) for pattern in expected)
                require(is_right, f"got {ours}, expected {' or '.join(sorted(expected))}")
    with score.check(f"{score.passed + score.failed} of {len(names)} names are known"):
        require(score.passed > 0, "the database has no name that obundle knows")
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
