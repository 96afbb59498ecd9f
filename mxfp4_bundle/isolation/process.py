"""Runs a task in a child process, under limits on time and memory. It is no sandbox."""

import contextlib
import functools
import math
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from mxfp4_bundle.base.cache import cache_dir
from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.findings import Finding

Task = Callable[[], Iterator[Any]]  # picklable; what it yields is sent to the parent

_POLL_SECONDS = 0.25  # each poll scans every process on the machine
_LOG_TAIL_BYTES = 4000


@dataclass(frozen=True)
class Limits:
    seconds: float  # for each thing that the task yields
    memory_gb: float
    deadline: float = math.inf  # on the monotonic clock, for the whole task


class ChildLostError(BundleError):
    """The child died, or was stopped at a limit."""

    def __init__(self, kind: str, message: str, where: str = "") -> None:
        super().__init__(message)
        self.finding = Finding(kind, message, where=where)


def deferred(function: str, *arguments: Any) -> Task:
    """A task that calls `module:name`, which only the child imports: torch is slow to load."""
    return functools.partial(_call, function, *arguments)


def _call(function: str, *arguments: Any) -> Iterator[Any]:
    return pkgutil.resolve_name(function)(*arguments)


def run_in_child(task: Task, limits: Limits, show_output: bool = False) -> Generator[Any]:
    """Yield what the task yields. However this ends, no process of the child's is left."""
    with tempfile.TemporaryDirectory(prefix="mxfp4-", ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "output.log")
        receiving, sending = os.pipe()
        with log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, "-m", "mxfp4_bundle.isolation.child", str(sending)],
                stdin=subprocess.PIPE,
                stdout=2 if show_output else output,
                stderr=2 if show_output else output,
                pass_fds=[sending],
                cwd=scratch,
                env=_environment(scratch),
                start_new_session=True,
            )
        os.close(sending)
        try:
            assert child.stdin
            pickle.dump(task, child.stdin)
            child.stdin.flush()
            with Connection(receiving, writable=False) as messages:
                while (message := _receive(messages, child, limits, log)) is not StopIteration:
                    if isinstance(message, BundleError):
                        raise message
                    yield message
        finally:
            _kill(child)


def _environment(scratch: str) -> dict[str, str]:
    """A scratch home, because submissions write files and clear caches when imported."""
    return os.environ | {
        "OMP_WAIT_POLICY": "passive",  # or torch's idle threads spin, on cores that others need
        "HOME": scratch,
        "TMPDIR": scratch,
        "MXFP4_BUNDLE_SCRATCH": scratch,
        "XDG_CACHE_HOME": f"{scratch}/.cache",
        "MXFP4_BUNDLE_CACHE": str(cache_dir()),
        "PYTHONPATH": os.pathsep.join(_import_paths()),
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
    }


def _import_paths() -> list[str]:
    """This package and the user's site-packages, which the child's new home would hide."""
    package_root = str(Path(__file__).resolve().parents[2])
    given = [os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
    return [*given, *(p for p in sys.path if p.endswith("-packages") or p == package_root)]


def _receive(
    messages: Connection, child: subprocess.Popen[bytes], limits: Limits, log: Path
) -> Any:
    deadline = min(time.monotonic() + limits.seconds, limits.deadline)
    while not messages.poll(_POLL_SECONDS):
        if child.poll() is not None and not messages.poll():
            raise _death(child, log)
        if time.monotonic() > deadline:
            raise ChildLostError(
                "hang", f"stopped after {limits.seconds:g} s; --timeout raises the limit"
            )
        if _resident_bytes(child) > limits.memory_gb * 2**30:
            raise ChildLostError(
                "crash", f"stopped at {limits.memory_gb:g} GB of memory; --memory raises the limit"
            )
    try:
        return messages.recv()
    except (EOFError, OSError):
        raise _death(child, log) from None


def _family(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _resident_bytes(child: subprocess.Popen[bytes]) -> int:
    total = 0
    for process in _family(child.pid):
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def _death(child: subprocess.Popen[bytes], log: Path) -> ChildLostError:
    try:
        status = child.wait(5)
    except subprocess.TimeoutExpired:
        return ChildLostError("crash", "the process closed the harness's pipe")
    cause = f"exited with status {status}" if status >= 0 else f"died: {signal.strsignal(-status)}"
    with log.open("rb") as output:
        output.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        tail = output.read().decode(errors="replace")
    last_words = "\n".join(tail.strip().splitlines()[-5:])
    return ChildLostError("crash", f"the process {cause}\n{last_words}".strip(), _last_place(log))


def _last_place(log: Path) -> str:
    """The innermost line of the user's Python in the child's dying traceback."""
    with contextlib.suppress(OSError):
        for line in log.with_name("fault.log").read_text(errors="replace").splitlines():
            file, found, rest = line.strip().removeprefix('File "').partition('", line ')
            if found and "-packages" not in file and "/mxfp4_bundle/" not in file:
                return f"{Path(file).name}:{rest.split()[0]}"
    return ""


def kill_family(leader: int, spare: int = 0) -> None:
    family = [process for process in _family(leader) if process.pid != spare]
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    for process in family:  # those that left the process group
        with contextlib.suppress(psutil.Error):
            process.kill()


def _kill(child: subprocess.Popen[bytes]) -> None:
    kill_family(child.pid)
    child.wait()
    with contextlib.suppress(OSError):
        assert child.stdin
        child.stdin.close()
