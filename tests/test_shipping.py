"""What a user gets: the shipped bundle, and the tool installed from a wheel."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mxfp4_bundle
from mxfp4_bundle.ops.registry import GEMM

ROOT = Path(__file__).resolve().parents[1]
SUBMISSION = ROOT / "dist/submission.py"
# Emulated, one for each wave. Lower a figure when its kernel gains.
INSTRUCTIONS = {
    "4x2880x512": 21_060,
    "16x2112x7168": 206_316,
    "32x4096x512": 132_096,
    "32x2880x512": 95_760,
    "64x7168x2048": 781_312,
    "256x3072x1536": 586_752,
    "8x2112x7168": 206_316,
    "16x3072x1536": 297_984,
    "64x3072x1536": 453_120,
    "256x2880x512": 263_520,
}


def test_the_shipped_bundle_lists_and_passes_all_ten_shapes():
    config = mxfp4_bundle.load_config(ROOT / "shapes.yaml")
    assert {entry.shape for entry in config.entries} == set(GEMM.seeds)
    report = mxfp4_bundle.verify_file(SUBMISSION, strict=True)
    assert [(case.verdict, case.findings) for case in report.cases] == [("pass", [])] * 10
    assert not any(launch.spills for case in report.cases for launch in case.launches)
    for case in report.cases:
        count = sum(launch.instructions for launch in case.launches)
        assert 0.75 < count / INSTRUCTIONS[str(case.case.shape)] < 1.1, (case.case.shape, count)


@pytest.mark.skipif(not shutil.which("clang-22"), reason="needs clang-22 as a second compiler")
def test_the_shipped_bundle_is_clean_under_a_second_compiler():
    command = [
        sys.executable,
        "-m",
        "mxfp4_bundle",
        "verify",
        "--strict",
        "--json",
        "--compiler=clang-22",
        "--device=emulator",
    ]
    report = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout)
    assert "22." in report["ran_on"]
    assert [(case["verdict"], case["findings"]) for case in report["cases"]] == [("pass", [])] * 10


def test_a_wheel_builds_and_verifies_in_an_empty_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site-packages")
    (empty := tmp_path / "empty").mkdir()

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site-packages")}
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=empty,
            env=environment,
            check=True,
            capture_output=True,
            text=True,
        ).stdout

    assert str(tmp_path) in run("-c", "import mxfp4_bundle; print(mxfp4_bundle.__file__)")
    run("-m", "mxfp4_bundle", "build")
    assert (empty / "dist/submission.py").read_bytes() == SUBMISSION.read_bytes()
    assert "PASS" in run("-m", "mxfp4_bundle", "verify", "--shape=4x2880x512")
    run("-m", "mxfp4_bundle", "init")
    run("-m", "mxfp4_bundle", "build")
    assert "my_kernel" in run("-m", "mxfp4_bundle", "verify", "--strict")
    shutil.copytree(ROOT / "tests/program/suite", empty / "suite")
    assert "1 passed" in run(
        "-m", "pytest", "--gfx950", "suite/sample.py", "-k", "triton_and_a_reference"
    )
