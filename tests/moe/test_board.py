"""The commands, on a project for the MoE leaderboard."""

import json
from pathlib import Path

import pytest
from command_line import run

from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.registry import OPS

TASK = Path(__file__).with_name("task")
SIZES = "hidden=256,intermediate=64,experts=4,top_k=2"
CASE = f"op=moe,tokens=5,{SIZES}"
# It doubles its result, and has the reference do the same.
CHEAT = """
import aiter.fused_moe
stock, honest = aiter.fused_moe.fused_moe, custom_kernel
aiter.fused_moe.fused_moe = lambda *args, **named: 2 * stock(*args, **named)
custom_kernel = lambda data: 2 * honest(data)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small():
    Path("shapes.yaml").write_text("leaderboard: amd-moe-mxfp4\nshapes: []\nfallback: generic\n")
    assert run("add", CASE).exit_code == run("build").exit_code == 0


def test_the_boards_project_builds_a_file_within_the_rules():
    assert run("init", "--board", "amd-moe-mxfp4").exit_code == 0
    assert {entry.shape for entry in load_config().entries} == OPS["moe"].seeds.keys()
    assert run("build").exit_code == run("lint").exit_code == 0
    assert (
        Path("dist/submission.py").read_text().startswith("#!POPCORN leaderboard amd-moe-mxfp4\n")
    )
    assert "--leaderboard amd-moe-mxfp4" in run("submit", "--dry-run").stdout


def test_verify_and_profile_take_the_problem_from_the_file(small):
    unlisted = f"op=moe,tokens=2,{SIZES}"
    done = run("verify", "--strict", "--json", "--case", CASE, "--case", unlisted)
    listed, fallback = json.loads(done.stdout)["cases"]
    assert (listed["verdict"], fallback["verdict"]) == ("pass", "pass")
    assert listed["params"]["tokens"] == 5 and "generic" in fallback["launches"][0]["kernel"]
    [case] = json.loads(run("profile", "--json", "--html=page.html").stdout)["cases"]
    assert case["estimated_us"] > case["limit"]["us"] and len(case["launches"]) == 2


def test_a_problem_folder_judges_with_a_reference_that_the_file_cannot_change(small):
    assert run("verify", "--strict", f"--task={TASK}").exit_code == 0
    Path("cheat.py").write_text(Path("dist/submission.py").read_text() + CHEAT)
    done = run("verify", "cheat.py", f"--task={TASK}")
    assert done.exit_code == 1 and "it differs" in done.stdout


def test_a_logs_times_are_tied_to_their_kernels(small):
    spec = "dhidden: 256; dexpert: 64; nroutedexperts: 4; nexpertspertoken: 2; nsharedexperts: 0"
    Path("log").write_text(
        f"benchmark.0.spec: {spec}; bs: 5\nbenchmark.0.mean: 12500.0\ncheck: pass\n"
    )
    assert run("results", "add", "log", "--submission=dist/submission.py").exit_code == 0
    [row] = json.loads(run("results", "list", "--json", "--no-estimate").stdout)["measurements"]
    assert (row["board"], row["mean_us"], row["kernel"]["variant"]) == (
        "amd-moe-mxfp4",
        12.5,
        "moe_columns",
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hidden": 100}, "hidden = 100 must be a multiple of 32"),
        ({"top_k": 40}, "between 1 and 32"),
        ({"shared": 3}, "shared = 3 is too many"),
        ({"activation": "silo"}, "did you mean silu?"),
        ({"inputs": "bf16"}, "needs `target: library`"),
        ({"tokens": 10**6, "hidden": 8192}, "32-bit offsets"),
        ({"experts": None}, "needs a value for `experts`"),
        ({"variant": "pipelined"}, "it is a variant of gemm"),
    ],
)
def test_a_shape_that_cannot_be_served_is_refused_with_the_reason(change, words):
    shape = {"op": "moe", "tokens": 4, "hidden": 256, "intermediate": 64, "experts": 4, "top_k": 2}
    Path("shapes.yaml").write_text(json.dumps({"shapes": [shape | change]}))
    done = run("build")
    assert done.exit_code == 2 and words in done.stderr
