"""Cost must grow no faster than the job: the cases of `bench_inspect.py --scale`.

Each case builds its input at a given size, checks the result, and returns what the calls cost.
"""

import os
from collections.abc import Callable
from pathlib import Path

import corpus
from bench import HOST, bundle_flags, require, unbundle_flags
from harness import FIXTURES, MB, Obundle, Score, Usage, capture, expect_equal, run, scratch

MAX_GROWTH = 15  # for ten times the work; the rest is room for noise and for the page cache
HUGE_BYTES, HUGE_MAX_PEAK = 4200 << 20, 1000 * MB
DIRECTORY_MAX_PEAK = 50 * MB
DEVICE = "hipv4-amdgcn-amd-amdhsa--"

Case = Callable[[Obundle, Path, int], list[Usage]]


def round_trip(obundle: Obundle, directory: Path, payloads: list[Path], *flags: str) -> list[Usage]:
    """Bundle each payload under its own target, and get the last one back."""
    entries = {f"{DEVICE}gfx{10_000 + n}": path for n, path in enumerate(payloads)}
    response, bundle = directory / "arguments", directory / "bundle"
    words = [*bundle_flags("bc", {HOST: Path(os.devnull)} | entries), *flags]
    response.write_text("\n".join(f'"{word}"' for word in words))
    _, bundling = capture([obundle.path, f"@{response}"], directory)
    (directory / "out0").rename(bundle)
    unbundle = unbundle_flags("bc", bundle, list(entries)[-1:])
    _, unbundling = capture([obundle.path, *unbundle], directory)
    run("cmp", directory / "out0", payloads[-1])
    return [bundling, unbundling]


def bundle_megabytes(obundle: Obundle, directory: Path, count: int) -> list[Usage]:
    payload, block = directory / "payload", corpus.ROCRAND.path.read_bytes()[-10 * MB :]
    with payload.open("wb") as file:
        file.writelines([block] * (count // 100))
    return round_trip(obundle, directory, [payload] * 10)


def targets(obundle: Obundle, directory: Path, count: int) -> list[Usage]:
    return round_trip(obundle, directory, [FIXTURES / "amd/v4.co"] * count)


def archive_members(obundle: Obundle, directory: Path, count: int) -> list[Usage]:
    member, archive = (FIXTURES / "amd/rdc_old.o").read_bytes(), directory / "members.a"
    with archive.open("wb") as file:
        file.write(b"!<arch>\n")
        for number in range(count):
            header = f"{f'k{number}.o/':<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(member):<10}`\n"
            file.write(header.encode() + member + b"\n" * (len(member) % 2))
    os.sync()  # or the larger run pays for writing its input back
    flags = unbundle_flags("a", archive, [f"{DEVICE}gfx908"])
    _, unbundling = capture([obundle.path, *flags], directory)
    expect_equal(len(run("ar", "t", directory / "out0").splitlines()), count)
    _, listing = capture([obundle.path, "list", "--json", archive])
    return [unbundling, listing]


def code_objects(obundle: Obundle, directory: Path, count: int) -> list[Usage]:
    code = (FIXTURES / "amd/k908.co").read_bytes()
    for number in range(count):
        (directory / f"{number}.co").write_bytes(code)
    expect_equal(len(obundle.json("kernels", directory)["kernels"]), 4 * count)
    usage = capture([obundle.path, "kernels", "--json", directory])[1]
    require(usage.peak < DIRECTORY_MAX_PEAK, f"the files stay in memory: {usage.peak // MB} MB")
    return [usage]


def describe(calls: list[Usage]) -> str:
    return ", ".join(f"{call.seconds:.2f} s in {call.peak // MB} MB" for call in calls)


def check_growth(obundle: Obundle, case: Case, count: int) -> None:
    results = []
    for size in count // 10, count:
        with scratch() as directory:
            results.append(case(obundle, directory, size))
        print(f"     {size:>6}: {describe(results[-1])}", flush=True)
    growth = max(large.seconds / small.seconds for small, large in zip(*results, strict=True))
    require(growth <= MAX_GROWTH, f"ten times the work took {growth:.1f} times as long")


def check_huge_compressed_bundle(obundle: Obundle) -> None:
    """Past 4 GiB, where sizes outgrow a version 2 header."""
    with scratch() as directory:
        payload, code = directory / "payload", (FIXTURES / "amd/k908.co").read_bytes()
        with payload.open("wb") as file:
            # Sparse, with enough landmarks that a misplaced range cannot compare equal.
            for offset in range(0, HUGE_BYTES, 50 * MB):
                file.seek(offset)
                file.write(offset.to_bytes(8, "little") + code)
            file.truncate(HUGE_BYTES)
        calls = round_trip(obundle, directory, [payload], "-compress")
    print(f"     {describe(calls)}", flush=True)
    require(all(call.peak < HUGE_MAX_PEAK for call in calls), "too much memory")


def check_all(obundle: Obundle, score: Score) -> None:
    cases: list[tuple[Case, int]] = [
        (bundle_megabytes, 3_000),
        (targets, 10_000),
        (archive_members, 20_000),
        (code_objects, 10_000),
    ]
    for case, count in cases:
        with score.check(f"{count:,} {case.__name__.replace('_', ' ')} against a tenth"):
            check_growth(obundle, case, count)
    with score.check("a 4.4 GB bundle is compressed and read back in under 1 GB"):
        check_huge_compressed_bundle(obundle)
