"""Gives each test the findings of its own kernels."""

import contextlib
import io
import os
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from mxfp4_bundle.backends.program import Journal, Orders, Program
from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base import scratch
from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.findings import EXIT_STATUS, Finding, judge
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.options.program import Outputs
from mxfp4_bundle.profile.estimating import prepare_estimator
from mxfp4_bundle.program.results import ProgramReport
from mxfp4_bundle.report.outputs import annotations, check_outputs, write_outputs
from mxfp4_bundle.report.profiles import print_kernels
from mxfp4_bundle.report.verdicts import print_finding

Hook = Generator[None, Any, Any]


class Gfx950Warning(UserWarning):
    """A finding that fails a test only under --gfx950-strict."""


class Checks:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        outputs: Outputs,
        strict: bool,
        schedule: int,
        allow_unjudged: bool,
    ) -> None:
        self._config, self._strict, self._allows_unjudged = config, strict, allow_unjudged
        self._settings, self._outputs = settings, outputs
        check_outputs(outputs, settings, [])
        command = ["pytest", *map(str, config.invocation_params.args)]
        self._report = ProgramReport(command, strict, prepare_emulator(settings))
        orders = Orders(
            settings, schedule, stopwatch=prepare_estimator() if settings.profile else None
        )
        config.add_cleanup((held := contextlib.ExitStack()).close)
        # A worker of xdist keeps its journal within that of the process that writes the report.
        outer = "PYTEST_XDIST_WORKER" in os.environ and os.environ.get(scratch.PROGRAM_VARIABLE)
        folder = (
            tempfile.mkdtemp(dir=outer) if outer else held.enter_context(scratch.scratch_folder())
        )
        self._journal = Journal(Path(folder), orders)
        os.environ.update(self._journal.environment())
        self._program = Program.join()
        self._program.gpu.on_exit = self._exit
        held.callback(self._program.gpu.queues.settle)  # while its fault handler is still there
        self._launches = self._unjudged = 0
        self._notes: dict[str, list[str]] = defaultdict(list)  # with the tests that have each
        self._has_failed = False

    def pytest_report_header(self) -> str:
        return f"gfx950: emulated; {self._report.ran_on}"

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Hook:
        """A module may launch kernels, or meet what is not modelled, as it is imported."""
        report = yield
        call = getattr(report, "call", None)
        activity = self._take(call and call.excinfo)
        if (verdict := judge(activity.findings, self._strict)) == "fail":
            report.outcome, report.longrepr = "failed", _spelled(activity.findings)
        elif verdict == "unjudged":
            place = str(collector.path), 0, f"Skipped: {_reason(activity.findings)}"
            report.outcome, report.longrepr = "skipped", place
        if verdict != "pass":
            report.result = []
        self._attach(report, activity, collector)
        return report

    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_judge_call(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Overrules the test's own outcome in `call`, once unittest's plugin has put it there."""
        self._activity = activity = self._take(call.excinfo)
        outcome: BaseException
        if (verdict := judge(activity.findings, self._strict)) == "fail":
            also = f"\n\nThe test then raised {call.excinfo.exconly()}" if call.excinfo else ""
            outcome = pytest.fail.Exception(_spelled(activity.findings) + also[:2000], False)
        elif verdict == "unjudged":
            outcome = pytest.skip.Exception(_reason(activity.findings), _use_item_location=True)
        else:
            return
        with pytest.raises(type(outcome)) as call.excinfo:
            raise outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Hook:
        report = yield
        self._attach(report, self._activity, item)
        self._has_failed |= report.failed or judge(self._activity.findings) != "pass"
        if call.when == "teardown":
            gpu = self._program.gpu
            # A fixture's work may still race with the next test's. One test's fault must not.
            if self._has_failed or gpu.queues.captures:
                gpu.queues.settle()
            cuda = sys.modules.get("torch.cuda")
            capturing = cuda and cuda.graph.default_capture_stream
            if cuda and capturing is not None and capturing == cuda.current_stream():
                cuda.set_stream(cuda.default_stream())  # a capture that failed has left it current
            gpu.queues.races.forget_freed()
            gpu.device.forget()
            self._has_failed = False
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        """From the reports, since under xdist the launches are made in other processes."""
        launches, notes, is_unjudged = getattr(report, "gfx950", (0, [], False))
        self._launches += launches
        self._unjudged += is_unjudged
        for note in notes:
            self._notes[note].append(report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_fine = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if hasattr(self._config, "workerinput"):
            return
        if not self._write_outputs(session.exitstatus):
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif self._unjudged and is_fine and not self._allows_unjudged:
            session.exitstatus = EXIT_STATUS["unjudged"]

    def _write_outputs(self, status: int) -> bool:
        """Of all the tests, in whichever process they ran. Returns whether it could."""
        report = self._report
        report.status = int(status)
        report.add(self._journal.everything(), self._settings)
        try:
            with contextlib.chdir(self._config.invocation_params.dir):
                report.notes += write_outputs(self._outputs, report, self._settings, self._strict)
        except BundleError as error:
            report.notes.append(f"error: {error}")
            return False
        return True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        write, report = terminalreporter.write_line, self._report
        if report.profile:
            write(_printed(print_kernels, report.profile))
        if self._outputs.annotate:
            write(annotations(report.findings, self._strict))
        for note, [first, *others] in self._notes.items():
            write(f"gfx950 note: {note} ({first}{f' and {len(others)} more' * bool(others)})")
        for note in report.notes:
            if note not in self._notes:  # so it is of no one test
                write(f"gfx950 note: {note}")
        if self._unjudged:
            advice = "" if self._allows_unjudged else "; --gfx950-allow-unjudged lets that pass"
            write(f"gfx950: {self._unjudged:,} not judged, and shown as skipped{advice}")
        quick = " in quick mode" * self._program.gpu.is_quick
        write(f"gfx950: {self._launches:,} launches emulated{quick}; no GPU was used")

    def _take(self, raised: pytest.ExceptionInfo[BaseException] | None) -> Activity:
        error = raised and raised.value
        self._program.end_with(error if isinstance(error, Exception) else None)
        return self._journal.take()

    def _attach(self, report: Any, activity: Activity, node: Any) -> None:
        verdict, notes = judge(activity.findings, self._strict), activity.notes
        if verdict == "fail" and not report.failed:
            notes = [*notes, f"a failure that was expected: {_spelled(activity.findings)}"]
        report.gfx950 = activity.launch_count, notes, verdict == "unjudged"
        for finding in activity.findings if verdict == "pass" else ():
            if finding.is_warning or finding.accepted:
                text = _spelled([finding])
                warning = warnings.WarningMessage(
                    Gfx950Warning(text), Gfx950Warning, str(node.path), 0
                )
                fields = {"when": "runtest", "nodeid": node.nodeid, "location": None}
                node.ihook.pytest_warning_recorded.call_historic(
                    kwargs={"warning_message": warning, **fields}
                )

    def _exit(self, message: str) -> None:
        """pytest would end with no word, and perhaps with status 0."""
        if capture := self._config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
        test = os.environ.get("PYTEST_CURRENT_TEST", "no test")
        print(
            f"\ngfx950: {message}, in {test}", _spelled(self._take(None).findings), file=sys.stderr
        )
        sys.stderr.flush()
        if not hasattr(self._config, "workerinput"):
            self._write_outputs(EXIT_STATUS["fail"])
        os._exit(EXIT_STATUS["fail"])


def _reason(findings: list[Finding]) -> str:
    finding = next(finding for finding in findings if finding.is_error)
    return f"not judged: {finding.message}" + f" ({finding.where})" * bool(finding.where)


def _spelled(findings: list[Finding]) -> str:
    return "\n\n".join(_printed(print_finding, finding, []) for finding in findings)


def _printed(show: Callable[..., None], *what: object) -> str:
    text = io.StringIO()
    out = Console(
        file=text, markup=False, highlight=False, emoji=False, color_system=None, width=100
    )
    show(out, *what)
    return text.getvalue().strip()
