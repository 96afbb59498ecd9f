"""The order that streams, events and the host's waits promise, as vector clocks.

Each piece of work gets a tick, which counts up over all streams.
"""

import itertools

Clock = dict[int, int]  # for each stream, the tick of its last work that comes before
DEFAULT = 0
THREADS_STREAMS = 1 << 40  # each thread's own stream is this plus its id

_FIRST_HANDLE = 16


class Clocks:
    def __init__(self) -> None:
        self.tick = 0
        self._handles = itertools.count(_FIRST_HANDLE)
        self._clocks: dict[int, Clock] = {}
        # What the host has waited for comes before all later work, so no clock needs to hold it.
        self._host: Clock = {}
        self._last_idle = 0  # the tick at which it last waited for the whole device
        # Blocking streams and the default stream wait for each other.
        self._blocking: set[int] = set()
        self._ahead_of_default: set[int] = set()

    def create(self, is_blocking: bool) -> int:
        handle = next(self._handles)
        if is_blocking:
            self._blocking.add(handle)
        return handle

    def done(self, stream: int) -> int:
        """The tick up to which the host knows that the stream has finished."""
        return max(self._last_idle, self._host.get(stream, 0))

    def known(self, stream: int, other: int) -> int:
        """The tick up to which `other` has finished when the stream's last work starts."""
        return max(self.done(other), self._clocks.get(stream, {}).get(other, 0))

    def advance(self, stream: int) -> int:
        """The tick of new work on a stream."""
        self.tick += 1
        self._clock_of(stream)[stream] = self.tick
        return self.tick

    def mark(self, stream: int) -> Clock:
        """What an event recorded now stands for."""
        self._clocks[stream] = self._unfinished(self._clock_of(stream))
        return dict(self._clocks[stream])

    def wait(self, stream: int, mark: Clock) -> None:
        _join(self._clock_of(stream), mark)

    def host_waits(self, mark: Clock | None) -> None:
        """With no mark, for the whole device."""
        if mark is None:
            self._last_idle, self._clocks, self._host = self.tick, {}, {}
        else:
            _join(self._host, mark)

    def not_awaited_by(self, stream: int) -> list[int]:
        """The streams that have work which new work on this one would not wait for."""
        self._clock_of(stream)
        return [s for s, clock in self._clocks.items() if clock.get(s, 0) > self.known(stream, s)]

    def _unfinished(self, clock: Clock) -> Clock:
        return {stream: tick for stream, tick in clock.items() if tick > self.done(stream)}

    def _clock_of(self, stream: int) -> Clock:
        """With the waits that blocking streams imply."""
        clock = self._clocks.setdefault(stream, {})
        while stream == DEFAULT and self._ahead_of_default:
            _join(clock, self._clocks.get(self._ahead_of_default.pop(), {}))
        if stream in self._blocking or stream >= THREADS_STREAMS:
            self._clocks[DEFAULT] = self._unfinished(self._clocks.get(DEFAULT, {}))
            _join(clock, self._clocks[DEFAULT])
            self._ahead_of_default.add(stream)
        return clock


def name_of(stream: int) -> str:
    if stream < 0:
        return "a branch of a graph"
    if stream >= THREADS_STREAMS:
        return "a thread's own stream"
    return "the default stream" if stream == DEFAULT else f"stream {stream:#x}"


def _join(clock: Clock, other: Clock) -> None:
    for stream, tick in other.items():
        clock[stream] = max(clock.get(stream, 0), tick)
