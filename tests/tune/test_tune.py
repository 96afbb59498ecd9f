"""`tune` on a user's own variant, whose faster-looking choice is wrong."""

import json
from unittest.mock import Mock

import pytest
from command_line import run

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.bundle import kernel_id, kernels_in
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.profile import choices
from mxfp4_bundle.profile.choices import Estimate
from mxfp4_bundle.tune.ranking import rank
from mxfp4_bundle.tune.space import Space

SHAPE = Shape(16, 64, 2048)
VARIANT = """{#---
summary: A packaged kernel, or one that skips half of K.
sources: [direct.hip]
params:
  waves: {default: 1, search: [1, 3, 8]}
  skip: {default: false, search: [false, true]}
conditions:
  - {require: "k % (256 * waves) == 0", reason: "K must divide among {{ waves }} waves"}
  - {require: "waves > 1 or not skip", reason: "skipping needs several waves"}
---#}
using Half = mxfp4::Dims<{{ m }}, {{ n }}, {{ k // 2 if skip else k }}>;
mxfp4::direct::launch<mxfp4::Tiling<Half, 16, 16, 32, 1, {{ waves }}>, 2>(problem);
"""
SHAPES_YAML = """# My shapes.
shapes:
  - {m: 16, n: 64, k: 2048, variant: mine}  # the one that matters
fallback: error
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "templates/variants").mkdir(parents=True)
    (tmp_path / "templates/variants/mine.j2").write_text(VARIANT)
    (tmp_path / "shapes.yaml").write_text(SHAPES_YAML)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tune(*arguments):
    result = run("tune", "--variant", "mine", "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["cases"][0]


def measurement(choice, mean_us, device="MI355X", identifier=None):
    kernel = records.MeasuredKernel(
        choice.variant.name, choice.params, identifier or kernel_id(choice)
    )
    return records.Measurement(choice.shape, mean_us, device=device, kernel=kernel)


def test_the_fastest_verified_candidate_is_written_and_a_measurement_then_overrules_it(
    project, monkeypatch
):
    case = tune("--write", "--export", "out")
    assert (case["points"], case["tried"]) == (6, 3)
    assert case["winner"]["params"] == {"waves": 8, "skip": False}
    assert case["winner"]["basis"] == "estimated"
    reasons = {entry["reason"]: entry["count"] for entry in case["dropped"]}
    assert reasons["K must divide among 3 waves"] == 2
    assert reasons["did not pass verify --strict: mismatch"] == 1
    text = (project / "shapes.yaml").read_text()
    assert "# My shapes." in text and "# the one that matters" in text
    assert load_config().entries[0].choice.params["waves"] == 8
    runner_up = kernels_in((project / "out/candidate-2.py").read_text())[SHAPE]
    assert runner_up.params == {"waves": 1, "skip": False}

    # The second run resumes: it estimates nothing again.
    monkeypatch.setattr(choices.Profiler, "ask", None)
    slow = load_config().catalog.choose(SHAPE, "mine", runner_up.params)
    records.add(records.DEFAULT_PATH, [measurement(slow, 99.0)])
    case = tune()
    assert (case["winner"]["params"], case["winner"]["us"]) == (slow.params, 99.0)
    assert [entry["basis"] for entry in case["ranking"]] == ["measured", "estimated", "estimated"]


def test_a_library_is_tuned_as_the_library_that_it_builds(project):
    # With eight waves it is faster, and ignores the caller's stream, which only a library has.
    launch = "auto call = problem;\n{% if waves == 8 %}call.queue = nullptr;{% endif %}\n"
    body = VARIANT.replace("using Half", launch + "using Half").replace("2>(problem)", "2>(call)")
    (project / "templates/variants/mine.j2").write_text(body.replace("[false, true]", "[false]"))
    on_the_board = tune()
    (project / "shapes.yaml").write_text(f"target: library\n{SHAPES_YAML}")
    case = tune("--export", "out")
    assert (on_the_board["winner"]["params"]["waves"], case["winner"]["params"]["waves"]) == (8, 1)
    assert "def mxfp4_mm" in (project / "out/candidate-1.py").read_text()
    assert run("build").exit_code == 0
    profiled = run("profile", "--timer", "kernel", "--json")
    assert json.loads(profiled.stdout)["geomean_us"] == pytest.approx(case["winner"]["us"])


def test_an_estimate_is_made_again_for_another_aiter(project, monkeypatch):
    class Asked(Exception):
        pass

    def estimate():
        choices._aiter_key.cache_clear()
        with choices.estimator_for(config, [choice], Settings()) as estimator:
            return estimator.estimate(choice)

    config = load_config()
    choice = config.catalog.choose(Shape(16, 128, 256), "aiter_tuned")
    first = estimate()
    monkeypatch.setattr(choices.Profiler, "ask", Mock(side_effect=Asked))
    assert first.us and estimate() == first
    (project / "other.csv").write_text(f"M,N,K,us,kernelName\n# {project}\n")
    monkeypatch.setenv("AITER_CONFIG_GEMM_A4W4", str(project / "other.csv"))
    with pytest.raises(Asked):
        estimate()
    choices._aiter_key.cache_clear()


def test_only_a_gfx950_time_of_the_same_code_counts():
    catalog = Catalog(None)
    a, b = (catalog.choose(SHAPE, "m32_lds_reduce", {"waves": waves}) for waves in (2, 4))
    space = Space(a, [])
    space.record(a, Estimate(7.0))
    others = [measurement(b, 1.0, device="NVIDIA H100"), measurement(b, 1.0, identifier="0" * 12)]
    assert [(r.choice, r.basis) for r in rank(space, catalog.variants, others)] == [
        (a, "estimated")
    ]
    times = [measurement(b, 9.0), measurement(a, 9.5), measurement(b, 9.2)]
    assert [(r.choice, r.us) for r in rank(space, catalog.variants, times)] == [(b, 9.1), (a, 9.5)]


def test_the_search_moves_outward_from_its_best_candidate():
    catalog = Catalog(None)
    variants = [catalog.variant(name) for name in ("m32_lds_reduce", "m64_unrolled")]
    space = Space(catalog.choose(SHAPE, "generic"), variants)
    tried = [space.take() for _ in range(3)]
    assert [choice.variant.name for choice in tried] == [
        "generic",
        "m32_lds_reduce",
        "m64_unrolled",
    ]
    for choice, us in zip(tried, (12.0, 11.0, 7.0), strict=True):
        space.record(choice, Estimate(us))
    following = space.take()
    assert following.variant.name == "m64_unrolled"
    assert len(following.params.items() - tried[2].params.items()) == 1


def test_a_spent_budget_leaves_the_file_alone(project):
    (project / "templates/variants/mine.j2").write_text(VARIANT + f"// {project}\n")
    result = run("tune", "--budget", "0.01", "--write")
    assert result.exit_code == 3
    assert "the budget was too short" in result.output
    assert (project / "shapes.yaml").read_text() == SHAPES_YAML


def test_while_it_gains_the_search_meets_every_point_once():
    variant = Catalog(None).variant("m64_unrolled")
    space = Space(variant.fit(SHAPE), [variant])
    tried = []
    while choice := space.take():
        assert not space.has_converged
        tried.append(choice)
        space.record(choice, Estimate(100 * 0.99 ** len(tried)))
    assert space.has_converged
    assert len(set(tried)) == len(tried) > 20
    assert len(tried) + space.dropped.total() == space.size == 84


def test_a_measurement_of_older_code_is_named_as_ignored(project):
    choice = load_config().entries[0].choice
    records.add(records.DEFAULT_PATH, [measurement(choice, 1.0, identifier="0" * 12)])
    case = tune()
    assert case["winner"]["basis"] == "estimated"
    assert "times measured for mine are ignored: its source has changed" in case["notes"]


def test_an_unlisted_shape_gets_only_the_named_variants(project):
    case = tune("--shape", "4x64x256")
    assert {entry["variant"] for entry in case["ranking"]} == {"mine"}


def test_the_search_starts_from_the_analytic_ranking_and_stops_when_nothing_gains():
    variant, shape = Catalog(None).variant("pipelined"), Shape(64, 7168, 8192)
    space, tried = Space(variant.fit(shape), [variant]), []
    while choice := space.take():
        tried.append(choice)
        space.record(choice, Estimate(10 + len(tried)))
    assert tried[:8] == list(variant.by_estimate(shape, 64, {}))[:8]
    assert space.has_converged and len(tried) == 41


def test_no_variant_that_needs_another_package_is_searched_unasked(project, monkeypatch):
    searched = []
    monkeypatch.setattr(
        "mxfp4_bundle.tune.run.search", lambda config, spaces, *_: searched.extend(spaces)
    )
    run("tune")
    assert {variant.kind for variant in searched[0]._variants} == {"hip"}


def test_a_range_is_judged_at_several_m_and_written_back(project):
    (project / "templates/variants/mine.j2").write_text(
        VARIANT.replace("params:", "row_ranges: true\nparams:").replace("k }}>", "k }}, true>")
    )
    (project / "shapes.yaml").write_text("shapes: [2-16x64x2048]\n")
    case = tune("--shape", "2-16x64x2048", "--write")
    assert (case["min_m"], case["m"], case["converged"]) == (2, 16, True)
    assert "m: 2-16" in (project / "shapes.yaml").read_text()
