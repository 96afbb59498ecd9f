"""Starts the program in a process of its own, so that even its crash leaves a report."""

import os
import pickle
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base import scratch
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.program.results import ProgramReport

REQUEST, REPORT = "request.pickle", "report.pickle"


@dataclass(frozen=True)
class Request:
    command: list[str]  # a script or `-m` and a module, and then its arguments
    settings: Settings
    strict: bool
    schedule: int


def run_program(request: Request) -> ProgramReport:
    """The program keeps this process's folder, environment, input and output."""
    with scratch.scratch_folder() as folder:
        (folder / REQUEST).write_bytes(pickle.dumps(request))
        command = [sys.executable, "-P", "-m", "mxfp4_bundle.program.child", str(folder)]
        environment = {"OMP_WAIT_POLICY": "passive"} | os.environ
        with subprocess.Popen(command, env=environment) as child:
            before = signal.signal(signal.SIGTERM, lambda number, frame: child.terminate())
            try:
                status = child.wait()
            finally:
                signal.signal(signal.SIGTERM, before)
        report = _read(folder / REPORT) or ProgramReport(request.command, request.strict)
    report.status = status
    if report.ran_on == "nothing" and not report.findings:
        report.findings.append(Finding("unsupported", "the emulated GPU could not be set up"))
    if (stop := request.settings.breakpoint) and not stop.is_shown_in(report.notes):
        report.notes.append(stop.miss)
    return report


def _read(file: Path) -> ProgramReport | None:
    return pickle.loads(file.read_bytes()) if file.exists() else None
