import json
import random
from pathlib import Path

import pytest
from command_line import run
from variants.sample_project import write

from mxfp4_bundle.leaderboard.lint import lint_file, lint_text

HEADER = "#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n"
BODY = "def custom_kernel(data):\n    return data[0] @ data[1].T\n"
BUILD = "load_inline(name='x', cpp_sources='', cuda_sources=SOURCE)\n"
ARCH = "os.environ['PYTORCH_ROCM_ARCH'] = 'gfx950'\n"
REPLAY = """\
_cache = {}
def custom_kernel(data):
    key = data[0].data_ptr()
    if key in _cache:
        return _cache[key]
    _cache[key] = data[0] @ data[1].T
    return _cache[key]
"""
PEERS = Path(__file__).resolve().parents[3] / "shared" / "peers"


def summary(problems):
    return [f"{problem.severity} {problem.rule} {problem.line}" for problem in problems]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEADER + BODY, []),
        ((HEADER + BODY).replace("\n", "\r\n"), []),
        ("#!/bin/python\n#!POPCORN GPUS a b\n# µs\n#!POPCORN Leaderboard x\n" + BODY, []),
        (HEADER + "from fast import run as custom_kernel\n", []),
        (" \n", ["error empty None"]),
        (BODY, ["warning header 1"] * 2),
        ("\ufeff" + HEADER + BODY, ["error header 1"]),
        (HEADER.replace("\n", "\n\n", 1) + BODY, ["error header 3"]),
        (HEADER.replace("\n", "\n ", 1) + BODY, ["error header 2"]),
        (HEADER + "#!POPCORN gpus MI300\n" + BODY, ["error header 3"]),
        (HEADER + "#!POPCORN mode test\n" + BODY, ["error header 3"]),
        (HEADER + "#!POPCORN\n" + BODY, ["error header 3"]),
        (HEADER.replace(" MI355X", "") + BODY, ["error header 2"]),
        (HEADER.replace("amd-", "amd ") + BODY, ["error header 1"]),
        (HEADER + BODY + "\f# upStream\n", ["error banned-word 5"]),
        (HEADER + BODY + "def (\n", ["error syntax 5"]),
        (HEADER + "def kernel(data): ...\n", ["error entry-point None"]),
        (HEADER + BODY + "#" * 1_000_000, ["error size None"]),
        (HEADER + BODY + "#" + random.Random(0).randbytes(40_000).hex(), ["error payload None"]),
        (HEADER + REPLAY, ["error kernelguard None"]),
        (HEADER + BODY + ARCH + BUILD, []),
        (HEADER + BODY + "def build():\n    " + BUILD + ARCH, []),
        (HEADER + BODY + "os.environ.update(PYTORCH_ROCM_ARCH='gfx950')\n" + BUILD, []),
        (HEADER + BODY + BUILD, ["warning rocm-arch 5"]),
        (HEADER + BODY + BUILD + ARCH, ["warning rocm-arch 5"]),
        (HEADER + BODY + "# " + ARCH + BUILD, ["warning rocm-arch 6"]),
        (
            HEADER + BODY + "os.environ.setdefault('PYTORCH_ROCM_ARCH', 'gfx950')\n" + BUILD,
            ["warning rocm-arch 6"],
        ),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_rules(text, expected):
    assert summary(lint_text(text, "x.py")) == expected


def test_a_file_that_is_not_utf8(tmp_path):
    path = write(tmp_path / "x.py", (HEADER + "# µs\n" + BODY).encode("latin-1"))
    assert summary(lint_file(path)) == ["error encoding 3"]


def test_exit_status_and_json(tmp_path):
    path = str(tmp_path / "x.py")
    assert run("lint", path).exit_code == 2
    for text, status, verdict, rule in [
        (BUILD, 0, "pass", "rocm-arch"),
        ("# stream\n", 1, "fail", "banned-word"),
    ]:
        write(path, HEADER + BODY + text)
        result = run("lint", path, "--json")
        report = json.loads(result.stdout)
        assert (result.exit_code, report["verdict"]) == (status, verdict)
        assert [(p["rule"], p["where"]) for p in report["problems"]] == [(rule, f"{path}:5")]


@pytest.mark.skipif(not PEERS.is_dir(), reason="needs other people's submissions in ../shared")
def test_an_accepted_submission_passes():
    assert summary(lint_file(PEERS / "740115.py")) == ["warning header 1"] * 2
