"""The installed module, beside the program that came with it. `checks/installs.sh` runs this."""

import importlib.metadata
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import zipfile
from pathlib import Path

import obundle
import pytest

FIXTURES = Path(__file__).resolve().parents[3] / "fixtures"
PROGRAM = Path(sysconfig.get_path("scripts")) / "obundle"
FILES = ["amd/comp.so", "amd/lib.a", "amd/w.dll", "nvidia/multi.so", "nvidia/group.fatbin"]


def printed(*arguments):
    result = subprocess.run([PROGRAM, *map(str, arguments), "--json"], capture_output=True)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def start_python(call, directory):
    # A test run in the background ignores SIGINT, and so would its children.
    setup = "import obundle, signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return subprocess.Popen([sys.executable, "-c", f"{setup}; {call}"], cwd=directory)


def as_rows(items, keys):
    return [{key: getattr(item, key) for key in keys} for item in items]


def test_the_versions_agree():
    assert obundle.__version__ == importlib.metadata.version("obundle")


@pytest.mark.parametrize("name", FILES)
def test_attributes_are_the_keys_of_the_json(name):
    path = FIXTURES / name
    rows = printed("list", path)["images"]
    assert as_rows(obundle.images(path), rows[0]) == rows
    rows = printed("kernels", "--demangle", path)["kernels"]
    assert as_rows(obundle.kernels(str(path)), rows[0]) == rows


def test_an_image_reads_as_the_compiler_wrote_it(tmp_path):
    code, bundle = FIXTURES / "amd/k908.co", tmp_path / "k.hipfb"
    subprocess.run([PROGRAM, "bundle", "--compress", "-o", bundle, code], check=True)
    assert [image.read() for image in obundle.images(bundle, "MI100")] == [code.read_bytes()]


def test_kernels_are_chosen_by_target_and_name():
    found = list(obundle.kernels(FIXTURES / "amd/a.o", target=["gfx908"], name="^spill$"))
    assert [(it.target, it.name, it.spills) for it in found] == [("gfx908:xnack-", "spill", True)]


def test_reports_are_those_of_the_commands(tmp_path):
    path, out = FIXTURES / "amd/partial.so", tmp_path / "out.so"
    assert obundle.check(path, "MI100") == printed("check", "--gpu", "MI100", path)
    assert obundle.check(path, ["gfx908", "gfx1100"], by="package", rocm="6.0") == printed(
        "check", "--gpu", "gfx908,gfx1100", "--by", "package", "--rocm", "6.0", path
    )
    host = FIXTURES / "amd/h.o"
    assert obundle.check(host, "T4", driver=535) == printed("check", "-gT4", "--driver=535", host)
    for call, arguments in [
        (lambda: obundle.shrink(path, out, level=3), ["shrink", "--level", "3"]),
        (lambda: obundle.prune(path, out, "gfx1100"), ["prune", "--keep", "gfx1100"]),
    ]:
        report, written = call(), out.read_bytes()
        assert len(written) < path.stat().st_size
        assert report == printed(*arguments, path, "-o", out)
        assert written == out.read_bytes()
    assert obundle.shrink(path, None)["output"] is None


def test_gates_are_those_of_the_commands(tmp_path):
    old, new, cut = FIXTURES / "amd/old.hipfb", FIXTURES / "amd/new.hipfb", tmp_path / "cut"
    cut.write_bytes(new.read_bytes()[:6000])
    gate = ["diff", old, new, "--fail-on-regression"]
    for report, arguments, passes in [
        (obundle.verify(old), ["verify", old], True),
        (obundle.verify(cut), ["verify", cut], False),
        (obundle.size(old, by="kernel", top=2), ["size", old, "--by=kernel", "--top=2"], True),
        (obundle.size(old, gpu="MI100", max="1K"), ["size", old, "--gpu=MI100", "--max=1K"], False),
        (obundle.diff(old, new), ["diff", old, new], True),
        (obundle.diff(old, new, fail_on_regression=True), gate, False),
        (
            obundle.diff(old, new, fail_on_regression=True, gpu="MI100", allow="grows"),
            [*gate, "--gpu=MI100", "--allow=grows"],
            True,
        ),
        (obundle.diff(new, old, max_growth="1%"), ["diff", new, old, "--max-growth=1%"], False),
    ]:
        assert report == printed(*arguments)
        assert report["passes"] is passes


