import importlib.util
import os
from pathlib import Path

import pytest

from mxfp4_bundle.isolation.installs import is_install
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["/usr/bin/python3", "-m", "pip", "-q", "install", "x"], True),
        ([b"python", b"-mpip", b"uninstall", b"-y", b"x"], True),
        (["python", "-c", "import pip; pip.main(['install', 'x'])"], False),  # left to the gate
        (["python", "-c", "run(['pip3.11', 'install', 'x'])"], True),
        (["sh", "-c", "cd x; uv pip install ."], True),
        ("sudo apt-get -y install x", True),
        ("python setup.py develop", True),
        ("python -m ensurepip", True),
        ("pip list | grep install", False),
        ("pip show triton; make install", False),
        (["clang", "-I", "/home/uv/pip", "install.cpp"], False),
    ],
)
def test_commands_that_install(command, expected):
    assert is_install(command) == expected


def test_installs_are_stopped_and_unjudged_even_when_swallowed(tmp_path, monkeypatch):
    conda, log = tmp_path / "conda", tmp_path / "conda.log"
    conda.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n')
    conda.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    reasons = {
        1: "-m pip install --no-index",
        2: "conda install absent",
        4: "`conda install absent`",
    }
    if importlib.util.find_spec("pip"):
        reasons |= {3: "imports pip._internal", 5: "`pip install --no-index"}
    file = Path(__file__).parent / "submissions/installers.py"
    *stopped, asking = verify(file, [Shape(m, 64, 64) for m in (*reasons, 7)]).cases
    for case, reason in zip(stopped, reasons.values(), strict=True):
        [finding] = case.findings
        assert case.verdict == "unjudged" and reason in finding.message
    assert asking.findings[0].message == "RuntimeError: nothing was refused"
    assert log.read_text() == "list\ninfo\n"
