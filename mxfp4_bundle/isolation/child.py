"""The child's side of a `Worker`."""

import faulthandler
import gc
import os
import pkgutil
import shutil
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from mxfp4_bundle.base import progress, scratch
from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.base.shortage import shortage_behind
from mxfp4_bundle.isolation.limits import FAULT_LOG
from mxfp4_bundle.isolation.worker import Progress, kill_family


def _die_with_parent(pipe: int) -> None:
    """A separate process watches stdin, which closes however the parent ends."""
    group, folder = os.getpgrp(), os.environ[scratch.VARIABLE]
    if os.fork() == 0:
        try:
            os.close(pipe)
            os.setpgid(0, 0)
            os.read(0, 1)
            kill_family(group, spare=os.getpid())
            shutil.rmtree(folder, ignore_errors=True)
        finally:
            os._exit(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def _exchange(parent: Connection, answer: Any) -> Any:
    try:
        parent.send(answer)
        return parent.recv()
    except (EOFError, ConnectionError):
        signal.pause()  # if this ended now, the watcher could not find the programs that it started


def main() -> None:
    pipe = int(sys.argv.pop())
    os.set_inheritable(pipe, False)
    _die_with_parent(pipe)
    parent = Connection(pipe)
    gc.set_threshold(50_000)  # torch's import makes many objects and little garbage
    faulthandler.enable(os.open(FAULT_LOG, os.O_WRONLY | os.O_CREAT))
    progress.send_to(lambda text: parent.send(Progress(text)))
    try:
        server, arguments = parent.recv()
        answer = pkgutil.resolve_name(server)(*arguments)
        question = _exchange(parent, None)
        while True:
            question = _exchange(parent, answer(question))
    except BundleError as error:
        parent.send(error)
    except Exception as error:
        ours = f"mxfp4-bundle itself failed:\n{traceback.format_exc()}"
        parent.send(UnjudgedError(shortage_behind(error) or ours))
    finally:
        os._exit(0)  # a submission's threads and exit handlers are of no interest


if __name__ == "__main__":
    main()
