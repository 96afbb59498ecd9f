"""The files in examples/other-problems, on small problem folders of ours or on the real ones."""

import json
import os
from pathlib import Path

import pytest
from command_line import run

EXAMPLES = Path(__file__).parents[2] / "examples/other-problems"
PROBLEMS = os.environ.get("MXFP4_BUNDLE_TEST_PROBLEMS") or Path(__file__).with_name("folders")
# The folder, a case, a piece of the file, what a broken twin has in its place, and the finding.
FILES = {
    "fp8_mm": ("amd/fp8-mm", "m=64,n=64,k=256", "row_scales * scale", "row_scales", "mismatch"),
    "histogram": (
        "pmpp_v2/histogram_py",
        "size=5120,contention=10",
        "= 0;\n  __syncthreads();",
        "= 0;",
        "lds-race",
    ),
    "vector_add": (
        "pmpp_v2/vectoradd_py",
        "size=127",
        "at < count",
        "at <= count",
        "out-of-bounds",
    ),
    "vector_sum": ("pmpp_v2/vectorsum_py", "size=1023", "__syncthreads();", "", "lds-race"),
}


def verify(file, folder, case):
    arguments = ["verify", str(file), f"--task={PROBLEMS}/{folder}", f"--case={case},seed=1"]
    [found] = json.loads(run(*arguments, "--json").stdout)["cases"]
    return found["verdict"], {finding["kind"] for finding in found["findings"]}


@pytest.mark.parametrize("name", FILES)
def test_it_passes_and_its_broken_twin_fails(name, tmp_path):
    folder, case, right, wrong, kind = FILES[name]
    file, twin = EXAMPLES / f"{name}.py", tmp_path / "twin.py"
    twin.write_text(file.read_text().replace(right, wrong))
    assert verify(file, folder, case) == ("pass", set())
    verdict, kinds = verify(twin, folder, case)
    assert verdict == "fail" and kind in kinds
