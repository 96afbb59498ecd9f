"""A forked copy of this process, which can later work on the memory as it was."""

import contextlib
import gc
import os
import signal
import warnings
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Generic, Self, TypeVar

Answer = TypeVar("Answer")


class Snapshot(Generic[Answer]):
    """The copy waits. It calls `work` only if asked, and nothing that it writes is seen here."""

    def __init__(self, work: Callable[[], Answer]) -> None:
        self._ours, theirs = Pipe()
        # Python warns that no other thread is copied. `work` must not wait for one.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._process = os.fork()
        if not self._process:
            try:
                gc.disable()  # a finalizer might remove one of the program's files
                self._ours.close()
                theirs.recv()
                theirs.send(work())
            finally:
                os._exit(0)
        theirs.close()

    def answer(self) -> Answer | None:
        """None if the copy died, as for lack of memory."""
        try:
            self._ours.send(None)
            return self._ours.recv()
        except (EOFError, OSError):
            return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._ours.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # the program reaped it
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)
