"""The order that streams promise, and the races between work that they leave unordered.

Work is done at once, in the order of the calls. A vector clock for each stream says what the chip
would have had to finish first.
"""

import itertools
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, MutableMapping
from typing import NamedTuple

import numpy as np

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator.memory import READ, UPDATED, Allocation, Footprint

Clock = dict[int, int]  # how much work of each stream comes before
DEFAULT = 0

_PER_THREAD = 2  # a handle that HIP reserves
_FIRST_HANDLE = 16
_REMEMBERED_USES = 48  # of one allocation


class Work(NamedTuple):
    name: str
    where: str
    is_kernel: bool = False  # and not one of torch's operations, which are only references


class _Use(NamedTuple):
    work: Work
    stream: int
    number: int
    first: int
    uses: np.ndarray


class Streams:
    def __init__(self) -> None:
        self._handles = itertools.count(_FIRST_HANDLE)
        self._clocks: dict[int, Clock] = {DEFAULT: {}}
        self._blocking = {_PER_THREAD}  # these and the default stream wait for each other
        self._host: Clock = {}
        self._uses: MutableMapping[Allocation, deque[_Use]] = weakref.WeakKeyDictionary()

    def create(self, is_blocking: bool) -> int:
        handle = next(self._handles)
        if is_blocking:
            self._blocking.add(handle)
        return handle

    def is_alone(self, stream: int) -> bool:
        """Whether it is the default stream, and all the work of any other has been waited for."""
        if len(self._clocks) == 1:
            return stream == DEFAULT
        busy = {
            each for each, clock in self._clocks.items() if not _covers(self._host, clock, each)
        }
        return busy | {stream} == {DEFAULT}

    def mark(self, stream: int) -> Clock:
        """What an event recorded now stands for."""
        return dict(self._clock_of(stream))

    def wait(self, stream: int, mark: Clock) -> None:
        _join(self._clock_of(stream), mark)

    def has_waited(self, stream: int, other: int) -> bool:
        """Whether the next work on `stream` comes after all that `other` has been given."""
        return _covers(self._clock_of(stream), self._clocks[other], other)

    def host_waits(self, mark: Clock | None = None) -> None:
        """With no mark, for the whole device."""
        for clock in self._clocks.values() if mark is None else [mark]:
            _join(self._host, clock)

    def add(self, stream: int, work: Work, footprints: Iterable[Footprint]) -> Iterator[Finding]:
        clock = self._clock_of(stream)
        number = clock[stream] = clock.get(stream, 0) + 1
        is_alone = self.is_alone(stream)
        for allocation, first, uses in footprints:
            use = _Use(work, stream, number, first, uses)
            known = self._uses.setdefault(allocation, deque(maxlen=_REMEMBERED_USES))
            if not is_alone:
                unordered = (each for each in known if each.number > clock.get(each.stream, 0))
                races = filter(None, (_race(allocation, each, use) for each in unordered))
                yield from itertools.islice(races, 1)
            known.append(use)

    def _clock_of(self, stream: int) -> Clock:
        clock = self._clocks.setdefault(stream, {})
        _join(clock, self._host)
        implied = (
            self._blocking if stream == DEFAULT else {DEFAULT} if stream in self._blocking else ()
        )
        for other in implied:
            _join(clock, self._clocks.get(other, {}))
        return clock


def name_of(stream: int) -> str:
    return "the default stream" if stream == DEFAULT else f"stream {stream:#x}"


def _covers(known: Clock, clock: Clock, stream: int) -> bool:
    return known.get(stream, 0) >= clock.get(stream, 0)


def _join(clock: Clock, other: Clock) -> None:
    for stream, count in other.items():
        clock[stream] = max(clock.get(stream, 0), count)


def _race(allocation: Allocation, earlier: _Use, later: _Use) -> Finding | None:
    first = max(earlier.first, later.first)
    end = min(use.first + len(use.uses) for use in (earlier, later))
    if first >= end or not (earlier.work.is_kernel or later.work.is_kernel):
        return None
    old, new = (use.uses[first - use.first : end - use.first] for use in (earlier, later))
    both = old | new
    clashes = (old != 0) & (new != 0) & (both != READ) & (both != UPDATED)
    if not clashes.any():
        return None
    at = int(clashes.argmax())
    verbs = ["reads" if uses[at] == READ else "writes" for uses in (new, old)]
    return Finding(
        "global-race",
        f"{later.work.name} on {name_of(later.stream)} {verbs[0]} byte offset {first + at} of "
        f"{allocation.name}, which {earlier.work.name} on {name_of(earlier.stream)} {verbs[1]}, "
        "and no event or synchronization orders the two",
        where=later.work.where,
        related=": ".join(filter(None, [earlier.work.where, earlier.work.name])),
    )
