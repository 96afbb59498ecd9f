"""Gives each test the findings of its own kernels."""

import io
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from mxfp4_bundle.backends.program import Program
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.findings import Finding, judge
from mxfp4_bundle.emulator import DEFAULT_STALL_LIMIT
from mxfp4_bundle.report.verdicts import print_finding

Hook = Generator[None, Any, Any]
_LAUNCHES = "gfx950_launches"


class Gfx950Warning(UserWarning):
    """A finding that fails a test only under --gfx950-strict."""


class Checks:
    def __init__(self, strict: bool, aiter: Path | None, max_instructions: int | None) -> None:
        limit = max_instructions or DEFAULT_STALL_LIMIT
        self.program = Program(Settings(limit, aiter=aiter and aiter.resolve()))
        self._strict = strict
        self._launches = 0

    def pytest_report_header(self) -> str:
        return f"gfx950: emulated; {self.program.ran_on}"

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Hook:
        """A module may launch kernels, or meet what is not modelled, as it is imported."""
        report = yield
        findings = self.program.take().findings
        if (verdict := judge(findings, self._strict)) == "fail":
            report.outcome, report.longrepr, report.result = "failed", _spelled(findings), []
        elif verdict == "unjudged" and not report.skipped:
            place = str(collector.path), 0, f"Skipped: {_reason(findings)}"
            report.outcome, report.longrepr, report.result = "skipped", place, []
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Hook:
        return (yield from self._judged(item))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Hook:
        return (yield from self._judged(item))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Hook:
        try:
            return (yield from self._judged(item))
        finally:
            self.program.gpu.device.forget()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """From the reports, since under xdist the launches are made in other processes."""
        if report.when == "teardown":
            self._launches += sum(
                int(str(n)) for key, n in report.user_properties if key == _LAUNCHES
            )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(
            f"gfx950: {self._launches:,} launches emulated; no GPU was used"
        )

    def _judged(self, item: pytest.Item) -> Hook:
        __tracebackhide__ = True
        result = error = None
        try:
            result = yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as raised:
            error = raised
        activity = self.program.take(error if isinstance(error, Exception) else None)
        findings = activity.findings
        if activity.launch_count:
            item.user_properties.append((_LAUNCHES, activity.launch_count))
        if activity.notes:
            item.add_report_section("call", "gfx950 notes", "\n".join(activity.notes))
        if (verdict := judge(findings, self._strict)) == "fail":
            also = f"\n\nThe test then raised {type(error).__name__}: {error}"[:2000] * bool(error)
            raise pytest.fail.Exception(_spelled(findings) + also, pytrace=False) from None
        if verdict == "unjudged":
            raise pytest.skip.Exception(_reason(findings), _use_item_location=True) from None
        for finding in findings:
            if finding.is_warning or finding.accepted:
                warnings.warn_explicit(Gfx950Warning(_spelled([finding])), None, str(item.path), 0)
        if error:
            raise error
        return result


def _reason(findings: list[Finding]) -> str:
    finding = next(finding for finding in findings if finding.is_error)
    return f"not judged: {finding.message}" + f" ({finding.where})" * bool(finding.where)


def _spelled(findings: list[Finding]) -> str:
    out = Console(file=(text := io.StringIO()), markup=False, highlight=False, color_system=None)
    for finding in findings:
        print_finding(out, finding, [])
    return text.getvalue().strip()
