"""Starts the program in a process of its own, so that even its crash leaves a report."""

import contextlib
import os
import signal
import subprocess

from mxfp4_bundle.backends.program import Journal, Orders
from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base import scratch
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.profile.estimating import prepare_estimator
from mxfp4_bundle.program.results import ProgramReport
from mxfp4_bundle.program.starting import start

_SECONDS_TO_STOP = 3


def run_program(
    command: list[str], settings: Settings, strict: bool, schedule: int
) -> ProgramReport:
    """`command` is a program, a Python script, or `-m` and a module, and then its arguments. It
    keeps this process's folder, environment, input and output."""
    try:
        report = ProgramReport(command, strict, prepare_emulator(settings))
        stopwatch = prepare_estimator() if settings.profile else None
    except UnjudgedError as error:
        return ProgramReport(command, strict, findings=[Finding("unsupported", str(error))])
    with scratch.scratch_folder() as folder:
        journal = Journal(
            folder, Orders(settings, schedule, os.path.abspath(command[0]), stopwatch)
        )
        with start(command, journal) as child:
            before = signal.signal(signal.SIGTERM, lambda number, frame: child.terminate())
            try:
                report.status = child.wait()
            except KeyboardInterrupt:  # what was found until then is still reported
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_SECONDS_TO_STOP)
                child.kill()
                report.status = -signal.SIGINT
            finally:
                signal.signal(signal.SIGTERM, before)
        report.add(journal.take(), settings)
    return report
