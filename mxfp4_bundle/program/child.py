"""The program's own process."""

import faulthandler
import os
import pickle
import runpy
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path

from mxfp4_bundle.backends.program import Program
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.findings import Finding, fold
from mxfp4_bundle.base.places import count_as_users
from mxfp4_bundle.program.results import ProgramReport
from mxfp4_bundle.program.run import REPORT, REQUEST, Request


def main() -> object:
    folder = Path(sys.argv[1])
    request: Request = pickle.loads((folder / REQUEST).read_bytes())
    report, process = ProgramReport(request.command, request.strict), os.getpid()

    def save(report: ProgramReport) -> None:
        if os.getpid() == process:  # and not a fork of it
            (draft := folder / "draft").write_bytes(pickle.dumps(report))
            draft.replace(folder / REPORT)

    try:
        program = Program(request.settings, request.schedule)
    except BundleError as error:
        save(replace(report, findings=[Finding("unsupported", str(error))]))
        return error.exit_status
    report.ran_on = program.ran_on
    save(report)

    def keep(finding: Finding) -> None:
        """At once, since the program may never return."""
        activity = program.gpu.activity
        activity.findings[:] = fold(activity.findings)
        if len(activity.findings) > len(report.findings):
            report.findings = list(activity.findings)
            save(
                replace(report, launches=activity.launch_count, instructions=activity.instructions)
            )

    program.gpu.on_finding = keep
    faulthandler.enable()
    progress.send_to(progress.now_and_then(lambda line: print(f"gfx950: {line}", file=sys.stderr)))
    status, cause = _run(request.command)
    activity = program.take(cause)
    report.findings, report.notes = activity.findings, activity.notes + activity.shown
    report.launches, report.instructions = activity.launch_count, activity.instructions
    save(report)
    return status


def _run(command: list[str]) -> tuple[object, BaseException | None]:
    """As `python` would. Returns the exit status, and the exception that ended the program."""
    try:
        if command[0] == "-m":
            sys.argv = command[1:]
            sys.path.insert(0, os.getcwd())
            runpy.run_module(command[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = list(command)
            sys.path.insert(0, os.path.dirname(os.path.realpath(command[0])))
            count_as_users(Path(command[0]))
            runpy.run_path(command[0], run_name="__main__")
        for thread in threading.enumerate():
            if not thread.daemon and thread.name.startswith("Thread-"):  # not a pool's idle one
                thread.join()
    except SystemExit as end:
        return end.code, None
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        while frames and frames.tb_frame.f_globals.get("__name__") == "runpy":
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1, error
    return 0, None


if __name__ == "__main__":
    sys.exit(main())  # type: ignore[arg-type]
