"""One run of `profile` serves every test, because a process takes seconds to start."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from mxfp4_bundle.cli import main
from mxfp4_bundle.timing.parameters import load_parameters

MODEL = load_parameters()
TWO_LAUNCHES = MODEL.ranked_start_us + MODEL.further_launch_us
FILE = Path(__file__).with_name("launcher.py")
ROWS = {
    "one": 1,
    "two": 2,
    "copies": 3,
    "hangs": 4,
    "raises": 5,
    "nothing": 7,
    "zeros": 8,
    "loops": 9,
}


def invoke(command, rows, *options):
    shapes = [f"--shape={m}x64x64" for m in rows]
    return CliRunner().invoke(main, [command, str(FILE), *shapes, "--json", *options])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    page = tmp_path_factory.mktemp("profile") / "page.html"
    result = invoke("profile", ROWS.values(), f"--html={page}", "--max-instructions=50000")
    report = json.loads(result.stdout)
    cases = dict(zip(ROWS, report["cases"], strict=True))
    return SimpleNamespace(
        status=result.exit_code, report=report, cases=cases, page=page.read_text("utf-8")
    )


def test_the_floor_is_a_clamp_that_hides_short_kernels(run):
    assert run.cases["one"]["estimated_us"] == MODEL.ranked_floor_us
    assert run.cases["two"]["estimated_us"] == max(MODEL.ranked_floor_us, TWO_LAUNCHES)


def test_a_torch_kernel_is_charged_and_noted(run):
    least = MODEL.ranked_start_us + MODEL.torch_operation_us
    assert run.cases["zeros"]["estimated_us"] == pytest.approx(
        max(MODEL.ranked_floor_us, least), abs=0.01
    )
    assert "charged a launch" in run.cases["zeros"]["notes"][-1]
    assert "charged a launch" in run.page


def test_a_launch_at_import_really_runs(run):
    assert run.cases["loops"]["instructions"] > 5000 and run.cases["loops"]["estimated_us"] > 20


def test_the_json_keys_that_scripts_rely_on(run):
    case = run.cases["two"]
    assert [case[key] for key in ("m", "n", "k", "instructions")] == [2, 64, 64, 2]
    assert [launch["kernel"] for launch in case["launches"]] == ["empty", "empty"]
    assert run.report["geomean_us"] is None  # some cases have no estimate
    assert "estimated" in run.report["basis"]


def test_instructions_are_counted_as_verify_counts_them(run):
    def launches(case):
        keys = ("kernel", "grid", "block", "instructions")
        return [[launch[key] for key in keys] for launch in case["launches"]]

    (verified,) = json.loads(invoke("verify", [3], "--device=emulator").stdout)["cases"]
    assert launches(run.cases["copies"]) == launches(verified)
    assert run.cases["copies"]["instructions"] == 2 * verified["launches"][0]["instructions"]


def test_a_later_launch_finds_its_inputs_in_the_infinity_cache(run):
    cold, warm = (launch["span_us"] for launch in run.cases["copies"]["launches"])
    assert 0 < warm < cold
    assert run.cases["copies"]["estimated_us"] == pytest.approx(TWO_LAUNCHES + cold + warm)


def test_the_costliest_lines_are_lines_of_the_file(run):
    line = FILE.read_text().partition("// the load")[0].count("\n") + 1
    lines = run.cases["copies"]["launches"][0]["costliest_lines"]
    assert any(cost["where"].endswith(f"launcher.py:{line}") for cost in lines[:2])


@pytest.mark.parametrize(
    ("name", "kind"), [("hangs", "hang"), ("raises", "crash"), ("nothing", "unsupported")]
)
def test_a_case_that_goes_wrong_has_a_finding_and_no_estimate(run, name, kind):
    case = run.cases[name]
    assert (case["estimated_us"], [f["kind"] for f in case["findings"]]) == (None, [kind])
    assert f">{kind}<" in run.page
    assert run.status == 1


def test_the_page_never_replaces_the_file(tmp_path):
    file = tmp_path / "submission.py"
    file.write_text("# mine")
    result = CliRunner().invoke(main, ["profile", str(file), "--html", str(file)])
    assert (result.exit_code, file.read_text()) == (2, "# mine")
