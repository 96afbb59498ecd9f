"""Whole files. One submission holds many behaviours, because a process takes seconds to start.

"Reported" marks the faults that the leaderboard's competitors ran into.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from command_line import run_in

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.base.cache import cache_dir
from mxfp4_bundle.base.findings import Finding, fold
from mxfp4_bundle.cli._project import checked_shapes
from mxfp4_bundle.ops.gemm.operands import Operands
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.registry import GEMM

SOURCES = Path(__file__).with_name("sources")
TEXT = (SOURCES / "behaviours.py").read_text("utf-8")
TEXT = TEXT.replace("GEMM", (SOURCES / "gemm.hip").read_text(), 1)
NAMES = re.findall(r"^@behaviour\n(?:@.*\n)?def (\w+)", TEXT, re.M)
CORRECT = NAMES[: NAMES.index("one_wrong_element")]
# K = 384 leaves the scales padded. M chooses the behaviour.
SHAPES = {name: Shape(m, 64, 384) for m, name in enumerate(NAMES, 1)}

# The kind, words of the message, and the comment that marks the line.
WRONG = {
    "one_wrong_element": ("mismatch", "1 of 960 elements (rows 2; columns 5)", None),
    "wrong_type": ("mismatch", "returned torch.float32", None),
    "on_the_host": ("mismatch", "not on the GPU", None),
    "skips_a_row": ("unwritten-output", "(rows 17; columns 0-63)", None),
    "uses_padding": ("uninitialized", "of B_scale_sh", "padding"),  # reported: Primus-Turbo 383
    "branches_on_undefined": ("uninitialized", "holds bytes of 0x00", "branch"),
    "undefined_through_torch": (
        "uninitialized",
        "torch.nan_to_num reads",
        "undefined_through_torch",
    ),
    "short_lds": ("out-of-bounds", "offset 128 of LDS", "lds"),  # reported: only one shape's path
    "large_block": ("launch", "2048 threads", None),
    "host_pointer": ("out-of-bounds", "host pointer", None),
    "changes_an_input": ("input-modified", "A holds other values", None),
    "result_cached_by_pointer": ("stale-result", "first call's result", None),  # reported
    "weight_cached_by_pointer": ("stale-result", "kept from the first call", None),
    "a_cached_by_version": ("stale-result", "kept from the first call", None),
    "a_cached_and_kept": ("stale-result", "kept from the first call", None),
    "weight_cached_by_id": ("stale-result", "kept from the first call", None),
    "counter_that_is_not_reset": ("stale-result", "or not reset", None),
    "view_cached_by_shape": ("stale-result", "at new addresses", None),
    "pointer_cached_by_shape": ("stale-result", "at new addresses", None),
    "two_buffers_zeroed_once": ("stale-result", "a third call", None),
    "changes_an_input_later": ("input-modified", "on the second call: A holds", None),
    "on_the_host_later": ("mismatch", "on the second call: returned a tensor that is not", None),
    "two_outputs_written_once": ("stale-result", "a third call", None),
    "needs_zeros": ("uninitialized", "right only when such memory holds", "branch"),
    "branches_on_padding": ("uninitialized", "of B_scale_sh", "branch"),
    "trusts_the_order": ("global-race", "order of the workgroups", None),
    "misses_an_edge": ("mismatch", "maxima at which the scale steps up", None),
    "sums_to_nan": ("mismatch", "All are NaN", None),
    "raises": ("crash", "RuntimeError: shape", "raises"),
    "exits": ("crash", "SystemExit", "exits"),
    "does_not_compile": ("crash", "no_such_name", "does_not_compile"),
    "builds_for_another_gpu": ("launch", "no gfx950 code", None),  # reported: a job timed out
    "segfaults": ("crash", "Segmentation fault", "segfaults"),
    "throws": ("crash", "thrown in C++", "throws"),
    "spins": ("hang", "--max-instructions", "spin"),
}
PINNED = ["weight_cached_by_pointer_and_kept", "a_cached_by_version_and_kept"]
NARROW = {"has_no_floor": ("its floor", "pass"), "clamps_its_scale": ("very small", "fail")}
UNJUDGED = {
    "torch_multiplies": "computed on the CPU, by torch.mm",
    "torch_multiplies_by_hand": "too few instructions",
    "compiler_crashes": "crashed",
    "needs_rocm": "librocblas",
}


def verify(folder, *arguments, **environment):
    environment = {"MXFP4_BUNDLE_CACHE": str(cache_dir())} | environment
    return run_in(folder, "verify", *arguments, **environment)


def shape_options(*names):
    return [f"--shape={SHAPES[name]}" for name in names]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The file is saved as Windows would save it."""
    folder = tmp_path_factory.mktemp("verify")
    (folder / "mine.py").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    return folder


@pytest.fixture(scope="module")
def everything(folder):
    options = ["--strict", "--json", "--keep=kept", "--seed=7", "--max-instructions=1000000"]
    done = verify(folder, "mine.py", *shape_options(*NAMES), *options, HOME=str(folder))
    report = json.loads(done.stdout)  # one object, although the file prints
    cases = dict(zip(NAMES, report["cases"], strict=True))
    return SimpleNamespace(status=done.returncode, verdict=report["verdict"], cases=cases)


@pytest.mark.parametrize("name", CORRECT)
def test_ordinary_python_is_clean(everything, name):
    case = everything.cases[name]
    assert (case["verdict"], case["findings"], case["mismatches"]) == ("pass", [], 0)


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_fails_with_its_kind_and_line(everything, name):
    (kind, words, mark), case = WRONG[name], everything.cases[name]
    finding = case["findings"][0]
    assert (case["verdict"], finding["kind"], finding["severity"]) == ("fail", kind, "error")
    assert words in finding["message"]
    if mark:
        lines = enumerate(TEXT.splitlines(), 1)
        assert finding["where"] == next(f"mine.py:{n}" for n, s in lines if s.endswith(f"@{mark}"))


