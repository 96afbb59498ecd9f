"""A child process that answers questions. If it dies, the next question gets a new one."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

from mxfp4_bundle.base import progress, scratch
from mxfp4_bundle.base.cache import cache_dir
from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.isolation.limits import OUTPUT, ChildLostError, Limits, Watch, death_of, family

Question = TypeVar("Question")
Answer = TypeVar("Answer")

_POLL_SECONDS = 0.25  # each poll scans every process on the machine


@dataclass(frozen=True)
class Progress:
    text: str


@dataclass(frozen=True)
class Last:
    """An answer after which the child is of no more use, as after a fault on a GPU."""

    answer: Any


class Worker:
    """`server` is `module:name`, which only the child imports, since torch is slow to load. It is
    called with `arguments`, and returns a function from a question to its answer.

    However the `with` block or this process ends, no process or file of the child's is left.
    """

    def __init__(
        self,
        server: str,
        *arguments: Any,
        limits: Limits,
        show_output: bool = False,
    ) -> None:
        self._task, self._limits = (server, arguments), limits
        self._show_output = show_output
        self._child: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def ask(self, question: Any) -> Any:
        """Raises ChildLostError if the child dies or reaches a limit."""
        try:
            if self._child is None:
                self._start()
                self._exchange(self._task, has_started=False)
            answer = self._exchange(question, has_started=True)
        except BaseException:
            self.stop()
            raise
        if isinstance(answer, Last):
            self.stop()
            return answer.answer
        return answer

    def answers(
        self,
        questions: Iterable[Question],
        failed: Callable[[Question, Finding], Answer],
        stops_at_hang: bool = True,
    ) -> Iterator[Answer]:
        """An answer, which has `findings`, for each question. `failed` makes one of a finding."""
        excuse = None
        for question in questions:
            try:
                answer: Any = failed(question, excuse) if excuse else self.ask(question)
            except ChildLostError as lost:
                answer = failed(question, lost.finding)
            except UnjudgedError as error:
                answer = failed(question, excuse := Finding("unsupported", str(error)))
            # Each hang costs a whole limit, and one is enough to fail the file.
            if stops_at_hang and any(finding.kind == "hang" for finding in answer.findings):
                excuse = Finding("unsupported", f"not run, because {question} hung")
            yield answer

    def stop(self) -> None:
        if self._child:
            kill_family(self._child.pid)
            self._child.wait()
        self._child = None
        self._held.close()

    def _start(self) -> None:
        held = self._held
        try:
            self._folder = held.enter_context(scratch.scratch_folder())
            log = held.enter_context((self._folder / OUTPUT).open("wb"))
            ours, theirs = socket.socketpair()
            self._pipe = held.enter_context(Connection(ours.detach()))
            with theirs:
                self._child = held.enter_context(
                    subprocess.Popen(
                        [sys.executable, "-m", f"{__package__}.child", str(theirs.fileno())],
                        stdin=subprocess.PIPE,
                        stdout=2 if self._show_output else log,
                        stderr=2 if self._show_output else log,
                        pass_fds=[theirs.fileno()],
                        cwd=self._folder,
                        env=_environment(str(self._folder)),
                        start_new_session=True,
                    )
                )
        except OSError as error:
            raise UnjudgedError(f"cannot start a process for the file: {error}") from None

    def _exchange(self, question: Any, has_started: bool) -> Any:
        assert self._child
        watch = Watch(self._child.pid, self._folder, self._limits)
        with contextlib.suppress(EOFError, OSError):
            self._pipe.send(question)
            while self._child.poll() is None or self._pipe.poll():
                if self._pipe.poll(_POLL_SECONDS):
                    message = self._pipe.recv()
                    if isinstance(message, BundleError):
                        raise message
                    if not isinstance(message, Progress):
                        return message
                    progress.tell(message.text)
                watch.check()
        raise death_of(self._child, self._folder, has_started)


def kill_family(leader: int, spare: int = 0) -> None:
    processes = [process for process in family(leader) if process.pid != spare]
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    for process in processes:  # those that left the process group
        with contextlib.suppress(psutil.Error):
            process.kill()


def _environment(folder: str) -> dict[str, str]:
    """A scratch home, because submissions write files and clear caches when imported."""
    return os.environ | {
        "OMP_WAIT_POLICY": "passive",  # or torch's idle threads spin, on cores that others need
        "OPENBLAS_NUM_THREADS": "1",  # numpy's spin too, and have nothing to do
        "HOME": folder,
        "TMPDIR": folder,
        scratch.VARIABLE: folder,
        scratch.PROGRAM_VARIABLE: "",  # it gets a GPU of its own
        "XDG_CACHE_HOME": f"{folder}/.cache",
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
