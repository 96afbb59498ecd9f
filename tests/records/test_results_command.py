import json
from pathlib import Path

import pytest
from command_line import run
from records.logs import EVAL, REPORT, SCORED, WRONG_TEST, new_popcorn

from mxfp4_bundle import profile
from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import load_config


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(*arguments):
    return run("results", *arguments)


def add(text, *options):
    Path("log").write_text(text, encoding="utf-8")
    return results("add", "log", *options)


def listed(*options):
    return json.loads(results("list", "--json", *options).stdout)


def test_list_shows_the_best_for_each_shape_and_device():
    assert listed() == {"measurements": [], "geomeans": []}
    assert "MI355X is assumed" in add(EVAL).stdout
    assert "recorded 0 measurements" in add(EVAL).stdout
    add(EVAL, "--device", "[red]H100"), add(REPORT), add(SCORED)
    report = listed("--no-estimate")
    assert [(row["m"], row["device"], row["mean_us"]) for row in report["measurements"]] == [
        (4, "MI355X", 1.98),
        (4, "[red]H100", 5.31025),
        (16, "MI355X", 12.2505),
        (16, "[red]H100", 12.2505),
        (256, "MI355X", 2500),
    ]
    assert [row["mean_us"] for row in report["geomeans"]] == [7.12345, 7.2]
    assert len(listed("--no-estimate", "--all")["measurements"]) == 7
    assert "[red]H100" in results("list", "--no-estimate").stdout


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("", 2, "found no time"),
        ("hello\n", 2, "found no time"),
        ("x" * 4_000_001, 2, "larger than the limit"),
        (WRONG_TEST, 1, "16x3072x1536 failed"),
        (new_popcorn(("test", True, None, False)), 0, "no time to record"),
    ],
    ids=["empty", "prose", "huge", "failed", "passed"],
)
def test_a_log_with_no_time_writes_nothing(text, status, words):
    done = add(text)
    assert done.exit_code == status and words in done.output
    assert not Path("results.jsonl").exists()


def test_the_estimate_is_of_the_measured_kernel_while_that_renders_the_same(monkeypatch):
    by_variant = {"generic": 30.0, "m4_coop_quant": 4.0}
    monkeypatch.setattr(
        profile, "estimates_for", lambda choices: {c: by_variant[c.variant.name] for c in choices}
    )

    def estimate():
        row = listed()["measurements"][0]
        return row["estimated_us"], row["estimate_of"]

    shapes = Path("shapes.yaml")
    shapes.write_text("shapes: [{shape: 4x2880x512, variant: generic}]")
    Path("ran.py").write_text(render_draft(load_config(shapes)), encoding="utf-8")
    shapes.write_text("shapes: [{shape: 4x2880x512, variant: m4_coop_quant}]")
    add(EVAL)
    assert estimate() == (4.0, "shapes.yaml's m4_coop_quant")
    assert "declares no kernel for 16x2112x7168" in add(EVAL, "--submission", "ran.py").stderr
    assert estimate() == (30.0, "the measured kernel")
    generic = load_config(shapes).catalog.project.find("kernels/generic.hip")
    Path("kernels").mkdir()
    Path("kernels/generic.hip").write_text(generic.read_text() + "\nstruct Edited {};\n")
    assert estimate() == (None, None)


def test_another_boards_times_are_kept_apart_in_a_format_of_their_own():
    add(EVAL)
    ours = listed("--no-estimate")["measurements"]
    assert add(EVAL, "--board", "amd-fp8-mm").exit_code == 0
    stored = [json.loads(line) for line in Path("results.jsonl").read_text().splitlines()]
    assert {(row["format"], row.get("board")) for row in stored} == {(1, None), (2, "amd-fp8-mm")}
    assert listed("--no-estimate")["measurements"] == ours
