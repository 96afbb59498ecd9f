"""Gives the GPU to C++ that finds no Python attached. The HIP runtime's bridge.cpp calls this."""

import faulthandler
import sys

from mxfp4_bundle.backends.program import Program
from mxfp4_bundle.base import locations
from mxfp4_bundle.base.cache import cache_dir
from mxfp4_bundle.codeobject.host_lines import calling_line
from mxfp4_bundle.fake_rocm.hip.runtime import Runtime
from mxfp4_bundle.toolchain.headers import find_hip


def start(attach: int, is_guest: bool) -> None:
    """`is_guest` says that Python was started for this alone, in a program that is not Python."""
    program = Program.joined or Program.join()
    Runtime.of_this_process.attach(attach)
    if not is_guest:
        return

    def finish(message: str) -> None:
        """This Python is never shut down, since the program's destructors may still call HIP."""
        program.gpu.queues.settle()
        sys.stdout.flush()

    program.gpu.on_exit = finish
    for folder in (cache_dir(), find_hip().include):
        locations.count_as_library(folder)
    locations.outside_python = calling_line
    faulthandler.disable()
