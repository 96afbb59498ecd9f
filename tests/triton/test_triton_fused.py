from pathlib import Path

import pytest

from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.bundle import render
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.verify import verify

CATALOG = Catalog(None)
EDGES = {
    "1x64x64": {},
    "37x320x384": {"block_n": 128},  # K ends among the scales' padding, and N within a tile
    "3x192x4160": {},  # the last part of K is short
    "70x320x1024": {"block_m": 64, "block_n": 256, "split_k": 2},
}


def choose(shape, **params):
    return CATALOG.choose(Shape.parse(shape), "triton_fused", params)


def test_edge_shapes_pass_under_strict(tmp_path):
    choices = [choose(shape, **params) for shape, params in EDGES.items()]
    text = render(Config.from_choices(CATALOG, choices, "error"), "leaderboard")
    assert "HIP_SOURCE" not in text and "import aiter" not in text
    (tmp_path / "submission.py").write_text(text)
    report = verify(tmp_path / "submission.py", [choice.shape for choice in choices], strict=True)
    assert [(case.verdict, case.findings) for case in report.cases] == [("pass", [])] * len(EDGES)
    assert [len(case.launches) for case in report.cases] == [1, 1, 2, 2]


def test_both_quantizers_match_the_reference_bit_for_bit():
    file = Path(__file__).parent / "submissions/quantizer.py"
    report = verify(file, [Shape(1, 64, 64), Shape(2, 64, 64)], strict=True)
    assert [(case.verdict, case.findings) for case in report.cases] == [("pass", [])] * 2


def test_only_a_deep_k_with_few_tiles_is_split():
    splits = {str(shape): choose(str(shape)).values["split_k"] for shape in GEMM.seeds}
    assert {shape: split for shape, split in splits.items() if split > 1} == {
        "8x2112x7168": 14,
        "16x2112x7168": 14,
    }


def test_a_part_of_k_cannot_be_empty():
    with pytest.raises(BundleError, match="cover K before the last of 8 begins"):
        choose("16x2112x7168", block_k=512, split_k=8)
