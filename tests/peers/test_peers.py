"""Two accepted submissions, unedited. They are not part of the repository."""

from pathlib import Path

import pytest

from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

PEERS = Path(__file__).parents[3] / "shared" / "peers"
SHAPES = [Shape(4, 2880, 512), Shape(32, 2880, 512)]


# 740115 writes its MFMAs as inline assembly, which the compiler does not pad.
@pytest.mark.parametrize(("file", "warnings"), [("740115.py", {"hazard"}), ("597059.py", set())])
def test_an_accepted_submission_passes(file, warnings):
    if not (PEERS / file).exists():
        pytest.skip("../shared/peers is not beside the checkout")
    report = verify(PEERS / file, SHAPES)
    assert [(case.verdict, len(case.launches)) for case in report.cases] == [("pass", 1)] * 2
    assert {f.kind for case in report.cases for f in case.findings if f.is_warning} == warnings
