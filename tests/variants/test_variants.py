import json
import re

import pytest
from command_line import run
from variants.sample_project import write, write_variant

from mxfp4_bundle.base import files
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.bundle.variants import Catalog
from mxfp4_bundle.ops.gemm.shape import Shape

SHAPE = Shape(4, 64, 896)


@pytest.mark.parametrize(
    ("shape", "name", "params", "expected"),
    [
        (SHAPE, None, None, "split(split_k=7, wide=true, order=rows)"),
        (Shape(4, 64, 768), None, None, "split(split_k=3, wide=false, order=rows)"),
        (Shape(4, 64, 768), "split", {"wide": True}, "split(split_k=3, wide=true, order=rows)"),
        (SHAPE, "SPLIT", {"Split_K": 1}, "split(split_k=1, wide=false, order=rows)"),
        (Shape(4, 64, 512), None, None, "generic"),  # split fits, with no preference
        (Shape(65, 64, 896), None, None, "generic"),
    ],
)
def test_choice(project, shape, name, params, expected):
    assert str(Catalog(project).choose(shape, name, params)) == expected


def test_highest_preference_wins(project):
    write_variant("preference: 47 + m\n")
    names = [Catalog(project).choose(Shape(m, 64, 896)).variant.name for m in (2, 4)]
    assert names == ["split", "mine"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"split_k": 5}, "split does not fit 4x64x896: K must split into 5 runs of 128"),
        ({"split_k": 0}, "split_k must be a positive whole number"),
        ({"split_k": True}, "split_k must be a positive whole number"),
        ({"wide": 1}, "wide must be true or false"),
        ({"order": "rows>(); evil("}, "order must be one of rows, columns"),
        ({"splitk": 7}, "did you mean split_k?"),
    ],
)
def test_bad_params(project, params, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Catalog(project).choose(SHAPE, "split", params)


def test_search_lists_widen_and_narrow_what_is_allowed(project):
    write_variant(
        "params:\n  pad: {default: 4, search: [0, 4]}\n"
        "  tile: {default: 16, search: [16, 32], choices_only: true}\n"
    )
    variant = Catalog(project).variants["mine"]
    assert variant.fit(SHAPE, {"pad": 0, "tile": 32}).params == {"pad": 0, "tile": 32}
    assert variant.fit(SHAPE, {"tile": 64}).reason == "tile must be one of 16, 32, not '64'"


def test_a_vast_search_gives_up(project):
    params = "".join(f"  p{i}: {{default: 1, search: [1, 2, 3]}}\n" for i in range(30))
    write_variant(f"params:\n{params}conditions: [{{require: p0 > 3, reason: never}}]\n")
    assert Catalog(project).variants["mine"].fit(SHAPE).reason == "never"


def test_workspace_stays_within_32_bits(project):
    write_variant("workspace: 2**31 - 4 + m\n")
    variant = Catalog(project).variants["mine"]
    assert variant.fit(Shape(3, 64, 64)).needs.workspace == 2**31 - 1
    assert "2,147,483,648 bytes" in variant.fit(Shape(4, 64, 64)).reason


@pytest.mark.parametrize(
    ("front_matter", "message"),
    [
        ("derived: {x: 'k // (m - 4)'}\n", r"mine.j2:4: cannot evaluate `k // \(m - 4\)`.*zero"),
        ("derived: {x: kk}\n", "mine.j2:4: .*'kk' is undefined"),
        ("derived: {x: 'k +'}\n", r"mine.j2:4: cannot evaluate `k \+`"),
        ("derived: {x: m.__class__}\n", "mine.j2:4: .*unsafe"),
        ("derived: {m: 3}\n", "mine.j2:4: the name m is already in use"),
        ("params: {x: {default: k / 2}}\n", "mine.j2:4: the default of x is 448.0"),
        ("params: {x: {default: 1, search: [1, a]}}\n", "mine.j2:4: search must be all"),
        ("params: {x: {search: [1]}}\n", "mine.j2:4: parameter x needs a value for `default`"),
        ("workspace: -m\n", "mine.j2:4: `-m` is -4"),
        ("\ncondition: []\n", "mine.j2:5: unknown key 'condition'; did you mean conditions"),
        ("kind: cuda\n", "mine.j2:4: unknown kind 'cuda'"),
        ("kind: a: b\n", "mine.j2:4: broken YAML"),
    ],
)
def test_front_matter_errors_name_file_and_line(project, front_matter, message):
    write_variant(front_matter)
    with pytest.raises(InputError, match=message):
        Catalog(project).choose(SHAPE, "mine")


def test_a_project_adds_to_and_overrides_the_packaged_variants(project):
    for name in ("split", "packaged"):
        write(files.DATA_DIR / f"templates/variants/{name}.j2", "{#---\nsummary: Ours.\n---#}\n")
    write("templates/variants/_macros.j2", "{% macro x() %}{% endmacro %}")
    variants = Catalog(project).variants
    assert list(variants) == ["generic", "packaged", "split", "staged"]
    assert (variants["split"].summary, variants["packaged"].summary) == (
        "Splits K [bold].",
        "Ours.",
    )


def test_command_lists_variants(project):
    output = run("variants").stdout
    assert "Splits K [bold]." in output and "2, 3, 4, 7, 14" in output


def test_command_says_what_is_chosen_and_why_not_others(project):
    report = json.loads(run("variants", "--shape", "128 X 64 X 896", "--json").stdout)
    reasons = {row["name"]: row["reason"] for row in report["variants"]}
    assert report["chosen"] == "generic"
    assert reasons == {"generic": None, "split": "M must be at most 64", "staged": None}


def test_command_follows_the_shapes_file(project):
    write("shapes.yaml", "shapes:\n- {shape: 4x64x896, variant: staged}\n")
    output = run("variants", "--shape", "4x64x896").stdout
    assert output.startswith("4x64x896: staged(flip=true)\nListed at shapes.yaml:2.")


def test_command_helps_with_a_variant_that_does_not_fit(project):
    write("shapes.yaml", "shapes:\n- {shape: 128x64x896, variant: split}\n")
    result = run("variants", "--shape", "128x64x896")
    assert result.exit_code == 0 and "M must be at most 64" in result.stdout


def test_command_refuses_a_bad_shape(project):
    result = run("variants", "--shape", "4x64x100")
    assert result.exit_code == 2 and "K = 100 must be a multiple of 64" in result.stderr
