"""The child's side of `process.run_in_child`."""

import faulthandler
import gc
import os
import pickle
import shutil
import sys
import traceback
from multiprocessing.connection import Connection

from mxfp4_bundle.base.errors import BundleError, UnjudgedError
from mxfp4_bundle.isolation.process import kill_family


def _die_with_parent(pipe: int) -> None:
    """A separate process watches stdin, which closes however the parent ends."""
    group, scratch = os.getpgrp(), os.environ["MXFP4_BUNDLE_SCRATCH"]
    if os.fork() == 0:
        try:
            os.close(pipe)
            os.setpgid(0, 0)
            os.read(0, 1)
            kill_family(group, spare=os.getpid())
            shutil.rmtree(scratch, ignore_errors=True)
        finally:
            os._exit(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def main() -> None:
    pipe = int(sys.argv.pop())
    os.set_inheritable(pipe, False)
    messages = Connection(pipe, readable=False)
    task = pickle.load(sys.stdin.buffer)
    _die_with_parent(pipe)
    gc.set_threshold(50_000)  # torch's import makes many objects and little garbage
    faulthandler.enable(os.open("fault.log", os.O_WRONLY | os.O_CREAT))
    try:
        for message in task():
            messages.send(message)
        messages.send(StopIteration)
    except BundleError as error:
        messages.send(error)
    except Exception:
        messages.send(UnjudgedError(f"the harness itself failed:\n{traceback.format_exc()}"))
    os._exit(0)  # a submission's threads and exit handlers are of no interest


if __name__ == "__main__":
    main()
