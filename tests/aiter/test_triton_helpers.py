"""The stand-ins for the helpers that files build their own Triton kernels from."""

from pathlib import Path

import pytest

from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

FILE = Path(__file__).parent / "submissions/helpers.py"


@pytest.fixture(scope="module")
def cases():
    report = verify(FILE, [Shape(m, 64, 256) for m in range(1, 6)])
    return {case.case.shape.m: case for case in report.cases}


@pytest.mark.parametrize("m", [1, 2, 3], ids=["quantizer", "numberings", "split"])
def test_a_helper_gives_aiters_results_and_a_note(cases, m):
    assert (cases[m].verdict, cases[m].findings) == ("pass", [])
    assert any("_mxfp4_quant_op is a stand-in" in note for note in cases[m].notes)


@pytest.mark.parametrize(
    ("m", "name"),
    [(4, "the source of aiter's _mxfp4_quant_op"), (5, "._gemm_afp4wfp4_reduce_kernel")],
    ids=["patch", "reduce"],
)
def test_a_patch_or_a_part_of_the_product_needs_the_real_code(cases, m, name):
    [finding] = cases[m].findings
    assert cases[m].verdict == "unjudged"
    assert f"{name} has no stand-in" in finding.message and "--aiter DIR" in finding.message
