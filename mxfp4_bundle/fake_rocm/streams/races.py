"""Finds two uses of one byte, one of them a write, that no stream or wait puts in order."""

import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, MutableMapping
from typing import NamedTuple

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator.memory import Allocation, Footprint, Use
from mxfp4_bundle.fake_rocm.streams.clocks import Clocks, name_of
from mxfp4_bundle.fake_rocm.streams.trail import Trail, Work

_COMMUTING = (Use.READ, Use.UPDATED)
_Trails = defaultdict[Use, dict[int, Trail]]  # by use, and then by stream
_Leftovers = dict[int, tuple[int, Work]]  # by stream, its last work on freed memory, with the tick


class Clash(NamedTuple):
    """Earlier work that may still be using a byte."""

    work: Work
    stream: int
    use: Use
    offset: int

    def with_later(self, party: str, where: str, footprint: Footprint) -> Finding:
        work, name = self.work, footprint.allocation.name
        earlier = f"{work.name} on {name_of(self.stream)}"
        message = (
            f"{party} {_verb(footprint.use)} {name}, which may have the memory of {work.freed}. "
            f"That was freed while {earlier} could still be using it; call record_stream on it, "
            "or make the one stream wait for the other"
            if work.freed
            else f"{party} {_verb(footprint.use)} byte offset {self.offset} of {name}, which "
            f"{earlier} {_verb(self.use)}, and no event or synchronization orders the two"
        )
        related = ": ".join(filter(None, [work.where, work.name]))
        return Finding("global-race", message, where=where, related=related)


class Races:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._trails: MutableMapping[Allocation, _Trails] = weakref.WeakKeyDictionary()
        self.forget_freed()

    def add(self, footprint: Footprint, stream: int, tick: int, work: Work) -> None:
        allocation, use, edges = footprint
        trails = self._trails.setdefault(allocation, defaultdict(dict))[use]
        if stream not in trails or trails[stream].latest <= self._clocks.done(stream):
            trails[stream] = Trail()
        trails[stream].add(edges, tick, work)

    def clash(self, footprint: Footprint, stream: int | None) -> Clash | None:
        """With a use by the stream's last work, or with no stream, by the host."""
        clocks = self._clocks
        for use, other, trail in self._unfinished(footprint.allocation, footprint.use):
            known = clocks.done(other) if stream is None else clocks.known(stream, other)
            if trail.latest > known and (found := trail.clash(footprint.edges, known)):
                return Clash(found[1], other, use, found[0])
        return None

    def in_flight(self, allocation: Allocation) -> list[Footprint]:
        """What work that the host has not waited for does with an allocation."""
        return [
            Footprint(allocation, use, edges)
            for use, stream, trail in self._unfinished(allocation)
            for edges in trail.runs_after(self._clocks.done(stream))
            if len(edges)
        ]

    # torch's allocator hands a freed tensor's memory to a later tensor of the same stream, with no
    # wait. Ours never does, so that a use after a free is seen. It hands on the trails instead.

    def free(self, allocation: Allocation, home: int, recorded: Collection[int]) -> None:
        """`home` is the stream that it was allocated on. The `recorded` ones are waited for."""
        for _, stream, trail in self._unfinished(allocation):
            if stream in recorded or trail.latest <= self._forgotten:
                continue
            # With work that `home` does not wait for, any heir is in danger. With other work only
            # an heir that is used elsewhere is, and one of the same size is the likely heir.
            is_awaited = trail.latest <= self._clocks.known(home, stream)
            leftovers = self._freed[home, allocation.size if is_awaited else None]
            if trail.latest > leftovers.get(stream, (0,))[0]:
                work = trail.last_work
                leftovers[stream] = trail.latest, work._replace(freed=work.freed or allocation.name)

    def inherit(self, allocation: Allocation, home: int) -> None:
        whole = Footprint.of_range(allocation, Use.WRITTEN, 0, allocation.size)
        for size in (None, allocation.size):
            leftovers = self._freed.get((home, size), {})
            for stream, (tick, work) in list(leftovers.items()):
                known = self._clocks.done(stream) if size else self._clocks.known(home, stream)
                if tick > known:
                    self.add(whole, stream, tick, work)
                else:
                    del leftovers[stream]

    def forget_freed(self) -> None:
        """No later tensor inherits the work so far."""
        self._forgotten = self._clocks.tick
        self._freed: dict[tuple[int, int | None], _Leftovers] = defaultdict(dict)

    def _unfinished(
        self, allocation: Allocation, against: Use | None = None
    ) -> Iterator[tuple[Use, int, Trail]]:
        for use, trails in self._trails.get(allocation, {}).items():
            if use == against and use in _COMMUTING:
                continue
            for stream, trail in list(trails.items()):
                if trail.latest > self._clocks.done(stream):
                    yield use, stream, trail
                else:
                    del trails[stream]


def _verb(use: Use) -> str:
    return "reads" if use == Use.READ else "writes"
