"""Files that call aiter, with AMD's real kernels in the emulator."""

from pathlib import Path

import pytest

from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

FILE = Path(__file__).parent / "submissions/calls.py"
TILES = {
    "33x192x768": "32x128",
    "70x448x512": "64x384",
    "100x320x256": "96x256",
    "130x512x512": "128x512",
    "257x256x512": "256x256",
}
OTHERS = ["1x64x256", "2x64x256", "3x64x256", "4x64x256", "5x320x256", "6x256x512", "7x64x384"]


@pytest.fixture(scope="module")
def cases(kernels):
    report = verify(FILE, list(map(Shape.parse, [*TILES, *OTHERS])), strict=True)
    return {str(case.case.shape): case for case in report.cases}


def errors(case):
    return [finding for finding in case.findings if finding.severity == "error"]


@pytest.mark.parametrize(("shape", "tile"), TILES.items())
def test_amds_kernels_agree_with_the_reference(cases, shape, tile):
    case = cases[shape]
    assert (case.verdict, errors(case)) == ("pass", [])
    assert [launch.kernel.rpartition("_")[2] for launch in case.launches] == [tile]
    assert all(finding.in_vendor_code for finding in case.findings)


@pytest.mark.parametrize("shape", ["1x64x256", "6x256x512"], ids=["quantizers", "split"])
def test_the_files_own_assertions_hold(cases, shape):
    assert (cases[shape].verdict, errors(cases[shape])) == ("pass", [])


@pytest.mark.parametrize(
    ("shape", "name"), [("2x64x256", "gemm_a16wfp4"), ("3x64x256", "remap_xcd_chunked")]
)
def test_a_name_with_no_stand_in_is_unjudged_when_used(cases, shape, name):
    [finding] = cases[shape].findings
    assert cases[shape].verdict == "unjudged"
    assert f".{name} has no stand-in" in finding.message and "--aiter DIR" in finding.message
    assert finding.where.startswith("calls.py:")


def test_a_kernel_that_aiter_lacks_is_a_crash(cases):
    [finding] = cases["4x64x256"].findings
    assert finding.kind == "crash" and "BpreShuffle_16x16E" in finding.message


def test_a_tile_that_does_not_mask_columns_fails_on_a_ragged_n(cases):
    case = cases["5x320x256"]
    assert "global-race" in [finding.kind for finding in errors(case)]
    assert any("stores whole tiles" in note for note in case.notes)


def test_undefined_scale_padding_reaches_the_output(cases):
    case = cases["7x64x384"]
    assert {finding.kind for finding in errors(case)} == {"uninitialized"}
    assert any("whole steps of 256" in note for note in case.notes)


def test_a_kernel_that_the_file_loads_is_amds_until_it_is_altered(kernels):
    shapes = [Shape(m, 128, 256) for m in (1, 2)]
    original, altered = verify(FILE.with_name("own_launch.py"), shapes, strict=True).cases
    assert (original.verdict, altered.verdict) == ("pass", "fail")
    assert [finding.kind for finding in altered.findings] == ["hazard"]
