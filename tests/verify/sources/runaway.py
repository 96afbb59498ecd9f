"""A server that starts programs, one of them in a session of its own, and then never answers."""

import os
import subprocess
import time

import psutil

from mxfp4_bundle.base.scratch import compiling


def serve():
    for leaves in (False, True):
        subprocess.Popen(["sleep", "100"], start_new_session=leaves)

    def answer(question):
        if question == "who":
            children = psutil.Process().children()
            return os.environ["HOME"], os.getpid(), *(child.pid for child in children)
        if question == "compile":
            with compiling():
                return time.sleep(2)
        hoard = b"x" * (question << 20)
        time.sleep(100)
        return len(hoard)

    return answer
