"""torch.cuda's streams, events and graphs."""

import contextlib
import ctypes
import itertools
from collections.abc import Iterator
from typing import Any, Self

import torch

from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm import queues as queueing
from mxfp4_bundle.fake_rocm.streams import DEFAULT
from mxfp4_bundle.fake_rocm.torch_gpu.memory import GPU

_queues: queueing.Queues  # global, because torch's constructors have no room for it
_pools = itertools.count(1)


class Stream:
    device, device_index, priority = GPU, 0, 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.cuda_stream = _queues.streams.create(is_blocking=False)
        self._outer: list[int] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __enter__(self) -> Self:
        self._outer.append(_queues.current.stream)
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        _queues.current.stream = self._outer.pop()

    @property
    def _as_parameter_(self) -> Any:
        return ctypes.c_void_p(self.cuda_stream)

    def record_event(self, event: "Event | None" = None) -> "Event":
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, other: "Stream") -> None:
        self.wait_event(other.record_event())

    def synchronize(self) -> None:
        _queues.synchronize(self.cuda_stream)

    def query(self) -> bool:
        self.synchronize()
        return True


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, *args: Any, **kwargs: Any) -> None:
        self.cuda_stream, self._outer = stream_ptr, []


class Event:
    device = GPU

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._event = queueing.Event()

    def record(self, stream: Stream | None = None) -> None:
        _queues.record(self._event, (stream or current_stream()).cuda_stream)

    def wait(self, stream: Stream | None = None) -> None:
        _queues.wait((stream or current_stream()).cuda_stream, self._event)

    def synchronize(self) -> None:
        _queues.streams.host_waits(self._event.mark)

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end._event.seconds - self._event.seconds)


class CUDAGraph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._graph: queueing.Graph | None = None
        self._pool = graph_pool_handle()

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        _queues.begin_capture(_queues.current.stream)

    def capture_end(self) -> None:
        self._graph = _queues.end_capture(_queues.current.stream)

    def replay(self) -> None:
        if self._graph is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        _queues.replay(self._graph, _queues.current.stream)

    def reset(self) -> None:
        self._graph = None

    def pool(self) -> tuple[int, int]:
        return self._pool


@contextlib.contextmanager
def graph(
    cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, **options: Any
) -> Iterator[None]:
    _queues.synchronize()
    with stream or Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def graph_pool_handle() -> tuple[int, int]:
    return 0, next(_pools)


def current_stream(device: Any = None) -> Stream:
    return ExternalStream(_queues.current.stream)


def set_stream(stream: Stream | None) -> None:
    if stream:
        _queues.current.stream = stream.cuda_stream


def install(queues: queueing.Queues) -> None:
    global _queues
    _queues = queues
    classes = (Stream, ExternalStream, Event, CUDAGraph)
    functions = (graph, graph_pool_handle, current_stream, set_stream)
    patching.replace(torch.cuda, **{each.__name__: each for each in (*classes, *functions)})
    patching.replace(
        torch.cuda,
        default_stream=lambda device=None: ExternalStream(DEFAULT),
        stream=lambda stream: stream or contextlib.nullcontext(),
        synchronize=lambda device=None: queues.synchronize(),
        is_current_stream_capturing=lambda: queues.capture_on(queues.current.stream) is not None,
    )
    patching.replace(torch.accelerator, synchronize=lambda device=None: queues.synchronize())
    patching.provide(
        private.bindings, **{private.CURRENT_RAW_STREAM: lambda device: queues.current.stream}
    )
