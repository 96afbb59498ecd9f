"""Every HIP variant on ragged and edge shapes, with its instructions run under every check."""

import itertools
import os
import random
import re

import pytest

from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.bundle import render
from mxfp4_bundle.bundle.config import Config, load_config
from mxfp4_bundle.bundle.span import Span
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.toolchain.device import compile_device
from mxfp4_bundle.verify import verify

CATALOG = Catalog(None)
HIP_VARIANTS = [name for name, v in CATALOG.variants.items() if (v.kind, v.op) == ("hip", GEMM)]
RANDOM_CHOICES = int(os.environ.get("MXFP4_BUNDLE_TEST_CHOICES", "2"))  # for each variant

EDGES = [
    ("generic", "1x64x64", {}),
    ("generic", "67x192x448", {}),
    ("m4_coop_quant", "2x64x64", {}),
    ("m4_coop_quant", "13x128x384", {"rows": 2, "block_lanes": 1}),
    ("m16_split_k", "5x192x1792", {"split_k": 7, "columns": 128}),
    ("m16_split_k", "19x64x1024", {"single_launch": True}),
    ("m32_lds_reduce", "33x128x384", {"columns": 48}),
    ("m32_lds_reduce", "47x64x3072", {"rows": 32, "waves": 4}),
    ("m64_unrolled", "65x128x1344", {"columns": 96}),
    ("m256_tiled", "100x320x384", {"band": 4}),
    ("m256_tiled", "21x64x2048", {"rows": 8, "wave_columns": 16, "depth": 4, "waves_k": 2}),
    ("lds_pipeline", "18x64x4096", {"waves": 8, "b_through_lds": True, "buffers": 2}),
    ("lds_pipeline", "35x192x2048", {"mfma": 32, "split_k": 2}),
    ("tiled_lds_quant", "5x128x256", {}),
    ("pipelined", "1x64x192", {}),
    ("pipelined", "37x192x4416", {"fused": True, "split_k": 3, "depth": 4, "preload": True}),
    ("pipelined", "270x320x1344", {"fused": False, "rows": 96, "waves_n": 4}),
    ("pipelined", "300x576x768", {"fused": False, "rows": 192, "waves_n": 8}),
    ("two_stage", "3x64x64", {}),
    ("two_stage", "130x320x704", {"rows": 64, "columns": 256, "store_through_lds": True}),
]


def assert_all_pass(tmp_path, choices, more_shapes=(), fallback="error", target="leaderboard"):
    path = tmp_path / "submission.py"
    path.write_text(render(Config.from_choices(CATALOG, choices, fallback), target))
    report = verify(path, [*(choice.shape for choice in choices), *more_shapes], strict=True)
    assert [(str(c.case.shape), c.findings) for c in report.cases if c.verdict != "pass"] == []
    return report


def test_edge_shapes(tmp_path):
    choices = [CATALOG.choose(Shape.parse(shape), name, params) for name, shape, params in EDGES]
    assert {choice.variant.name for choice in choices} >= set(HIP_VARIANTS)
    # K = 384 ends halfway through a group of scales, whose padding is NaN.
    report = assert_all_pass(
        tmp_path,
        choices,
        [Shape(7, 64, 384), Shape(1030, 576, 64), Shape(1030, 832, 320)],
        "generic",
    )
    assert not any(launch.spills for case in report.cases for launch in case.launches)


def test_seeded_points_of_each_search_space(tmp_path):
    rng, choices = random.Random(1), {}
    for count, name in enumerate(HIP_VARIANTS * RANDOM_CHOICES, 1):
        variant = CATALOG.variants[name]
        while len(choices) < count:
            shape = Shape(
                rng.choice([1, 3, 8, 16, 17, 40, 70]),
                64 * rng.randint(1, 5),
                64 * rng.choice([1, 2, 6, 7, 8, 12, 16, 28, 32, 48]),
            )
            params = {key: rng.choice(param.search) for key, param in variant.params.items()}
            if shape not in choices and isinstance(choice := variant.fit(shape, params), Choice):
                choices[shape] = choice
    assert_all_pass(tmp_path, list(choices.values()))


