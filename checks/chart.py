#!/usr/bin/env python3
"""Draw docs/speed.svg from the tables in docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
SHOWN = {
    "tiny-bundle": "Bundle 0.2 MB",
    "fat-bundle": "Bundle into an object, 3 MB",
    "large-bundle": "Bundle 287 MB",
    "large-unbundle-one": "Extract one target of 287 MB",
    "large-compress": "Compress 287 MB",
    "high-compress": "Compress 3 MB at level 19",
    "`list` librocsparse": "List librocsparse (llvm-readobj)",
    "`kernels --json` librocsparse": "Its kernels (llvm-objdump, readelf)",
    "`list` libcusparse": "List libcusparse (cuobjdump)",
    "`kernels --json` libcusparse": "Its kernels (cuobjdump)",
    "`size --by kernel` libcusparse": "Its size by kernel (cubloaty)",
}
LEFT, DECADE, TOP, ROW = 250, 180, 34, 24


def speedups() -> dict[str, float]:
    """The first cell of each table row, and the first ratio in it."""
    page = (DOCS / "performance.md").read_text()
    rows = re.findall(r"^\| (.+?) \|.*?\| ([\d.]+)x \|", page, re.MULTILINE)
    return {work: float(ratio) for work, ratio in rows}


def main() -> None:
    ratios, bottom = speedups(), TOP + ROW * len(SHOWN)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="20" font-weight="bold">'
        "Times faster than clang-offload-bundler 22, or the tool named (logarithmic)</text>",
    ]
    for power in range(3):
        x = LEFT + DECADE * power
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**power}x</text>')
    for row, (work, label) in enumerate(SHOWN.items()):
        y, width = TOP + ROW * row, round(DECADE * math.log10(ratios[work]))
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 16}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{y + 4}" width="{width}" height="16" fill="#3b7dbf"/>',
            f'<text x="{LEFT + width + 6}" y="{y + 16}">{ratios[work]:g}x</text>',
        ]
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
