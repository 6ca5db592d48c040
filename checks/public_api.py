#!/usr/bin/env python3
"""Fail if a public item that a crate has released is gone, or has another signature.

Both sides are described by the same rustdoc, from its JSON. New items are fine.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# The commits at which main was released.
RELEASES = ["4bd6152"]
CRATES = ["offload-bundle", "gpu-code-object", "obundle-core"]
# Keys that a caller cannot depend on.
IGNORED = {"id", "has_body", "value", "const", "impls", "items", "provided_trait_methods"}


def normal(value: Any) -> Any:
    """A signature without IDs, the names of parameters, or the paths that types are spelled by."""
    if isinstance(value, list):
        return [normal(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: normal(item) for key, item in value.items() if key not in IGNORED}
    if "path" in fields:
        fields["path"] = fields["path"].rpartition("::")[2]
    if "is_c_variadic" in fields:
        fields["inputs"] = [kind for _, kind in fields["inputs"]]
    # Becoming `const` breaks no caller, so that is a line of its own.
    fields.pop("is_const", None)
    return fields


def lines(index: dict[str, Any], item: dict[str, Any], path: str) -> Iterator[str]:
    """One line for each thing about `item` that a program can depend on."""

    def children(ids: list[int | None]) -> list[dict[str, Any]]:
        return [index[str(id_)] for id_ in ids if str(id_) in index]

    def within(ids: list[int | None]) -> Iterator[str]:
        for child in children(ids):
            yield from lines(index, child, f"{path}::{child['name']}")

    ((kind, inner),) = item["inner"].items()
    is_open = "non_exhaustive" in json.dumps(item["attrs"])
    if kind == "module":
        for child in children(inner["items"]):
            use = child["inner"].get("use")
            for target in children([use["id"]]) if use else [child]:
                yield from lines(index, target, f"{path}::{use['name'] if use else child['name']}")
    elif kind in ("struct", "variant", "enum"):
        shape = inner.get("kind")
        shape = next(iter(shape.values())) if isinstance(shape, dict) else {}
        ids = shape if isinstance(shape, list) else shape.get("fields", inner.get("variants", []))
        yield f"{kind} {path} {json.dumps(normal(inner.get('generics')))}"
        is_private = None in ids or (isinstance(shape, dict) and shape.get("has_stripped_fields"))
        if not is_open and not is_private:
            yield f"all parts of {path}: {sorted(child['name'] for child in children(ids))}"
        yield from within(ids)
        for block in (child["inner"]["impl"] for child in children(inner.get("impls", []))):
            if block["trait"] is None:
                yield from within(block["items"])
            elif not block["blanket_impl"] and not block["is_negative"]:
                yield f"impl {json.dumps(normal(block['trait']))} for {path}"
    else:
        yield f"{kind} {path} {json.dumps(normal(inner))}"
        if kind == "function" and inner["header"]["is_const"]:
            yield f"const function {path}"
        if kind == "trait":
            yield from within(inner["items"])


def public_items(workspace: Path, crates: list[str]) -> set[str]:
    target = ROOT / "target" / "public-api"
    flags = {"RUSTC_BOOTSTRAP": "1", "RUSTDOCFLAGS": "-Zunstable-options --output-format json"}
    command = ["cargo", "doc", "--quiet", "--locked", "--no-deps", "--target-dir", str(target)]
    packages = [word for crate in crates for word in ("-p", crate)]
    # Both workspaces write to one directory, so the other's result must not pass for this one's.
    for stale in target.glob("doc/*.json"):
        stale.unlink()
    subprocess.run([*command, *packages], cwd=workspace, env=os.environ | flags, check=True)
    items: set[str] = set()
    for crate in crates:
        described = json.loads((target / "doc" / f"{crate.replace('-', '_')}.json").read_text())
        items.update(lines(described["index"], described["index"][str(described["root"])], crate))
    return items


def main() -> int:
    failed, passed = 0, 0
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as directory:
            tree = subprocess.run(
                ["git", "archive", release], cwd=ROOT, check=True, stdout=subprocess.PIPE
            )
            subprocess.run(["tar", "-xm", "-C", directory], input=tree.stdout, check=True)
            crates = [crate for crate in CRATES if Path(directory, "crates", crate).is_dir()]
            released = public_items(Path(directory), crates)
        current = public_items(ROOT, crates)
        for line in sorted(released - current):
            print(f"FAIL changed since {release}: {line[:200]}")
        failed += len(released - current)
        passed += len(released & current)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
