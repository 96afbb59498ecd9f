"""Starts a program's first process, with the stand-in for ROCm in its environment."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from mxfp4_bundle.backends.program import Journal
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.fake_rocm.hip import rocm
from mxfp4_bundle.fake_rocm.hip.failures import FAILURES_VARIABLE, BuildFailure


@contextlib.contextmanager
def start(command: list[str], journal: Journal) -> Iterator["subprocess.Popen[bytes]"]:
    """Afterwards the journal also has the builds that could not be judged."""
    failures = journal.folder / "failures"
    failures.touch()
    environment = os.environ | rocm.environment() | journal.environment()
    environment |= {"PYTHONFAULTHANDLER": "1", FAILURES_VARIABLE: str(failures)}
    stand_in = Path(environment["ROCM_PATH"])
    # `python`, `pip` and `ninja` should be those of this installation, active or not.
    own = [Path(sys.executable).parent] * (sys.prefix != sys.base_prefix)
    environment["PATH"] = rocm.ahead_of("PATH", stand_in / "bin", *own)
    if command[0].endswith(".py"):
        readable_file(command[0])
    if command[0] == "-m" or command[0].endswith(".py"):
        command = [sys.executable, *command]
    else:
        environment["LD_LIBRARY_PATH"] = rocm.ahead_of("LD_LIBRARY_PATH", stand_in / "lib")
    try:
        child = subprocess.Popen(command, env=environment)
    except OSError as error:
        advice = f"; try ./{command[0]}" * ("/" not in command[0] and os.path.isfile(command[0]))
        raise InputError(f"cannot run {command[0]}: {error.strerror}{advice}") from None
    with child:
        yield child
    journal.await_all()
    # Any other failure is the build tool's to judge: it may only have been trying something out.
    with failures.open(encoding="utf-8") as stream:
        unjudged = [failure for failure in BuildFailure.read(stream) if failure.is_unjudged]
    journal.add([Finding("unsupported", failure.spelled) for failure in unjudged])
