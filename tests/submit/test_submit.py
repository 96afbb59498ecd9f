"""Against a fake popcorn, alone on the PATH. No leaderboard is contacted."""

import json
import sys
from pathlib import Path

import pytest
from command_line import run
from records.logs import RANKED, REPORT, SCORED, WRONG_TEST, new_popcorn, old_popcorn

from mxfp4_bundle import verify
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.ops.registry import GEMM

FILE = "my file; $(x).py"
SUBMISSION = """\
#!POPCORN leaderboard my-board
#!POPCORN gpus MI355X
# kernel 4x2880x512 {"variant": "mine", "params": {}, "id": "0123456789ab"}
def custom_kernel(data):
    return data[0] @ data[1].T
"""
POPCORN = """\
#!{python} -S
import json, sys, time
json.dump(sys.argv[1:], open("called.json", "w"))
sys.stdout.buffer.write({stdout!r})
sys.stderr.write({stderr!r})
time.sleep({seconds})
sys.exit({status})
"""
PASSED = new_popcorn(("test", True, None, False))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    Path(FILE).write_text(SUBMISSION)


def popcorn(stdout="", stderr="", status=0, seconds=0, name="popcorn"):
    values = {"stdout": stdout.encode(), "stderr": stderr, "status": status, "seconds": seconds}
    Path(name).write_text(POPCORN.format(python=sys.executable, **values))
    Path(name).chmod(0o755)


def submit(*options):
    return run("submit", FILE, *options)


def test_test_mode_is_the_default_and_the_name_stays_one_word():
    popcorn(PASSED, name="popcorn-cli")
    assert submit("--no-verify").exit_code == 0
    flags = ["--no-tui", "--leaderboard", "my-board", "--gpu", "MI355X", "--mode", "test"]
    assert json.loads(Path("called.json").read_text()) == ["submit", *flags, FILE]


def test_only_a_dry_run_works_without_popcorn():
    Path(FILE).write_text(SUBMISSION.split("\n", 2)[2])
    done = submit("--dry-run", "--mode", "benchmark")
    flags = "--no-tui --leaderboard amd-mxfp4-mm --gpu MI355X --mode benchmark"
    assert (done.exit_code, done.stdout) == (0, f"popcorn submit {flags} '{FILE}'\n")
    done = submit()
    assert done.exit_code == 3 and "popcorn was not found" in done.stderr


@pytest.mark.parametrize(
    ("output", "means", "kernels"),
    [
        (old_popcorn(REPORT + RANKED), [12.3, 2500, 2.15], [None, None, "mine"]),
        (SCORED, [7.12345, 7.2], [None, None]),
    ],
    ids=["old", "new"],
)
def test_times_are_recorded_with_their_file_and_kernel(output, means, kernels):
    popcorn(output)
    assert submit("--no-verify", "--mode", "leaderboard").exit_code == 0
    stored = records.load(Path("results.jsonl"))
    assert [each.mean_us for each in stored] == means and all(each.file_hash for each in stored)
    assert [each.kernel and each.kernel.variant for each in stored] == kernels


@pytest.mark.parametrize(
    ("output", "mode", "status"),
    [
        (old_popcorn(WRONG_TEST), "test", 1),
        (new_popcorn(("test", False, None, False)), "test", 1),
        (
            new_popcorn(("leaderboard", True, 7e-6, False), ("test", False, None, True)),
            "leaderboard",
            1,
        ),
        (PASSED, "leaderboard", 3),
        ("**MI355X on GitHub ✅ success**", "test", 3),
        ("", "test", 3),
    ],
    ids=["old", "new", "secret", "stopped early", "title only", "silent"],
)
def test_popcorns_status_0_is_no_pass(output, mode, status):
    popcorn(output)
    assert submit("--no-verify", "--mode", mode).exit_code == status


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        ("Server returned status 400 Bad Request: Rate limit exceeded", 3, "try again later"),
        ("Server returned status 400: The deadline to submit to x", 3, "deadline has passed"),
        ("Timed out waiting for submission 5 after 3600 seconds", 3, "may yet finish"),
        ("Submission 5 timed_out: hard timeout reached", 3, "the job timed out"),
        ("Submission 5 hacked: Submission rejected by KernelGuard", 1, "check rejected the file"),
        ("Server returned status 400: work on another stream", 1, "banned word"),
        ("Server returned status 401 Unauthorized", 3, "popcorn register"),
        ("Submission 5 failed: no runner", 3, "popcorn failed: Submission 5"),
    ],
)
def test_each_refusal_has_a_plain_message(error, status, words):
    popcorn(stderr=f"Submitting...\nApplication error: {error}\n", status=1)
    done = submit("--no-verify")
    assert done.exit_code == status and words in done.stderr


def test_a_popcorn_that_never_answers_is_stopped():
    popcorn(seconds=600)
    done = submit("--no-verify", "--wait", "1")
    assert done.exit_code == 3 and "--wait" in done.stderr


def test_a_broken_rule_sends_nothing():
    popcorn(PASSED)
    Path(FILE).write_text(f"{SUBMISSION}# upstream\n")
    assert submit("--no-verify").exit_code == 1 and not Path("called.json").exists()


@pytest.mark.parametrize(("verdict", "status"), [("pass", 0), ("unjudged", 0), ("fail", 1)])
def test_only_a_failed_verify_stops_it(verdict, status, monkeypatch):
    def judged(file, shapes, **options):
        assert shapes == list(GEMM.test_seeds)
        case = verify.CaseResult(verify.Case(shapes[0], 0), verdict, "emulator", [])
        return verify.Report(str(file), "a stand-in", [case])

    monkeypatch.setattr(verify, "verify", judged)
    popcorn(PASSED)
    done = submit()
    assert (done.exit_code, Path("called.json").exists()) == (status, not status)
    assert ("could not judge" in done.stderr) == (verdict == "unjudged")


def test_a_kernels_own_error_is_not_taken_for_a_login_problem():
    popcorn(stderr="Application error: the compiler ran out of registers\n", status=1)
    output = submit("--no-verify").output
    assert "ran out of registers" in output and "logged in" not in output


@pytest.mark.parametrize(
    "words",
    [
        "failed secret validation",
        "did not pass secret leaderboard validation",
        "completed without a leaderboard score",
    ],
)
def test_a_newer_popcorn_says_only_this_of_a_failed_run(words):
    popcorn(stderr=f"Application error: Submission 7 {words}\n", status=1)
    assert submit("--no-verify", "--mode", "leaderboard").exit_code == 1
