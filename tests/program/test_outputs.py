"""SARIF, GitHub's annotations, and the options that ask for them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from program.test_plugin import line_of
from program.test_run import run

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.cli import main
from mxfp4_bundle.report.alerts import Alert, annotation
from mxfp4_bundle.report.sarif import RULES, sarif

FINDINGS_PAGE = Path(__file__).parents[2] / "docs/findings.md"
RACE = Finding("lds-race", "a race", where="library.h:7", called_from=("a b.hip:2", "a b.hip:1"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a b.hip").write_text("outer();\ninner();\n")


def results_of(*findings):
    return sarif([Alert.of(each, False) for each in findings], "make", {})["runs"][0]["results"]


def spelled(location):
    physical = location["physicalLocation"]
    return f"{physical['artifactLocation']['uri']}:{physical['region']['startLine']}"


def test_a_run_writes_them_all(tmp_path):
    log, accepted = tmp_path / "a.sarif", tmp_path / "new/accepted.txt"
    done = run("--sarif", log, "--annotate", "--write-accepted", accepted, "script.py", "dies")
    result = json.loads(log.read_text())["runs"][0]["results"][0]
    places = [spelled(result[key][0]) for key in ("locations", "relatedLocations")]
    assert sorted(places) == sorted([line_of("race"), line_of("store")])
    assert (done.returncode, result["ruleId"], result["level"]) == (1, "lds-race", "error")
    assert f"\n::error file={places[0].replace(':', ',line=')},title=" in done.stdout
    assert f"lds-race@{places[0]}" in accepted.read_text().split("\n")


def test_verify_keeps_its_json_alone_on_stdout(project):
    Path("mine.py").write_text("def custom_kernel(data):\n    raise ValueError('mine')\n")
    Path("old.txt").write_text("hazard@mine.py:1\n")
    flags = "--shape=4x64x64 --device=emulator --json --annotate --sarif=a.sarif --accepted=old.txt"
    done = CliRunner().invoke(main, ["verify", "mine.py", *flags.split()])
    assert json.loads(done.stdout)["verdict"] == "fail"
    assert "::error file=mine.py,line=2," in done.stderr and "old.txt:1: hazard@" in done.stderr
    [result] = json.loads(Path("a.sarif").read_text())["runs"][0]["results"]
    assert (result["ruleId"], spelled(result["locations"][0])) == ("crash", "mine.py:2")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--sarif=mine.py", "is the program"),
        ("--sarif=a --report=./a", "is given to --report too"),
        ("--accepted=old.txt --html=old.txt", "is the file of accepted findings"),
        ("--write-accepted=a b.hip", "a b.hip:1: unknown kind"),
        ("--accepted=absent", "absent: No such file"),
        ("--sarif=old.txt/a", "cannot write"),
    ],
)
def test_a_bad_file_stops_it_before_the_program_starts(project, flags, words):
    Path("mine.py").write_text("open('ran', 'w')")
    Path("old.txt").write_text("hazard@mine.py:1\n")
    done = CliRunner().invoke(main, ["run", *re.split(" (?=--)", flags), "mine.py"])
    assert (done.exit_code, words in done.stderr, Path("ran").exists()) == (2, True, False)


def test_each_kind_has_a_rule():
    assert list(RULES) == re.findall(r"^## ([a-z-]+)$", FINDINGS_PAGE.read_text(), re.M)


def test_a_finding_in_a_library_is_shown_at_the_projects_line(project):
    [result] = results_of(RACE)
    steps = result["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [spelled(s["location"]) for s in steps] == ["a%20b.hip:1", "a%20b.hip:2", "library.h:7"]
    assert spelled(result["locations"][0]) == "a%20b.hip:2"
    assert "at: library.h:7" in result["message"]["text"]


def test_only_what_fails_is_an_error_and_every_result_has_a_location(project):
    results = results_of(
        replace(RACE, accepted=True),
        Finding("unsupported", "x[i](j) {0}"),
        Finding("hazard", "", "warning", where="gemm<a::b>"),
    )
    assert [(r["level"], len(r["suppressions"]), spelled(r["locations"][0])) for r in results] == [
        ("note", 1, "a%20b.hip:2"),
        ("warning", 0, "make:1"),
        ("warning", 0, "make:1"),
    ]
    assert results[1]["message"]["text"] == r"not judged: x\[i\](j) {{0}}"


def test_a_fingerprint_outlasts_an_edit_elsewhere(project):
    before, twin, other = results_of(RACE, RACE, replace(RACE, called_from=("a b.hip:1",)))
    Path("a b.hip").write_text("// new\nouter();\n  inner();\n")
    [after] = results_of(replace(RACE, message="more", called_from=("a b.hip:3", "a b.hip:2")))
    prints = [each["partialFingerprints"] for each in (after, before, twin, other)]
    assert [each == prints[0] for each in prints[1:]] == [True, False, False]


def test_users_text_stays_text_in_an_annotation():
    finding = Finding("crash", "100%0A\r\n::stop-commands::x", where="a,line=9::b.py:3")
    assert annotation(Alert.of(finding, False)) == (
        "::error file=a%2Cline=9%3A%3Ab.py,line=3,title=error [crash] on the emulated gfx950"
        "::100%250A%0D%0A::stop-commands::x"
    )
