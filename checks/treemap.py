#!/usr/bin/env python3
"""Open the page of `size --html` in headless Chromium, and use it."""

import json
import os
import re
import sys
from html import unescape
from pathlib import Path

from bench import require
from harness import FIXTURES, Json, Obundle, Score, argument_parser, expect_equal, run, scratch

# Runs after the page's own script, and leaves what it saw in an attribute.
PROBE = """<script>
const boxes = () => [...document.querySelectorAll("#map > .box")];
const labels = () => boxes().map((box) => box.firstChild?.textContent ?? "");
const area = (element) => element.offsetWidth * element.offsetHeight;
const covered = boxes().reduce((sum, box) => sum + area(box), 0);
const seen = { top: labels(), filled: covered / area(map) };
boxes().find((box) => box.textContent.includes("gfx")).click();
seen.zoomed = labels();
seen.path = path.textContent;
document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
seen.back = labels();
seen.injected = document.querySelectorAll("b, img").length;
document.body.dataset.seen = JSON.stringify(seen);
</script>"""


def use_page(obundle: Obundle, source: Path, directory: Path) -> Json:
    page = directory / "page.html"
    run(obundle.path, "size", source, "--html", page)
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--window-size=1400,900"]
    flags += [f"--user-data-dir={directory / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    found = re.search(r'data-seen="([^"]*)"', run("chromium", *flags, "--dump-dom", page.as_uri()))
    require(found is not None, "the page's script did not run to its end")
    seen: Json = json.loads(unescape(found[1] if found else ""))
    return seen


def main() -> int:
    obundle, score = Obundle(argument_parser(__doc__).parse_args().obundle), Score()
    with score.check("boxes fill the map, and zoom in and out"), scratch() as directory:
        seen = use_page(obundle, FIXTURES / "amd/dup.so", directory)
        require(abs(seen["filled"] - 1) < 0.02, f"the boxes cover {seen['filled']} of the map")
        require(any("gfx1100" in label for label in seen["top"]), "no box for gfx1100")
        require(any("demo::scale" in label for label in seen["zoomed"]), "no box for the template")
        require("gfx" in seen["path"], "the path does not show the target")
        expect_equal(seen["back"], seen["top"])

    with score.check("names stay text"), scratch() as directory:
        source = directory / "<img src=x>.co"
        source.write_bytes((FIXTURES / "amd/k908.co").read_bytes().replace(b"spill\0", b"<b>ll\0"))
        source.write_bytes(source.read_bytes().replace(b"\xa5spill", b"\xa5<b>ll"))
        seen = use_page(obundle, source, directory)
        require(any("<b>ll" in label for label in seen["zoomed"]), "the kernel is not shown")
        require("<img src=x>" in seen["path"], "the file is not named")
        expect_equal(seen["injected"], 0)
    return score.finish()


if __name__ == "__main__":
    sys.exit(main())
