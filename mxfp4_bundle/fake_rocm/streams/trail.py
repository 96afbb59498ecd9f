"""For each byte of an allocation, the last work of one stream that used it in one way.

A stream runs in order, so whoever has waited for that work has waited for all earlier uses too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


class Work(NamedTuple):
    name: str
    where: str
    is_kernel: bool = False  # and not a copy or one of torch's operations
    freed: str = ""  # the tensor that it really used, if the present one took over its memory


class _Layer(NamedTuple):
    """A step function: `ticks[i]` holds from `edges[i]` on. It is 0 where nothing was used."""

    edges: Integers
    ticks: Integers
    works: dict[int, Work]  # by tick

    @classmethod
    def of_runs(cls, edges: Integers, tick: int, works: dict[int, Work]) -> "_Layer":
        ticks = np.zeros(len(edges), np.int64)
        ticks[::2] = tick
        return cls(edges, ticks, works)

    def at(self, offsets: Integers) -> Integers:
        # Before the first edge this indexes the last tick, which is 0 too.
        return self.ticks[np.searchsorted(self.edges, offsets, "right") - 1]

    def under(self, newer: "_Layer") -> "_Layer":
        edges = np.sort(np.concatenate([self.edges, newer.edges]), kind="stable")
        ticks = np.maximum(self.at(edges), newer.at(edges))
        changes = ticks != np.roll(ticks, 1)
        works, ticks = self.works | newer.works, ticks[changes]
        return _Layer(edges[changes], ticks, {t: works[t] for t in np.unique(ticks).tolist() if t})


class Trail:
    """Layers merge as the digits of a counter carry, so that a long trail stays quick to add to."""

    latest = 0  # the tick of `last_work`
    last_work: Work

    def __init__(self) -> None:
        self._layers: list[_Layer] = []

    def add(self, edges: Integers, tick: int, work: Work) -> None:
        layers, layer = self._layers, _Layer.of_runs(edges, tick, {tick: work})
        if tick >= self.latest:
            self.latest, self.last_work = tick, work
            while layers and len(edges) == 2 and _lies_within(layers[-1].edges, edges):
                layers.pop()
        while layers and len(layers[-1].edges) <= 2 * len(layer.edges):
            layer = layers.pop().under(layer)
        layers.append(layer)

    def clash(self, edges: Integers, known: int) -> tuple[int, Work] | None:
        """One of these bytes that work after the tick `known` has used, and that work."""
        wanted = _Layer.of_runs(edges, 1, {})
        for layer in reversed(self._layers):
            first, end = np.searchsorted(layer.edges, (edges[0], edges[-1]))
            offsets = np.concatenate([edges[::2], layer.edges[first:end]])
            offsets = offsets[(layer.at(offsets) > known) & (wanted.at(offsets) != 0)]
            if len(offsets):
                return int(offsets.min()), layer.works[int(layer.at(offsets.min()))]
        return None

    def runs_after(self, known: int) -> list[Integers]:
        """The bytes that work after the tick `known` has used."""
        later = [(layer.edges, layer.ticks > known) for layer in self._layers]
        return [edges[is_later != np.roll(is_later, 1)] for edges, is_later in later]


def _lies_within(inner: Integers, outer: Integers) -> bool:
    return bool(outer[0] <= inner[0] and inner[-1] <= outer[-1])
