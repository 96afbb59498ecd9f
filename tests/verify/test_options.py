"""A user's own values, accepted findings, and where a variant's findings point."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from command_line import run

from mxfp4_bundle.base.files import DATA_DIR


def verified(*options):
    assert run("build").exit_code == 0
    return json.loads(run("verify", "--json", "--device=emulator", *options).stdout)["cases"][0]


def edit(path, old, new):
    text = Path(path).read_text()
    Path(path).write_text(text.replace(old, new))
    return f"{path}:{text[: text.index(old)].count(chr(10)) + 1}"


@pytest.fixture(autouse=True)
def starter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("init")


def test_a_users_own_values_are_the_ones_that_run():
    a, b = (torch.randn(rows, 512).bfloat16() * 2**-20 for rows in (12, 256))
    torch.save({"A": a, "B": b}, "mine.pt")
    assert verified("--inputs=mine.pt", "--keep=kept")["verdict"] == "pass"
    assert (np.load("kept/12x256x512.npz")["a"] == a.view(torch.uint16).numpy()).all()
    # Every value is far below the leaderboard's tolerance, so only a relative one can fail this.
    edit("kernels/my_kernel.hip", "int step = 0", "int step = 1")
    assert verified("--inputs=mine.pt")["verdict"] == "fail"
    torch.save({"a": a, "b": b[:, :64]}, "mine.pt")
    assert run("verify", "--inputs=mine.pt").exit_code == 2


def test_a_finding_is_accepted_at_its_own_line_alone():
    stray = 'asm volatile("" :: "v"(*(const volatile int*)(a + m * K)));  Op::Sums acc = {};'
    where = edit("kernels/my_kernel.hip", "Op::Sums acc = {};", stray)
    assert verified("--accept", f"out-of-bounds@{where}0")["verdict"] == "fail"
    case = verified("--accept", f"out-of-bounds@{where}", "--strict")
    assert (case["verdict"], [f["accepted"] for f in case["findings"]]) == ("pass", [True])


def test_buffers_load_and_store_any_type():
    through_buffers = """const Buffer out(c, 2 * m * N);
    out.store(2 * (row * N + first_column + Op::quad_column(0)), 1.5f);
    if (out.load<float>(2 * (row * N + first_column + Op::quad_column(0))) != 1.5f) acc = 0;
    *reinterpret_cast<Words2*>"""
    edit("kernels/my_kernel.hip", "*reinterpret_cast<Words2*>", through_buffers)
    assert verified("--strict")["verdict"] == "pass"


def test_a_finding_in_a_variants_python_names_the_users_file():
    Path("kernels/triton_fused.py").write_text((DATA_DIR / "kernels/triton_fused.py").read_text())
    where = edit("kernels/triton_fused.py", "columns), total, inside)", "columns), total)")
    Path("shapes.yaml").write_text(
        "shapes: [{shape: 3x64x256, variant: triton_fused}]\nfallback: error"
    )
    assert [(f["kind"], f["where"]) for f in verified()["findings"]] == [("out-of-bounds", where)]


@pytest.mark.parametrize("prefix", ["", "ulimit -v 2500000; "])
def test_the_machines_limits_are_never_the_files_fault(tmp_path, prefix):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.memfd_create")
    run("build")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    }
    command = [
        "sh",
        "-c",
        f'{prefix}exec "$0" -m mxfp4_bundle verify --device=emulator',
        sys.executable,
    ]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or (prefix and done.returncode == 3 and "memory" in done.stdout)
    assert "Traceback" not in done.stderr
