"""What a program reads when it times the GPU. `run --profile` puts estimates in its place."""

import time
from collections.abc import Callable, Sequence

from mxfp4_bundle.emulator import Launch, Run
from mxfp4_bundle.emulator.memory import Footprint


class Stopwatch:
    """The host's clock, which says nothing about a GPU."""

    is_estimated = False

    def seconds(self) -> float:
        return time.perf_counter()

    def launch(self, launch: Launch, run: Callable[[], Run]) -> Run:
        """`run` runs it."""
        return run()

    def charge(self, footprints: Sequence[Footprint]) -> None:
        """For work that is not emulated: a copy, or one of torch's operations."""

    def trial(self, call: Callable[[], object]) -> float:
        """Runs an autotuner's candidate once, and gives its ms. Here all tie, so the first wins."""
        call()
        return 1.0
