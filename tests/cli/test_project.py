"""What the commands say of the project that they run in, and how they end in an error."""

import json
from pathlib import Path

import pytest
from command_line import run

from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.cli._project import checked_shapes
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.registry import GEMM

KERNEL = Path("kernels/my_kernel.hip")
STALE = "is not what the project builds now"


@pytest.fixture(autouse=True)
def starter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("init").exit_code == run("build").exit_code == 0


def test_the_readmes_fault_is_found_once_it_is_built():
    KERNEL.write_text(KERNEL.read_text().replace("if (row < m) {", "{"))
    old = run("verify")
    assert old.exit_code == 0 and STALE in old.stderr
    run("build")
    new = run("verify")
    assert new.exit_code == 1 and STALE not in new.stderr
    assert "kernels/my_kernel.hip:33: error [out-of-bounds] writes 8 bytes" in new.stdout


def test_a_stale_file_is_sent_only_by_name(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    KERNEL.write_text(KERNEL.read_text() + "// changed\n")
    refused, named = run("submit"), run("submit", "dist/submission.py")
    assert refused.exit_code == 1 and STALE in refused.stderr
    assert STALE in named.stderr and "popcorn was not found" in named.stderr


def test_the_starter_lists_the_leaderboards_shapes_in_comments():
    shapes = Path("shapes.yaml")
    shapes.write_text(shapes.read_text().replace("# - ", "- "))
    assert {entry.shape for entry in load_config().entries[1:]} == set(GEMM.seeds)


def test_anothers_file_is_told_that_it_gets_only_the_projects_shapes(capsys):
    checked_shapes(Path("dist/submission.py"), GEMM)
    assert not capsys.readouterr().err
    Path("theirs.py").write_text("def custom_kernel(data): ...")
    assert set(checked_shapes(Path("theirs.py"), GEMM)) == {Shape(12, 256, 512)}
    assert "only the shapes in ./shapes.yaml" in capsys.readouterr().err


def test_lint_says_that_a_library_is_exempt():
    run("build", "--target", "library")
    assert "is a library" in run("lint", "dist/mxfp4_mm.py").stderr


@pytest.mark.parametrize("command", ["verify", "profile", "lint", "bench"])
def test_an_error_is_one_json_object_too(command):
    Path("dist/submission.py").unlink()
    done = run(command, "--json")
    assert done.exit_code == 2
    assert "`mxfp4-bundle build` writes it" in json.loads(done.stdout)["error"]


@pytest.mark.parametrize("words", ["verify --timeout nan", "tune --budget nan", "build -o -"])
def test_a_meaningless_value_is_refused(words):
    assert run(*words.split()).exit_code == 2
