"""The aiter_asm variant, and fallbacks to aiter."""

import pytest

from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.bundle import render
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.fake_rocm.aiter_kernels import FOLDER_VARIABLE
from mxfp4_bundle.leaderboard.lint import lint_text
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

CATALOG = Catalog(None)
SILENT_FALLBACK = """
from reference import ref_kernel
from torch.utils.cpp_extension import load_inline

try:
    source = "__global__ void broken() { undeclared(); }"
    custom_kernel = load_inline("own", "", source, no_implicit_headers=True, is_python_module=False)
except Exception:
    custom_kernel = ref_kernel
"""


def choose(shape, variant="aiter_asm", **params):
    return CATALOG.choose(Shape.parse(shape), variant, params)


def test_a_bundle_of_every_kind_passes_lint_and_strict(kernels, tmp_path):
    choices = [
        choose("1x64x256"),
        choose("70x320x768", tile_m=96, tile_n=256),
        choose("2x64x64", "triton_fused"),
        choose("3x64x64", "generic"),
    ]
    text = render(Config.from_choices(CATALOG, choices, "aiter"), "leaderboard")
    assert lint_text(text) == []
    (tmp_path / "submission.py").write_text(text)
    shapes = [*(choice.shape for choice in choices), Shape(5, 320, 512)]
    report = verify(tmp_path / "submission.py", shapes, strict=True)
    assert [case.verdict for case in report.cases] == ["pass"] * 5
    last = [case.launches[-1].kernel for case in report.cases]
    assert [name.startswith("aiter::") for name in last] == [True, True, False, False, True]
    assert last[1].endswith("_96x256") and last[2] == "fused_gemm"


@pytest.mark.parametrize("n", [320, 3072])
def test_the_variant_offers_exactly_the_kernels_that_suit_n(kernels, n):
    offered = set()
    for tile in ((m, n) for m in range(32, 257, 32) for n in range(128, 1025, 128)):
        try:
            choose(f"64x{n}x512", tile_m=tile[0], tile_n=tile[1])
        except BundleError:
            continue
        offered.add(tile)
    suitable = [kernel for kernel in kernels.values() if kernel.preshuffled and kernel.suits(n)]
    assert offered == {(kernel.tile_m, kernel.tile_n) for kernel in suitable}


def test_the_variant_refuses_a_partial_step_of_k():
    with pytest.raises(BundleError, match="whole steps of 256"):
        choose("32x64x384")


def test_the_fallback_keeps_a_partial_step_of_k_from_aiter(tmp_path):
    config = Config.from_choices(CATALOG, [choose("3x64x64", "generic")], "aiter")
    (tmp_path / "submission.py").write_text(render(config, "leaderboard"))
    [case] = verify(tmp_path / "submission.py", [Shape(16, 128, 384)], strict=True).cases
    assert case.verdict == "pass"
    assert not any(launch.kernel.startswith("aiter::") for launch in case.launches)


@pytest.fixture
def silent_fallback(tmp_path):
    (tmp_path / "silent.py").write_text(SILENT_FALLBACK)
    return lambda: verify(tmp_path / "silent.py", [Shape(4, 64, 256)]).cases[0]


def test_a_silent_fallback_is_named(kernels, silent_fallback):
    case = silent_fallback()
    assert case.verdict == "pass"
    assert "the product came from aiter's assembly GEMM" in case.notes
    assert any("undeclared" in finding.message for finding in case.findings)


def test_without_amds_kernels_a_fallback_is_unjudged(silent_fallback, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    case = silent_fallback()
    assert (case.verdict, case.launches) == ("unjudged", [])
    assert "pip install --no-deps amd-aiter" in case.findings[0].message
