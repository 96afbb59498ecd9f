import json
import subprocess
import sys

import pytest
from program.test_plugin import SUITE, line_of


def run(*arguments):
    command = [sys.executable, "-m", "mxfp4_bundle", "run", *map(str, arguments)]
    return subprocess.run(command, cwd=SUITE, capture_output=True, text=True)


def test_a_module_gets_its_arguments_and_stops_at_a_line():
    done = run(
        f"--break={line_of('store')}", "--wave", 1, "--lanes=3", "-m", "script", "ok", "--strict"
    )
    assert (done.returncode, done.stdout) == (0, "__main__ ['ok', '--strict']\n")
    assert "PASS -m script ok --strict: 1 launch" in done.stderr
    assert "wrote LDS    lane 3   at 268    00000005" in done.stderr


@pytest.mark.parametrize(
    ("way", "status", "kinds", "words"),
    [
        ("dies", 1, ["lds-race"], "died: Aborted"),
        ("unknown", 3, ["unsupported"], "UNJUDGED"),
        ("spawns", 1, ["lds-race"], "2 launches"),
        ("exits", 0, [], "called exit(), from script.py:"),
        ("raises", 1, [], "ValueError: its own"),
    ],
)
def test_the_status_and_the_report(tmp_path, way, status, kinds, words):
    done = run("--report", tmp_path / "report.json", "script.py", way)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (done.returncode, sorted({f["kind"] for f in report["findings"]})) == (status, kinds)
    assert words in done.stderr and "runpy" not in done.stderr.partition("Fatal")[0]


def test_quick_mode_says_what_it_left_out():
    done = run("--quick", "script.py", "tunes")
    assert done.returncode == 0 and "quick mode: unmasked_kernel ran with 1 of its 2" in done.stderr


def test_a_program_may_ask_whether_flydsl_is_installed(tmp_path):
    (tmp_path / "asks.py").write_text("import importlib.util\nimportlib.util.find_spec('flydsl')\n")
    done = run(tmp_path / "asks.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("arguments", [["absent.py"], ["-m"], ["--aiter=.", "script.py"], []])
def test_bad_usage(arguments):
    done = run(*arguments)
    assert done.returncode == 2 and "Traceback" not in done.stderr


CHECKOUT = {
    "aiter/__init__.py": (
        "import torch\n"
        "from .ops.fly import kernel\n"
        "from .ops.fly.plain import ANSWER\n"
        "library = torch.library.Library('aiter', 'FRAGMENT')\n"
        "library.define('aiter::own(Tensor x) -> Tensor')"
    ),
    "aiter/jit/core.py": "",
    "aiter/ops/fly/__init__.py": "from flydsl import name_of_another_release",
    "aiter/ops/fly/plain.py": "ANSWER = 42",
    "aiter/ops/triton/__init__.py": "",
    "script.py": "import aiter\nprint(aiter.ANSWER)\naiter.kernel()",
}


def test_a_checkout_for_another_flydsl_works_until_that_is_used_and_exits_cleanly(tmp_path):
    pytest.importorskip("flydsl")
    for name, text in CHECKOUT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = run("--aiter", tmp_path, tmp_path / "script.py")
    assert (done.returncode, done.stdout) == (3, "42\n"), done.stderr
    assert "aiter.ops.fly.kernel cannot be used" in " ".join(done.stderr.split())
    assert done.stderr.count("Traceback") == 1