def test_an_error_has_its_place_and_the_rest_follows(tmp_path):
    wheel, whole = tmp_path / "a.whl", (FIXTURES / "amd/new.hipfb").read_bytes()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("a/cut.hipfb", whole[:6000])
        archive.writestr("a/whole.hipfb", whole)
    for items in (obundle.images(wheel), obundle.kernels(wheel)):
        with pytest.raises(obundle.Error, match=r"a\.whl\(a/cut\.hipfb\)") as raised:
            next(items)
        assert (raised.value.path, raised.value.members) == (str(wheel), ["a/cut.hipfb"])
        assert {item.members[0] for item in items} == {"a/whole.hipfb"}
    for call in (lambda: obundle.check(wheel, "gfx908"), lambda: obundle.shrink(wheel, None)):
        with pytest.raises(obundle.Error):
            call()


@pytest.mark.parametrize("read", [obundle.images, obundle.kernels])
@pytest.mark.parametrize("name", ["missing.so", "amd/kpack.so", "nvidia/one.ltoir"])
def test_what_was_not_read_is_not_empty(read, name):
    with pytest.raises(obundle.Error, match=name):
        list(read(FIXTURES / name))


@pytest.mark.parametrize(
    "call",
    [
        lambda path: obundle.check(path, "gfx"),
        lambda path: obundle.check(path, []),
        lambda path: obundle.check(path, "gfx908", rocm="new"),
        lambda path: obundle.kernels(path, name="("),
        lambda path: obundle.size(path, by="colour"),
        lambda path: obundle.size(path.with_name("missing.so")),
        lambda path: obundle.verify(path.with_name("missing.so")),
        lambda path: obundle.diff(path, path, max_growth="much"),
        lambda path: obundle.prune(path, None, []),
        lambda path: obundle.prune(path, None, "H100"),
        lambda path: obundle.shrink(path, path),
    ],
)
def test_a_wrong_argument_is_an_error(call):
    with pytest.raises(obundle.Error):
        call(FIXTURES / "amd/two.so")


def test_a_name_that_is_not_utf_8_can_be_opened_again(tmp_path):
    path = tmp_path / os.fsdecode(b"k\xff.co")
    shutil.copy(FIXTURES / "amd/k908.co", path)
    assert [image.path for image in obundle.images(tmp_path)] == [str(path)]


def test_other_threads_run_while_a_call_waits(tmp_path):
    pipe, code = tmp_path / "pipe", (FIXTURES / "amd/k908.co").read_bytes()
    os.mkfifo(pipe)
    threading.Timer(0.2, pipe.write_bytes, [code]).start()
    assert obundle.check(pipe, "gfx908")["results"][0]["verdict"] == "native"


@pytest.mark.parametrize("call", ["next(obundle.kernels('pipe'))", "obundle.check('pipe', 'T4')"])
def test_ctrl_c_ends_a_call_that_waits(tmp_path, call):
    os.mkfifo(tmp_path / "pipe")
    child = start_python(call, tmp_path)
    with open(tmp_path / "pipe", "wb"):
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=30) == -signal.SIGINT


def test_ctrl_c_leaves_no_output(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(1000):
        shutil.copy(FIXTURES / "amd/two.so", tmp_path / f"in/{number}.so")
    child = start_python("obundle.shrink('in', 'out', level=22)", tmp_path)
    while len(os.listdir(tmp_path)) == 1 and child.poll() is None:
        time.sleep(0.01)
    child.send_signal(signal.SIGINT)
    assert child.wait(timeout=60) == -signal.SIGINT
    assert os.listdir(tmp_path) == ["in"]
