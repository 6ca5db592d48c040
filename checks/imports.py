#!/usr/bin/env python3
"""Fail if modules import each other in a circle.

A module and its own descendants count as one, so the circles are those among siblings. Imports are
followed through re-exports to the module that defines the item.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Module = tuple[str, ...]


def expand(tree: str) -> Iterator[Module]:
    """The paths in `a::{b, c::{d, e}}`."""
    prefix, brace, rest = tree.partition("{")
    head = tuple(part.split()[0] for part in prefix.split("::") if part.strip())
    if not brace:
        yield from [head] if head else []
        return
    depth = start = 0
    for at, character in enumerate(rest):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if depth < 0 or (character == "," and depth == 0):
            yield from (head + tail for tail in expand(rest[start:at]))
            start = at + 1


def absolute(module: Module, path: Module) -> Module:
    if path[0] == "crate":
        return path[1:]
    while path and path[0] in ("super", "self"):
        module, path = module[:-1] if path[0] == "super" else module, path[1:]
    return module + path


def circles(source: Path) -> Iterator[list[str]]:
    texts: dict[Module, str] = {}
    for file in source.rglob("*.rs"):
        module = file.relative_to(source).with_suffix("").parts
        code = re.sub(r"//.*", "", file.read_text()).partition("#[cfg(test)]")[0]
        texts[module[:-1] if module[-1] in ("mod", "lib", "main") else module] = code
    exports = {
        (*module, path[-1]): absolute(module, path)
        for module, text in texts.items()
        for tree in re.findall(r"^pub(?:\(\w+\))? use ([^;]+);", text, re.MULTILINE)
        for path in expand(tree)
    }

    def owner(path: Module) -> Module:
        length = max(n for n in range(len(path) + 1) if path[:n] in texts)
        exported = exports.get(path[: length + 1])
        return owner(exported) if exported and exported != path[: length + 1] else path[:length]

    graph: dict[Module, set[Module]] = {}
    for module, text in texts.items():
        trees = re.findall(r"\buse ((?:crate|super)::[^;]+);", text)
        trees += re.findall(r"(?<!use )\b((?:crate|super)(?:::\w+)+)", text)
        for used in (owner(absolute(module, path)) for tree in trees for path in expand(tree)):
            for level, (ours, theirs) in enumerate(zip(module, used, strict=False), 1):
                if ours != theirs:
                    graph.setdefault(module[:level], set()).add(used[:level])
                    break
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle: list[Module] = error.args[1]
            graph[circle[1]].remove(circle[0])
            yield ["::".join(module) for module in reversed(circle)]


def main() -> int:
    sources = [ROOT / "src", *sorted(ROOT.glob("crates/*/src"))]
    found = [(source, circle) for source in sources for circle in circles(source)]
    for source, circle in found:
        print(f"FAIL {source.relative_to(ROOT)}: {' -> '.join(circle)}")
    print(f"{len(sources) - len(dict(found))} passed, {len(dict(found))} failed")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