def test_a_library_serves_every_m_of_a_range(tmp_path):
    names = [name for name in HIP_VARIANTS if CATALOG.variants[name].row_ranges]
    choices = [
        CATALOG.choose(
            Shape(16 if name.startswith("m4") else 70, 64 * (i + 1), 1024), name, min_batch=1
        )
        for i, name in enumerate(names)
    ]
    others = [Shape(m, choice.shape.n, choice.shape.k) for choice in choices for m in (1, 11)]
    assert_all_pass(tmp_path, choices, others, target="library")


@pytest.mark.parametrize("shape", ["2048x4096x4096", "4096x7168x2048"])
def test_a_prefill_gets_a_large_tile_and_quantizes_once(shape):
    choice = CATALOG.choose(Shape.parse(shape))
    assert (choice.variant.name, choice.params["fused"]) == ("pipelined", False)
    assert choice.params["rows"] * choice.values["columns"] >= 128 * 256


@pytest.mark.parametrize(("m", "rows"), [(32, 32), (64, 64), (128, 128)])
def test_a_wide_shape_gets_no_taller_tile_than_its_rows(m, rows):
    assert CATALOG.variant("two_stage").fit(Shape(m, 102400, 512)).params["rows"] == rows


def test_a_wide_range_is_cut_where_another_kernel_pays():
    pieces = CATALOG.cover(Span.parse("1-8192x7168x8192"))
    assert [piece.min_batch for piece in pieces] == [
        1,
        *(piece.shape.m + 1 for piece in pieces[:-1]),
    ]
    assert 4 <= len(pieces) <= 9 and pieces[-1].shape.m == 8192
    assert (pieces[0].params["fused"], pieces[-1].params["fused"]) == (True, False)


def test_the_earlier_name_gives_the_same_kernel():
    old, new = (
        CATALOG.choose(Shape(4, 2880, 512), name) for name in ("m256_tiled", "tiled_lds_quant")
    )
    texts = ([line.text for line in each.variant.body("hip", each.values)] for each in (old, new))
    assert next(texts) == next(texts) != []


def test_each_kernel_of_the_example_keeps_its_own_leaderboard_shapes(tmp_path):
    config = load_config(DATA_DIR / "examples/one-kernel-each/shapes.yaml")
    assert {entry.shape for entry in config.entries} == set(GEMM.seeds)
    assert_all_pass(tmp_path, list({e.choice.variant: e.choice for e in config.entries}.values()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("/*SplitK=*/2", "/*SplitK=*/3", "K must be a multiple"),
        ("/*SplitK=*/2", "/*SplitK=*/4", "outgrows its workspace"),
        ("/*SingleLaunch=*/false", "/*SingleLaunch=*/true", "more counters"),
    ],
)
def test_a_hand_edit_that_breaks_a_constraint_stops_the_build(old, new, message):
    choice = CATALOG.choose(Shape(16, 64, 2048), "m16_split_k", {"split_k": 2})
    source = render(Config.from_choices(CATALOG, [choice])).split('"""')[3]
    with pytest.raises(BundleError, match=message):
        compile_device(source.replace(old, new), [])


def test_no_two_converts_into_one_register_are_adjacent():
    """In the code itself, so that it holds for the paths that no test shape takes."""
    code = compile_device((DATA_DIR / "dist/submission.py").read_text().split('"""')[3], ["-O3"])
    targets = [re.match(r"v_cvt_scalef32_pk_fp4\w+ (v\d+)|", each.text)[1] for each in code.listing]
    assert sum(map(bool, targets)) > 100
    assert not any(first and first == second for first, second in itertools.pairwise(targets))


def test_flydsl_two_stage_on_ragged_shapes_and_in_a_library(tmp_path):
    pytest.importorskip("flydsl")
    choice = CATALOG.choose(Shape(70, 192, 704), "flydsl_two_stage", min_batch=1)
    assert_all_pass(tmp_path, [choice], [Shape(3, 192, 704)], target="library")
