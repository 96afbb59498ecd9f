"""Puts work on streams, or into the graph that a stream is capturing, and lets the host wait."""

import threading
import time
from collections.abc import Callable, Sequence

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator.memory import Allocation, Footprint, Use
from mxfp4_bundle.fake_rocm.streams.captures import Captures, Event, Graph, Refusal, Step
from mxfp4_bundle.fake_rocm.streams.clocks import DEFAULT, Clock, Clocks, name_of
from mxfp4_bundle.fake_rocm.streams.pinned import PinnedWatch
from mxfp4_bundle.fake_rocm.streams.races import Races
from mxfp4_bundle.fake_rocm.streams.trail import Work


class Queues:
    def __init__(
        self, report: Callable[[Finding], None], seconds: Callable[[], float] = time.perf_counter
    ) -> None:
        self.lock = threading.RLock()  # the GPU does one thing at a time
        self.clocks = Clocks()
        self.races = Races(self.clocks)
        self.captures = Captures()
        self._pinned = PinnedWatch(self.judge_host)
        self._report, self._seconds = report, seconds
        self._last_work: dict[int, Work] = {}
        self._branches: dict[tuple[int, int], int] = {}

    def submit(self, stream: int, step: Step, work: Work | None = None) -> None:
        """A step that does `work` calls `did`. One that does none only orders other steps."""
        with self.lock:
            if graph := self.captures.get(stream):
                self.captures.require_unspoiled(graph)
                if work:
                    graph.order.advance(stream)
                return graph.steps.append((stream, step))
            if work and work.is_kernel and self.captures:
                message = (
                    f"{work.name} was launched on {name_of(stream)} while another was capturing, "
                    "so it ran at once and no replay will run it; launch it on the current stream"
                )
                self._report(Finding("launch", message, "warning", work.where))
            self.judge_host()
            with self._pinned.device_at_work():
                step(stream)

    def did(self, stream: int, work: Work, footprints: Sequence[Footprint]) -> None:
        self._last_work[stream], tick = work, self.clocks.advance(stream)
        racing = set()
        for footprint in footprints:
            allocation = footprint.allocation
            if allocation not in racing and (clash := self.races.clash(footprint, stream)):
                racing.add(allocation)
                party = f"{work.name} on {name_of(stream)}"
                self._report(clash.with_later(party, work.where, footprint))
                if clash.work.freed:  # or every later tensor would say it again
                    self.races.forget_freed()
            self.races.add(footprint, stream, tick, work)
            if allocation.is_pinned and not allocation.is_borrowed:  # whose pages hold more
                self._pinned.watch(footprint)

    def judge_host(self) -> None:
        """Looks at what the host has done to pinned memory."""
        with self.lock:
            for touch, where in self._pinned.touches():
                clash = self.races.clash(touch, None)
                if clash and clash.use == Use.SIGNALLED and touch.use == Use.READ:
                    # It has seen a flag, and so what came before the flag.
                    self.clocks.host_waits(self.clocks.mark(clash.stream))
                    self._watch_anew(touch.allocation)
                elif clash:
                    self._report(clash.with_later("the host", where, touch))

    def forget(self, allocation: Allocation) -> None:
        """It is about to be freed."""
        self.judge_host()
        self._pinned.unwatch(allocation)

    def record(self, event: Event, stream: int) -> None:
        graph = self.captures.get(stream)
        recorded = Event() if graph else event

        def step(on: int) -> None:
            recorded.mark, recorded.seconds = self.clocks.mark(on), self._seconds()

        self.submit(stream, step)
        event.stream, event.captured = stream, (graph, recorded) if graph else None
        if graph:
            event.mark = graph.order.mark(stream)

    def wait(self, stream: int, event: Event) -> None:
        graph, recorded = event.captured or (None, event)
        if graph and self.captures.get(graph.origin) is graph:  # so the stream joins the capture
            self.captures[stream] = graph
            graph.order.wait(stream, event.mark)
        elif stream in self.captures:
            return  # an event from outside adds no edge to a graph
        self.submit(stream, lambda on: self.clocks.wait(on, recorded.mark))

    def synchronize(self, stream: int | None = None, call: str = "synchronizing") -> None:
        """With no stream, the whole device. `call` is what an error says the program was doing."""
        with self.lock:
            if stream is None:
                self.captures.refuse(call, self.captures.values())
            elif stream in self.captures:
                self.captures.refuse(call, [self.captures[stream]])
            elif stream != DEFAULT:
                self.captures.refuse_unsafe(call)
            self.host_waits(None if stream is None else self.clocks.mark(stream))

    def synchronize_event(self, event: Event) -> None:
        call = "waiting for an event"
        if event.captured:
            graphs = (graph for graph in self.captures.values() if graph is event.captured[0])
            self.captures.refuse(call, graphs, Refusal.CAPTURED_EVENT)
        elif event.stream != DEFAULT:
            self.captures.refuse_unsafe(call)
        self.host_waits((event.captured[1] if event.captured else event).mark)

    def host_waits(self, mark: Clock | None) -> None:
        self.judge_host()
        self.clocks.host_waits(mark)
        for allocation in list(self._pinned.watched.values()):
            self._watch_anew(allocation)

    def replay(self, graph: Graph, stream: int) -> None:
        def step(on: int) -> None:
            # Its branches get streams of their own, which the capture has joined to its origin.
            for captured, each in graph.steps:
                fresh = -1 - len(self._branches)
                is_origin = captured == graph.origin
                each(on if is_origin else self._branches.setdefault((on, captured), fresh))

        self.submit(stream, step, Work("a graph", ""))

    def strays(self, stream: int) -> list[tuple[int, Work]]:
        """The other streams that this one does not wait for, each with its last work."""
        return [(other, self._last_work[other]) for other in self.clocks.not_awaited_by(stream)]

    def settle(self) -> None:
        """As between two calls of a harness: nothing is running or capturing."""
        with self.lock:
            self.captures.clear()
            self.host_waits(None)

    def _watch_anew(self, allocation: Allocation) -> None:
        self._pinned.unwatch(allocation)
        for footprint in self.races.in_flight(allocation):
            self._pinned.watch(footprint)
