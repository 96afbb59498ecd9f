"""Graphs, and what HIP refuses while a stream captures one. The rules are those of ROCm/clr."""

import enum
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from mxfp4_bundle.fake_rocm.streams.clocks import DEFAULT, Clock, Clocks, name_of

Step = Callable[[int], None]  # does its work on the stream that it is given


class Refusal(enum.IntEnum):
    """As a hipError_t."""

    ILLEGAL_STATE = 401
    UNSUPPORTED = 900
    INVALIDATED = 901
    UNMATCHED = 903
    UNJOINED = 904
    IMPLICIT = 906
    CAPTURED_EVENT = 907
    WRONG_THREAD = 908


class CaptureError(RuntimeError):
    def __init__(self, refusal: Refusal, cause: str) -> None:
        super().__init__(f"HIP error: {cause}")
        self.refusal = refusal


class Mode(enum.IntEnum):
    """hipStreamCaptureMode: in which threads an unsafe call is refused."""

    GLOBAL = 0
    THREAD_LOCAL = 1
    RELAXED = 2


@dataclass(eq=False)
class Graph:
    origin: int  # the stream that began the capture
    mode: Mode
    pool: object = None  # keeps the memory that torch allocates meanwhile
    steps: list[tuple[int, Step]] = field(default_factory=list)
    order: Clocks = field(default_factory=Clocks)  # of the steps, to tell whether all are joined
    thread: int = field(default_factory=threading.get_ident)
    spoiled_by: str = ""  # the first call that was refused


@dataclass(eq=False)
class Event:
    mark: Clock = field(default_factory=dict)
    seconds: float = 0  # on the GPU's stopwatch
    stream: int = DEFAULT
    # If it was last recorded in a capture: the graph, and the event that each replay records.
    captured: tuple[Graph, "Event"] | None = None


class Captures(dict[int, Graph]):
    """The graph that each capturing stream adds to."""

    def begin(self, graph: Graph) -> None:
        if graph.origin == DEFAULT:
            raise CaptureError(Refusal.UNSUPPORTED, "the default stream cannot begin a capture")
        if graph.origin in self:
            raise CaptureError(Refusal.ILLEGAL_STATE, f"{name_of(graph.origin)} is capturing")
        self[graph.origin] = graph

    def end(self, stream: int) -> Graph:
        if not (graph := self.get(stream)):
            raise CaptureError(Refusal.ILLEGAL_STATE, f"{name_of(stream)} is not capturing")
        if graph.origin != stream:
            raise CaptureError(Refusal.UNMATCHED, f"{name_of(stream)} did not begin the capture")
        if graph.mode != Mode.RELAXED and graph.thread != threading.get_ident():
            raise CaptureError(Refusal.WRONG_THREAD, "another thread began the capture")
        for each in [each for each, its_graph in self.items() if its_graph is graph]:
            del self[each]
        self.require_unspoiled(graph)
        for unjoined in graph.order.not_awaited_by(stream):
            cause = f"the capture ends with work on {name_of(unjoined)} that is unjoined"
            raise CaptureError(Refusal.UNJOINED, f"{cause}: {name_of(stream)} must wait for it")
        return graph

    def require_unspoiled(self, graph: Graph) -> None:
        if graph.spoiled_by:
            cause = f"operation failed due to a previous error during capture: {graph.spoiled_by}"
            raise CaptureError(Refusal.INVALIDATED, cause)

    def refuse_unsafe(self, call: str) -> None:
        """For a call that could wait for the device, such as hipMalloc."""
        mine = threading.get_ident()
        graphs = (g for g in self.values() if g.mode == Mode.GLOBAL or g.thread == mine)
        self.refuse(call, [graph for graph in graphs if graph.mode != Mode.RELAXED])

    def refuse(
        self, call: str, graphs: Iterable[Graph], refusal: Refusal = Refusal.UNSUPPORTED
    ) -> None:
        """If there are any such graphs, which are then lost."""
        cause = f"{call} is not permitted when a stream is capturing"
        for graph in (spoiled := list(graphs)):
            graph.spoiled_by = graph.spoiled_by or cause
        if spoiled:
            raise CaptureError(refusal, cause)
