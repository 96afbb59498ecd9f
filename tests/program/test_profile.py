"""One run of suite/timed.py serves most tests."""

import json
import os
from types import SimpleNamespace

import pytest
from program.test_plugin import SUITE
from program.test_run import run

from mxfp4_bundle.isolation.snapshot import Snapshot
from mxfp4_bundle.profile.kernels import ProgramProfile
from mxfp4_bundle.report.page import render_page


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    page, report = (tmp_path_factory.mktemp("profile") / name for name in ("a.html", "a.json"))
    done = run("--html", page, "--report", report, "timed.py")
    assert done.returncode == 0, done.stderr
    report = json.loads(report.read_text())
    return SimpleNamespace(
        seen=json.loads(done.stdout),
        text=" ".join(done.stderr.split()),
        page=page.read_text(),
        report=report,
        kernels={each["kernel"]: each for each in report["profile"]["kernels"]},
    )


def test_estimating_changes_no_result(timed):
    assert (timed.seen["sum"], timed.seen["products"]) == (8192, [2 * (32 + 1)])
    assert timed.report["findings"] == []


def test_the_autotuner_chooses_by_the_estimate(timed):
    kernel = timed.kernels["sum_kernel"]
    small, large, middle = (each["estimated_us"] for each in kernel["distinct_launches"])
    assert small > middle > 2 * large and timed.seen["block"] == 2048
    assert kernel["estimated_us"] == large and "least estimated time: BLOCK=2048" in timed.text
    assert kernel["total_estimated_us"] == pytest.approx(small + middle + 2 * large)


def test_timers_read_the_estimates(timed):
    estimate = pytest.approx(timed.kernels["double_kernel"]["estimated_us"], abs=0.002)
    assert (timed.seen["event"], timed.seen["do_bench"]) == (estimate, estimate)
    assert 2 < timed.seen["torch"] < 4
    assert "got estimates" in timed.text and "emulator's times" not in timed.text


def test_launches_share_an_estimate_only_if_their_work_is_the_same(timed):
    assert len(timed.kernels["double_kernel"]["distinct_launches"]) == 1
    long, short = timed.seen["walks"]
    assert long > 5 * short


def test_every_launch_of_every_process_is_counted(timed):
    assert sum(each["launches"] for each in timed.kernels.values()) == timed.report["launches"]
    assert timed.kernels["double_kernel"]["launches"] < 20  # do_bench did not fill its 100 ms


def test_a_wait_between_workgroups_has_no_estimate(timed):
    kernel = timed.kernels["meet_kernel"]
    assert (kernel["total_estimated_us"], kernel["unestimated_launches"]) == (None, 1)
    assert "meet_kernel has no estimate" in timed.text


def test_the_report_and_the_page(timed):
    lines = (SUITE / "timed.py").read_text().splitlines()
    load = next(f"timed.py:{n}" for n, text in enumerate(lines, 1) if "sums +=" in text)
    assert (
        timed.kernels["sum_kernel"]["distinct_launches"][1]["costliest_lines"][0]["where"] == load
    )
    for words in (load, "fitted on GEMMs", "0 spills", "bank conflicts", *timed.kernels):
        assert words in timed.text and words in timed.page
    assert "Wave timeline" in timed.page and "not checked" not in timed.page


def test_the_page_of_a_program_with_no_launch():
    assert "launched no kernel" in render_page(ProgramProfile.of("make", "the emulator", []))


def test_a_snapshot_that_dies_gives_no_answer():
    with Snapshot(lambda: os._exit(1)) as snapshot:
        assert snapshot.answer() is None
