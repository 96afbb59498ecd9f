"""What each release offered, and what users stored with it, keeps working."""

import json

import pytest
from released import interface

import mxfp4_bundle

CASES = {"19992b0": 19, "cbdd5e4": 12}  # that each release's stored project has at least


@pytest.fixture(scope="module", params=CASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def offered(release):
    return json.loads((interface.HERE / release / "interface.json").read_text())


@pytest.fixture(scope="module")
def project(release, tmp_path_factory):
    return interface.built_project(release, tmp_path_factory.mktemp("released"))


def test_every_command_keeps_its_flags(offered):
    assert set(offered["flags"]) - set(interface.flags()) == set()


def test_every_public_name_keeps_its_arguments(offered):
    assert set(offered["names"]) <= set(mxfp4_bundle.__all__)
    for name, released in offered["signatures"].items():
        now = interface.signatures()[name]
        positional = [param for param in released if param[1] != "KEYWORD_ONLY"]
        assert now[: len(positional)] == positional
        assert all(param in now for param in released)
        assert all(has_default for *_, has_default in [p for p in now if p not in released])


def test_the_public_functions_return_what_they_did(project):
    file, shape = project / "dist/submission.py", mxfp4_bundle.Shape(12, 64, 512)
    [case] = mxfp4_bundle.verify_file(file, [shape], seed=3).cases
    assert (case.case.shape, case.case.seed, case.verdict) == (shape, 3, "pass")
    assert (case.device, case.mismatches, case.findings, case.notes) == ("emulator", 0, [], [])
    assert case.launches[-1].grid[1:] == (1, 1)
    profile = mxfp4_bundle.profile_file(file, [shape])
    assert profile.cases[0].shape == shape
    assert profile.geomean_us == pytest.approx(profile.cases[0].estimated_us)


def test_every_variant_keeps_its_name_and_parameters(offered):
    catalog = mxfp4_bundle.load_config().catalog
    for name, params in offered["variants"].items():
        now = catalog.variant(name).params
        assert all(set(values) <= set(now[param].search) for param, values in params.items())


@pytest.mark.parametrize("name", interface.JSON_COMMANDS)
def test_json_keeps_its_keys(offered, project, name):
    assert set(offered["json"][name]) - set(interface.json_keys(project, name)) == set()


def test_a_stored_project_builds_and_passes(release, project):
    report = json.loads(interface.run(project, "verify", "--json", "--device=emulator").stdout)
    verdicts = [case["verdict"] for case in report["cases"]]
    assert set(verdicts) == {"pass"} and len(verdicts) >= CASES[release]
    assert interface.run(project, "build", "--target=library").returncode == 0


def test_stored_results_open_whole(project):
    stored = [json.loads(line) for line in (project / "results.jsonl").read_text().splitlines()]
    done = interface.run(project, "results", "list", "--all", "--no-estimate", "--json")
    listed = [row for rows in json.loads(done.stdout).values() for row in rows]
    assert not done.stderr and len(listed) == len(stored) == 3
    for record in stored:
        del record["format"]
        assert any(record.items() <= row.items() for row in listed)


def test_a_stored_log_of_missed_shapes_opens_whole(tmp_path):
    project = interface.built_project("cbdd5e4", tmp_path)
    added = interface.run(project, "add", "--missed", "mxfp4_mm.missed").stdout.splitlines()
    assert added[:-1] == ["added 21-128x192x512", "added 1-8192x320x512"]