@pytest.mark.parametrize("name", PINNED)
def test_a_cache_that_the_leaderboard_cannot_fool_only_warns(everything, name):
    [finding] = everything.cases[name]["findings"]
    assert (finding["kind"], finding["severity"]) == ("stale-result", "warning")


@pytest.mark.parametrize("name", NARROW)
def test_a_file_that_is_right_only_on_normal_values_is_warned(everything, name):
    (words, verdict_under_strict), case = NARROW[name], everything.cases[name]
    [finding] = case["findings"]
    assert (finding["kind"], finding["severity"]) == ("mismatch", "warning")
    assert words in finding["message"] and case["verdict"] == verdict_under_strict


def test_a_later_calls_warning_is_told_once(everything):
    [finding] = everything.cases["warns_later"]["findings"]
    assert (finding["kind"], finding["severity"]) == ("out-of-bounds", "warning")
    assert finding["message"].startswith("on the second call")


@pytest.mark.parametrize("name", UNJUDGED)
def test_what_did_not_run_on_the_emulator_is_unjudged(everything, name):
    case = everything.cases[name]
    assert (case["verdict"], case["findings"][0]["kind"]) == ("unjudged", "unsupported")
    assert UNJUDGED[name] in case["findings"][0]["message"]


def test_the_report_has_the_interfaces_fields(everything):
    assert sorted([*CORRECT, *WRONG, *UNJUDGED, *PINNED, *NARROW, "warns_later"]) == sorted(NAMES)
    assert (everything.status, everything.verdict) == (1, "fail")
    case = everything.cases["plain"]
    assert [case[key] for key in ("m", "n", "k", "seed", "device")] == [1, 64, 384, 7, "emulator"]
    [launch] = case["launches"]  # neither the warm-up's nor a later call's
    assert launch["instructions"] > 0
    assert [launch[key] for key in ("kernel", "grid", "block")] == ["gemm", [4, 1, 1], [64, 1, 1]]
    assert everything.cases["one_wrong_element"]["mismatches"] == 1


def test_the_default_cases_include_the_benchmarks(folder, monkeypatch):
    """Reported: the tests passed, and an LDS array was too short on this shape's path alone."""
    monkeypatch.chdir(folder)
    assert Shape(32, 4096, 512) in checked_shapes(folder / "mine.py", GEMM)


def test_a_split_that_would_read_past_the_scales_is_refused(tmp_path):
    """Reported: ROCm/aiter 4867."""
    entry = "{m: 16, n: 2112, k: 7168, variant: m16_split_k, params: {split_k: 5}}"
    (tmp_path / "shapes.yaml").write_text(f"shapes: [{entry}]")
    done = run_in(tmp_path, "build")
    assert done.returncode == 2 and "m16_split_k does not fit 16x2112x7168: K" in done.stderr


def test_an_error_replaces_the_warning_at_its_place(everything):
    findings = everything.cases["short_lds"]["findings"]
    assert [(f["kind"], f["severity"], f["count"]) for f in findings] == [
        ("out-of-bounds", "error", 1),
        ("out-of-bounds", "warning", 1),  # the read, whose value is not used
    ]
    stray = Finding("out-of-bounds", "reads", "warning", "mine.py:3", "gemm")
    used = replace(stray, severity="error")
    assert fold([stray, used, stray]) == [used]


def test_keep_leaves_the_tensors_and_the_assembly(everything, folder):
    kept = np.load(folder / "kept" / "1x64x384.npz")
    problem = Operands.generate(SHAPES["plain"], 7)
    words = {"a": problem.a, "b": problem.b, "c": problem.expected()}
    expected = {name: t.view(torch.uint16).numpy() for name, t in words.items()}
    expected["b_shuffle"], expected["b_scale_sh"] = (
        t.view(torch.uint8).numpy() for t in problem.arguments[3:]
    )
    expected["expected"] = expected["c"]
    expected["a_q"], expected["a_scale"] = (t.numpy() for t in reference.quantize(problem.a))
    assert sorted(kept) == sorted(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(kept[name], values, strict=True)
    [assembly] = (folder / "kept").glob("*.s")
    assert assembly.name.startswith("mine.") and "v_mfma_scale" in assembly.read_text()


def test_the_file_has_a_scratch_home_and_folder(everything, folder):
    assert sorted(path.name for path in folder.iterdir()) == ["kept", "mine.py"]


@pytest.mark.parametrize(
    ("names", "status", "verdict"),
    [(["plain"], 0, "PASS"), (["plain", "torch_multiplies"], 3, "UNJUDGED")],
)
def test_the_terminal_report_in_an_ascii_locale(folder, names, status, verdict):
    """Reported: a crash was blamed on `µs` in a comment."""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = verify(folder, "mine.py", *shape_options(*names), **ascii_only)
    assert (done.returncode, done.stderr) == (status, "")
    assert f"{verdict} mine.py" in done.stdout and "Emulated" in done.stdout
    assert "noise" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py"], "absent.py"),
        (["."], "directory"),
        (["mine.py", "--shape=4x64x100"], "64"),
        (["mine.py", "--keep=mine.py/kept"], "mine.py/kept"),
    ],
)
def test_bad_usage(folder, arguments, words):
    done = verify(folder, *arguments)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
