"""The model of streams against one that remembers every byte of every piece of work."""

import random

import numpy as np
import pytest

from mxfp4_bundle.emulator.memory import Allocation, Footprint, Use
from mxfp4_bundle.fake_rocm.streams.captures import Event
from mxfp4_bundle.fake_rocm.streams.queues import Queues
from mxfp4_bundle.fake_rocm.streams.trail import Work

USES = (Use.READ, Use.READ, Use.WRITTEN, Use.UPDATED)


@pytest.mark.parametrize("seed", range(20))
def test_a_race_is_found_exactly_when_there_is_one(seed):
    chance, findings, allocation = random.Random(seed), [], Allocation(2000, "it", True)
    queues, history = Queues(findings.append), []
    streams = [queues.clocks.create(is_blocking=False) for _ in range(3)]
    before = {party: set() for party in [*streams, "host"]}  # the work that each has waited for
    for number in range(400):
        stream, other = chance.sample(streams, 2)
        if (draw := chance.random()) < 0.1:
            queues.record(event := Event(), other)
            queues.wait(stream, event)
            before[stream] |= before[other]
        elif draw < 0.12:
            queues.synchronize(stream)
            before["host"] |= before[stream]
        use, size = chance.choice(USES), chance.choice([1, 3, 40])
        starts = np.array(chance.sample(range(1960), chance.randint(1, 5)))
        touched = {start + step for start in starts.tolist() for step in range(size)}
        is_racy = any(
            earlier not in before[stream] | before["host"]
            and touched & its_bytes
            and (its_use != use or use == Use.WRITTEN)
            for earlier, its_use, its_bytes in history
        )
        findings.clear()
        queues.did(stream, Work("work", ""), [Footprint.of_pieces(allocation, use, starts, size)])
        assert len(findings) == is_racy
        history.append((number, use, touched))
        before[stream].add(number)
