"""Seeded synchronizing kernels, each with twins that lack one step.

MXFP4_BUNDLE_TEST_SEEDS=N tries more of them.
"""

import random
import struct
from pathlib import Path

import numpy as np
import pytest
from emulator.test_differential import SEEDS

from mxfp4_bundle.emulator import Device, Launch
from mxfp4_bundle.toolchain.device import compile_device

SOURCES = Path(__file__).with_name("sources")


def draw(rng):
    """A protocol's type with a gap for the omitted step, and the steps that it needs."""
    if rng.random() < 0.2:
        return f"Exchange<{rng.randrange(2)}, {{}}>", ["kWait", "kReuse"]
    caches = rng.choice(["kFences", "kAssembly", "kCacheBits"])
    signal = rng.choice(["kFlag", "kExchange", "kCounter", "kTicket"])
    one_wave_fences = rng.randrange(2)
    steps = ["kRelease", "kGather", "kWait", "kAcquire"]
    # A ticket reaches the other waves by a barrier of its own, which comes before a lone fence.
    if signal != "kTicket" or (one_wave_fences and caches != "kCacheBits"):
        steps.append("kSpread")
    return f"Handoff<{caches}, {signal}, {one_wave_fences}, {rng.choice([1, 2, 4])}, {{}}>", steps


def run(code, name, groups, threads, schedule):
    device = Device()
    device.schedule = schedule
    data, out = device.allocate(16 * groups * threads, "data"), device.allocate(4 * threads, "out")
    flags = device.allocate(4 * groups, "flags", defined=True)
    arguments = struct.pack("<3Q", data.address, flags.address, out.address)
    launch = Launch(code, code.kernels[name], (groups, 1, 1), (threads, 1, 1), 0, arguments)
    return device.run(launch).findings, out.data.view(np.uint32)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_protocol_passes_and_each_twin_fails(seed):
    rng = random.Random(f"protocols {seed}")
    kernels = []
    for text, steps in (draw(rng) for _ in range(10)):
        size = rng.choice([2, 3, 9, 40]), 64 * rng.choice([2, 3, 4, 8])
        kernels += [(text.format(step), size, step == "kNothing") for step in ["kNothing", *steps]]
    lines = (f"PROTOCOL(k{index}, {text})" for index, (text, _, _) in enumerate(kernels))
    source = "\n".join(['#include "protocols.hpp"', *lines])
    code = compile_device(source, [f"-I{SOURCES}", rng.choice(["-O1", "-O2", "-O3"])])
    misjudged = []
    for index, (text, size, is_correct) in enumerate(kernels):
        runs = [run(code, f"k{index}", *size, schedule) for schedule in (0, 1, 2 * seed + 2)]
        findings = [finding for found, _ in runs for finding in found]
        computes = all((out == size[0]).all() for _, out in runs)
        if is_correct:
            is_right = computes and not findings
        else:  # a wave that runs a whole round ahead is ordered again, and shows in the result
            is_right = not computes or any(
                f.kind.endswith("-race") and f.is_error for f in findings
            )
        if not is_right:
            misjudged.append((text, size, findings[:1]))
    assert misjudged == []
