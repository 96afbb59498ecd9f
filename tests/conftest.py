"""With MXFP4_BUNDLE_TEST_NO_SKIPS set, as .ci/run sets it, a test that skips fails."""

import gc
import os

import pytest

gc.set_threshold(50_000)  # as the command line does

# What no CI machine can be asked to have.
_EXCUSES = ("../shared", "this GPU runs HIP")


def _judged(report):
    is_skipped = report.skipped and not hasattr(report, "wasxfail")
    if is_skipped and os.environ.get("MXFP4_BUNDLE_TEST_NO_SKIPS"):
        reason = report.longrepr[-1]
        if not any(excuse in reason for excuse in _EXCUSES):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _judged((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _judged((yield))
