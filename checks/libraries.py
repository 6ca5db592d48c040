#!/usr/bin/env python3
"""Read real libraries with obundle, and compare with the vendors' own tools.

Checks the number of images and kernels, in the unpacked file and in its wheel; each kernel's
figures; the extracted bytes; sizes per architecture; a diff of two releases; and peak memory.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import amd_tools
import corpus
import nvidia_tools
from bench import require
from corpus import Library
from harness import (
    MB,
    Json,
    Obundle,
    Score,
    argument_parser,
    digest,
    expect_equal,
    expect_same_items,
    location,
    prepare,
    scratch,
)

MAX_PEAK = 512 * MB
# An entry's header and padding may be counted with its target or apart from it.
MAX_ENTRY_OVERHEAD = 256
RESOURCES = ["registers", "sgprs", "agprs", "vgpr_spills", "sgpr_spills", "scratch", "shared"]


def count(library: Library, images: list[Json], kernels: list[Json]) -> Counter[str]:
    if library.vendor == "amd":
        return Counter(
            bundles=len({image["container"] for image in images}),
            objects=sum(image["target"] is not None for image in images),
            kernels=len(kernels),
        )
    labels = {"cubin": "cubins", "ptx": "ptx", "lto-ir": "lto"}
    items = [(labels.get(image["kind"], "other"), image) for image in images]
    items += [("kernels", kernel) for kernel in kernels]
    return Counter("hidden_" * nvidia_tools.is_hidden(item) + label for label, item in items)


def check_counts(obundle: Obundle, library: Library, source: Path) -> None:
    def items(command: str, key: str) -> list[Json]:
        found = obundle.json(command, source, max_peak=MAX_PEAK)[key]
        return [i for i in found if source == library.path or i["members"][0] == library.file]

    counts = count(library, items("list", "images"), items("kernels", "kernels"))
    expect_equal({label: counts[label] for label in library.counts}, library.counts)


def check_verdict(obundle: Obundle, library: Library) -> None:
    gpu = {"amd": "gfx1030", "nvidia": "sm_80"}[library.vendor]
    report = obundle.json("check", library.path, "--gpu", gpu, statuses=(0, 1), max_peak=MAX_PEAK)
    require(any(result["verdict"] != "host-only" for result in report["results"]), "host-only")


def check_sizes_add_up(obundle: Obundle, library: Library) -> None:
    for by in "target", "kernel":
        report = obundle.json("size", library.path, "--by", by, "--top", "0", max_peak=MAX_PEAK)
        expect_equal(report["total"], library.path.stat().st_size)
        expect_equal(sum(row["stored_size"] for row in report["rows"]), report["total"])


def check_undamaged(obundle: Obundle, library: Library) -> None:
    findings = obundle.json("verify", library.path, statuses=(0, 1), max_peak=MAX_PEAK)["findings"]
    expect_equal([finding for finding in findings if finding["severity"] == "error"][:3], [])


def check_equals_itself(obundle: Obundle, library: Library) -> None:
    report = obundle.json("diff", library.path, library.path, "--exit-code", max_peak=MAX_PEAK)
    expect_equal([*report["added"], *report["removed"], *report["changed"]], [])


def check_figures(obundle: Obundle, library: Library) -> None:
    kernels = obundle.json("kernels", library.path)["kernels"]
    if library.vendor == "amd":
        keys = ["container", "target", "name", *amd_tools.NOTE_KEYS, "code_size"]
        expect_same_items(
            (tuple(kernel[key] for key in keys) for kernel in kernels),
            ((*kernel[:3], *kernel.figures.values()) for kernel in amd_tools.kernels(library.path)),
        )
    else:
        visible = [kernel for kernel in kernels if not nvidia_tools.is_hidden(kernel)]
        record = nvidia_tools.Resources
        ours = (record(*(kernel[key] for key in record._fields)) for kernel in visible)
        expect_same_items(ours, nvidia_tools.resources(library.path))


def check_attributes(obundle: Obundle, library: Library) -> None:
    kernels = obundle.json("kernels", library.path)["kernels"]
    record = nvidia_tools.Attributes
    ours = (record(*(kernel[key] for key in record._fields)) for kernel in kernels)
    expect_same_items(ours, nvidia_tools.attributes(library.path))


def extracted(obundle: Obundle, library: Library) -> Iterator[tuple[Json, str]]:
    """Yield the listing and the digest of each device image that `unbundle` writes."""
    listed = {location(image): image for image in obundle.json("list", library.path)["images"]}
    with scratch() as directory:
        for written in obundle.json("unbundle", library.path, "-o", directory)["images"]:
            image = listed[location(written)]
            if image["target"] is not None:
                yield image, digest(directory / written["file"])


def check_images(obundle: Obundle, library: Library) -> None:
    ours = extracted(obundle, library)
    if library.vendor == "amd":
        theirs = amd_tools.code_objects(library.path)
        expect_same_items(
            ((image["container"], image["target"], sha) for image, sha in ours),
            ((container, target, digest(path)) for container, target, path in theirs),
        )
    else:
        expect_same_items(
            ((i["kind"], i["target"], sha) for i, sha in ours if not nvidia_tools.is_hidden(i)),
            nvidia_tools.images(library.path),
        )


def check_sizes_by_target(obundle: Obundle, library: Library) -> None:
    rows = obundle.json("size", library.path, "--by", "target", "--top", "0")["rows"]
    ours = {row["name"]: row for row in rows if row["name"].startswith("sm_")}
    theirs = nvidia_tools.sizes_by_target(library.path)
    expect_same_items(ours.keys(), theirs.keys())
    for target, totals in theirs.items():
        for our_key, their_key in ("size", "size"), ("stored_size", "file_size"):
            got, expected = ours[target][our_key], totals[their_key]
            close = abs(got - expected) <= MAX_ENTRY_OVERHEAD * totals["images"]
            require(close, f"{our_key} of {target} is {got}, cubloaty says {expected}")


def check_release_diff(obundle: Obundle) -> None:
    paths = corpus.JAX_LINALG_7.path, corpus.JAX_LINALG_10.path
    old, new = ({(k.target, k.name): k.figures for k in amd_tools.kernels(p)} for p in paths)
    expect_same_items(new.keys(), old.keys())
    theirs = [
        (kernel, figure, old[kernel][figure], new[kernel][figure])
        for kernel in old
        for figure in RESOURCES
        if old[kernel][figure] != new[kernel][figure]
    ]
    expect_equal(len({kernel for kernel, *_ in theirs}), 135)
    expect_equal(sum(figure == "scratch" and (b or 0) > (a or 0) for _, figure, a, b in theirs), 6)

    report = obundle.json("diff", *paths, "--fail-on-regression", statuses=(1,))
    expect_equal([*report["added"], *report["removed"]], [])
    ours = (
        ((change["target"], change["name"]), figure, *values)
        for change in report["changed"]
        for figure, values in change["fields"].items()
        if figure in RESOURCES
    )
    expect_same_items(ours, theirs)


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    obundle, score = Obundle(arguments.obundle), Score()
    libraries = corpus.selected(corpus.LIBRARIES, arguments.full)
    prepare(library.path for library in libraries)

    for library in libraries:
        with score.check(f"{library}: counts"):
            check_counts(obundle, library, library.path)
        if library.wheel:
            with score.check(f"{library}: counts in the wheel"):
                check_counts(obundle, library, library.wheel)
        for name, check in {
            "check gives a verdict": check_verdict,
            "sizes add up": check_sizes_add_up,
            "verify finds no damage": check_undamaged,
            "diff with itself is empty": check_equals_itself,
        }.items():
            with score.check(f"{library}: {name}"):
                check(obundle, library)

    amd = [corpus.ROCRAND, corpus.JAX_SOLVER, corpus.JAX_LINALG_10, corpus.ROCSPARSE]
    nvidia = [corpus.NVJPEG_12, corpus.NVJPEG, corpus.CUSPARSE]
    for name, check, subjects in [
        ("figures equal llvm-readelf's", check_figures, amd),
        ("images equal the bundler's", check_images, amd),
        ("figures equal cuobjdump's", check_figures, nvidia),
        ("arguments and spills equal cuobjdump's", check_attributes, [corpus.NVJPEG]),
        ("images equal cuobjdump's", check_images, nvidia),
        ("sizes agree with cubloaty's", check_sizes_by_target, nvidia),
    ]:
        for library in corpus.selected(subjects, arguments.full):
            with score.check(f"{library}: {name}"):
                check(obundle, library)

    with score.check("JAX _linalg.so from ROCm 7 to 10: diff agrees with llvm-readelf"):
        check_release_diff(obundle)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
