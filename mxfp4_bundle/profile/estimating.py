"""Estimates a program's launches as they run. This runs in each of the program's processes."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mxfp4_bundle.base.cache import digest
from mxfp4_bundle.emulator import Launch, Run
from mxfp4_bundle.emulator.memory import Footprint
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.stopwatch import Stopwatch
from mxfp4_bundle.isolation.snapshot import Snapshot
from mxfp4_bundle.profile.kernels import Launched
from mxfp4_bundle.profile.launches import describe
from mxfp4_bundle.profile.results import LaunchProfile
from mxfp4_bundle.timing import replay, timers
from mxfp4_bundle.timing.parameters import Parameters, load_parameters
from mxfp4_bundle.timing.workload import Workload, capture

_LAST_CHOICE_MS = 1e9  # for an autotuner's candidate that has no estimate


def prepare_estimator() -> Callable[[EmulatedGpu], Stopwatch]:
    """Builds and reads the model once, before the program starts."""
    replay.library()
    return functools.partial(Estimator, load_parameters())


class Estimator(Stopwatch):
    """A clock that only the GPU's work advances, one piece after another."""

    is_estimated = True

    def __init__(self, parameters: Parameters, gpu: EmulatedGpu) -> None:
        self._gpu, self._parameters = gpu, parameters
        self._us = 1.0  # an event at zero has never been recorded
        self._known: dict[str, LaunchProfile | None] = {}
        self._misses = 0  # launches with no estimate
        self._is_trying = False

    def seconds(self) -> float:
        return self._us / 1e6

    def charge(self, footprints: Sequence[Footprint]) -> None:
        work = timers.TorchWork(bool(footprints), sum(map(_size, footprints)))
        self._us += timers.timed_us("kernel", self._parameters, [], work)

    def trial(self, call: Callable[[], object]) -> float:
        start, misses, was_trying, self._is_trying = self._us, self._misses, self._is_trying, True
        try:
            call()
        finally:
            self._is_trying = was_trying
        return (self._us - start) / 1000 if self._misses == misses else _LAST_CHOICE_MS

    def launch(self, launch: Launch, run: Callable[[], Run]) -> Run:
        """The model's own run writes wrong values, so it gets a copy of the memory from before."""
        with self._gpu.device.lock:
            before = Snapshot(lambda: self._capture(launch))
        with before:
            done = run()
            key = self._key(launch, done)
            if is_new := key not in self._known:
                self._known[key] = self._profile(launch, before) if done.finished else None
        profile = self._known[key]
        self._us += timers.timed_us("kernel", self._parameters, [profile.span_us if profile else 0])
        self._misses += not profile
        self._gpu.activity.estimates.append(
            Launched(launch.kernel.display_name, key, self._is_trying, profile if is_new else None)
        )
        return done

    def _capture(self, launch: Launch) -> Workload | str:
        """Or why there is none. The launch stays behind, since it holds all of the code."""
        run, workload = capture(self._gpu.device, launch)
        if workload:
            return replace(workload, launch=None)  # type: ignore[arg-type]
        causes = [f.message for f in run.findings if f.kind == "unsupported"]
        return causes[0] if causes else "it does not finish when the model runs it in parts"

    def _profile(self, launch: Launch, before: Snapshot[Workload | str]) -> LaunchProfile | None:
        answer = before.answer() or "the process that traced it died, perhaps for lack of memory"
        if isinstance(answer, str):
            name = launch.kernel.display_name
            self._gpu.note(f"{name} has no estimate, and timers count only its launch: {answer}")
            return None
        workload = replace(answer, launch=launch)
        timing = replay.Replay(workload, is_warm=lambda buffer: False).run(self._parameters, True)
        return describe(workload, timing)

    def _key(self, launch: Launch, done: Run) -> str:
        """The same for launches that differ only in values that changed nothing about their work.

        A pointer counts as its offset and its allocation's size.
        """
        words = np.frombuffer(launch.arguments + bytes(-len(launch.arguments) % 8), np.uint64)
        arguments = [
            (word - found.address, found.size)
            if (found := self._gpu.device.allocation_at(word))
            else word
            for word in words.tolist()
        ]
        geometry = launch.kernel.name, launch.grid, launch.block, launch.shared_bytes
        work = done.finished, done.instructions, sorted(map(_size, done.footprints))
        return digest([launch.code.path, geometry, arguments, work])


def _size(footprint: Footprint) -> int:
    return int(np.diff(footprint.edges)[::2].sum())
