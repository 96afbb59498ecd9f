"""Puts work on streams, or into the graph that a stream is capturing."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator.memory import Footprint
from mxfp4_bundle.fake_rocm.streams import DEFAULT, Clock, Streams, Work, name_of

Step = Callable[[int], None]  # does its work on the stream that it is given


class CaptureError(RuntimeError):
    """HIP refuses this while a stream is capturing."""


@dataclass(eq=False)
class Graph:
    origin: int = DEFAULT  # the stream that began the capture
    steps: list[tuple[int, Step]] = field(default_factory=list)
    pool: list[object] = field(default_factory=list)  # keeps what was allocated meanwhile


@dataclass(eq=False)
class Event:
    mark: Clock = field(default_factory=dict)
    seconds: float = 0  # on the host's clock, which says nothing about a GPU
    graph: Graph | None = None  # if it was recorded in a capture


class _Current(threading.local):
    stream = DEFAULT


class Queues:
    def __init__(self, report: Callable[[Finding], None]) -> None:
        self.streams = Streams()
        self.current = _Current()  # torch's
        self._report = report
        self._captures: dict[int, Graph] = {}
        self._last_work: dict[int, Work] = {}

    def capture_on(self, stream: int) -> Graph | None:
        return self._captures.get(stream)

    def submit(self, stream: int, step: Step, kernel: Work | None = None) -> None:
        if graph := self._captures.get(stream):
            return graph.steps.append((stream, step))
        if kernel and self._captures:
            message = (
                f"{kernel.name} was launched on {name_of(stream)} while another was capturing, so "
                "it ran at once and no replay will run it; launch it on the current stream"
            )
            self._report(Finding("launch", message, "warning", kernel.where))
        step(stream)

    def did(self, stream: int, work: Work, footprints: Iterable[Footprint]) -> None:
        self._last_work[stream] = work
        for race in self.streams.add(stream, work, footprints):
            self._report(race)

    @functools.cached_property
    def _callers(self) -> int:
        return self.streams.create(is_blocking=False)

    @contextlib.contextmanager
    def on_callers_stream(self) -> Iterator[None]:
        """Make a side stream current, as an engine does. It must wait for all the work within."""
        before, self.current.stream = self.current.stream, self._callers
        try:
            yield
        finally:
            self.current.stream = before
        for stream, work in self._last_work.items():
            if not self.streams.has_waited(self._callers, stream):
                message = (
                    f"{work.name} ran on {name_of(stream)}, which the caller's stream does not "
                    "wait for; launch it on the current stream (`problem.queue` in a HIP variant)"
                )
                self._report(Finding("launch", message, where=work.where))

    def record(self, event: Event, stream: int) -> None:
        def step(on: int) -> None:
            event.mark, event.seconds = self.streams.mark(on), time.perf_counter()

        event.graph = self._captures.get(stream)
        self.submit(stream, step)

    def wait(self, stream: int, event: Event) -> None:
        if event.graph and event.graph in self._captures.values():  # so the stream joins it
            self._captures[stream] = event.graph
        self.submit(stream, lambda on: self.streams.wait(on, event.mark))

    def synchronize(self, stream: int | None = None) -> None:
        """With no stream, the whole device."""
        if self._captures if stream is None else stream in self._captures:
            raise CaptureError("HIP error: operation not permitted when stream is capturing")
        self.streams.host_waits(None if stream is None else self.streams.mark(stream))

    def begin_capture(self, stream: int) -> None:
        if stream == DEFAULT or stream in self._captures:
            raise CaptureError(f"{name_of(stream)} cannot begin a capture")
        self._captures[stream] = Graph(stream)

    def end_capture(self, stream: int) -> Graph:
        if not (graph := self._captures.get(stream)) or graph.origin != stream:
            raise CaptureError(f"{name_of(stream)} began no capture")
        self._captures = {key: each for key, each in self._captures.items() if each is not graph}
        return graph

    def replay(self, graph: Graph, stream: int) -> None:
        def step(on: int) -> None:
            # Its branches get streams of their own, and it ends only when all of them have.
            branches = {graph.origin: on}
            for captured, each in graph.steps:
                each(branches.setdefault(captured, -captured))
            for branch in branches.values():
                self.streams.wait(on, self.streams.mark(branch))

        self.submit(stream, step)

    def settle(self) -> None:
        """As between two calls or two tests: nothing is running or capturing."""
        self._captures.clear()
        self._last_work.clear()
        self.synchronize()
