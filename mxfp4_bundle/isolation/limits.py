"""The limits on a child process, and what it means when one is reached or the child dies."""

import contextlib
import math
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from mxfp4_bundle.base import scratch, shortage
from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.base.locations import is_users

OUTPUT, FAULT_LOG = "output.log", "fault.log"  # in the child's folder
_LOG_TAIL_BYTES = 4000
_LONGEST_COMPILE_SECONDS = 3600


@dataclass(frozen=True)
class Limits:
    seconds: float  # for each answer, without the time spent compiling or waiting for a core
    memory_gb: float
    deadline: float = math.inf  # on the monotonic clock, for all answers


class ChildLostError(BundleError):
    """The child died, or was stopped at a limit."""

    def __init__(self, kind: str, message: str, where: str = "") -> None:
        super().__init__(message)
        self.finding = Finding(kind, message, where=where)


class Watch:
    """Holds a child to its limits while it works on one answer."""

    def __init__(self, pid: int, folder: Path, limits: Limits) -> None:
        self._pid, self._folder, self._limits = pid, folder, limits
        self._compiling = self._running = 0.0
        self._last = time.monotonic(), _seconds_queued(pid)

    def check(self) -> None:
        limits, now = self._limits, (time.monotonic(), _seconds_queued(self._pid))
        passed, queued = (new - old for new, old in zip(now, self._last, strict=True))
        self._last = now
        if scratch.is_compiling(self._folder):
            self._compiling += passed
        else:
            self._running += passed - max(queued, 0)
        if self._running > limits.seconds:
            message = f"stopped after {limits.seconds:g} s; --timeout raises the limit"
            raise ChildLostError("hang", message)
        if self._compiling > max(_LONGEST_COMPILE_SECONDS, limits.seconds):
            raise ChildLostError("unsupported", f"still compiling after {self._compiling:.0f} s")
        if now[0] > limits.deadline:
            raise ChildLostError("unsupported", "the time ran out")
        if sum(map(_resident_bytes, family(self._pid))) > limits.memory_gb * 2**30:
            message = f"stopped at {limits.memory_gb:g} GB of memory; --memory raises the limit"
            raise ChildLostError("unsupported", message)


def death_of(child: subprocess.Popen[bytes], folder: Path, has_started: bool) -> ChildLostError:
    """The file is to blame only if it had begun to run, and the machine lacked nothing."""
    try:
        status = child.wait(5)
    except subprocess.TimeoutExpired:
        return ChildLostError("crash", "the process closed its pipe to mxfp4-bundle")
    cause = f"exited with status {status}" if status >= 0 else f"died: {signal.strsignal(-status)}"
    with (folder / OUTPUT).open("rb") as output:
        output.seek(max(0, (folder / OUTPUT).stat().st_size - _LOG_TAIL_BYTES))
        last_words = "\n".join(output.read().decode(errors="replace").strip().splitlines()[-5:])
    if lack := shortage.shortage_in(last_words):
        return ChildLostError("unsupported", lack)
    if status == -signal.SIGKILL:
        cause = "was killed, as the system does when memory runs out"
    is_files = has_started and status != -signal.SIGKILL and not shortage.limits()
    message = f"the process {cause}{shortage.limits()}\n{last_words}".strip()
    return ChildLostError("crash" if is_files else "unsupported", message, _last_place(folder))


def family(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def _seconds_queued(pid: int) -> float:
    """For how long its main thread has been ready to run, with no core free."""
    try:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    except (OSError, IndexError):
        return 0


def _last_place(folder: Path) -> str:
    """The innermost line of the user's Python in the child's dying traceback."""
    with contextlib.suppress(OSError):
        for line in (folder / FAULT_LOG).read_text(errors="replace").splitlines():
            file, found, rest = line.strip().removeprefix('File "').partition('", line ')
            if found and is_users(file):
                return f"{Path(file).name}:{rest.split()[0]}"
    return ""
