"""Each way to launch a Triton kernel reaches the emulator, and its faults name the Python line."""

import importlib.metadata
from pathlib import Path

import pytest

from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

FILE = Path(__file__).parent / "submissions/launches.py"
IS_RUNNERS = importlib.metadata.version("triton").startswith("3.6.")


@pytest.fixture(scope="module")
def cases():
    report = verify(FILE, [Shape(m, 64, 64) for m in range(1, 17)])
    return {case.case.shape.m: case for case in report.cases}


def where(text):
    [line] = [n for n, line in enumerate(FILE.read_text().splitlines(), 1) if text in line]
    return f"{FILE.name}:{line}"


@pytest.mark.parametrize(
    ("m", "kernel"),
    [*((m, "copy") for m in range(1, 5)), (5, "copy_by_odd_arguments"), (6, "gluon_copy")],
)
def test_a_launch_runs(cases, m, kernel):
    assert (cases[m].verdict, cases[m].findings) == ("pass", [])
    assert [launch.kernel for launch in cases[m].launches] == [kernel, "fused_gemm"]


@pytest.mark.parametrize("m", [7, 8, 9])
def test_autotune_tries_each_configuration_that_compiles_and_runs_the_hooks(cases, m):
    assert (cases[m].verdict, cases[m].findings) == ("pass", [])
    [note] = cases[m].notes
    assert "add ran with 2 of its 3 configurations" in note and "first: BLOCK=128" in note


def test_autotune_trials_accumulate_as_on_a_gpu(cases):
    assert [finding.kind for finding in cases[10].findings] == ["mismatch"]


def test_a_stray_store_names_its_line(cases):
    [finding] = cases[11].findings
    assert (cases[11].verdict, finding.kind) == ("fail", "out-of-bounds")
    assert (finding.where, finding.kernel) == (where("the stray store"), "copy")
    assert any("the runner has 3.6" in note for note in cases[11].notes) != IS_RUNNERS


def test_a_row_that_was_never_copied_is_traced_to_the_output(cases):
    [finding] = [finding for finding in cases[12].findings if finding.kind == "uninitialized"]
    assert "rows 11;" in finding.message
    assert finding.where.startswith("triton_fused.py:")


def test_a_host_tensor_is_refused_as_by_triton(cases):
    [finding] = cases[13].findings
    assert (finding.kind, finding.where) == ("crash", where("a.cpu()"))
    assert "cpu tensor" in finding.message


def test_a_swallowed_compile_error_is_a_warning(cases):
    [finding] = cases[14].findings
    assert (cases[14].verdict, finding.severity) == ("pass", "warning")
    assert finding.where == where("not a power of two")
    assert "power of 2" in finding.message


def test_what_only_the_runners_triton_accepts_is_never_a_failure(cases):
    assert (cases[15].verdict, cases[15].findings) == ("pass", [])
    if cases[16].verdict != "pass":
        [finding] = cases[16].findings
        assert (cases[16].verdict, IS_RUNNERS) == ("unjudged", False)
        assert "try again with triton==3.6.0" in finding.message
