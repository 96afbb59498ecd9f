"""Tells torch.profiler what ran on the GPU. Its own source of that, Kineto, needs a driver."""

import json
import time
import weakref
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEvent

from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.streams.trail import Work


class _Span(NamedTuple):
    name: str
    stream: int
    start_us: float  # since the epoch
    length_us: float


class _Recording(list[_Span]):
    def __call__(self, work: Work, stream: int, start: float, length: float) -> None:
        since_epoch = time.time() - time.perf_counter() + start
        self.append(_Span(work.name, stream, 1e6 * since_epoch, 1e6 * length))


def install(gpu: EmulatedGpu) -> None:
    profile, kinds = torch.autograd.profiler.profile, torch.profiler.ProfilerActivity
    recordings: MutableMapping[Any, _Recording] = weakref.WeakKeyDictionary()
    for module in (torch.profiler, torch.profiler.profiler):
        patching.replace(module, supported_activities=lambda: {kinds.CPU, kinds.CUDA})

    @patching.around(profile, "__init__")
    def create(original: Any, self: Any, *args: Any, **options: Any) -> None:
        if not options.pop("use_cuda", False) and options.get("use_device") != "cuda":
            return original(self, *args, **options)
        original(self, *args, **options | {"use_device": None, "use_cpu": True})
        self.use_device, self.use_cpu = "cuda", options.get("use_cpu", True)
        recordings[self] = _Recording()

    @patching.around(profile, private.PROFILER_START)
    def start(original: Any, self: Any) -> None:
        original(self)
        if self in recordings:
            gpu.listeners.append(recordings[self])
            gpu.note_timing(
                "torch.profiler's times are the emulator's, and say nothing about a GPU"
            )

    @patching.around(profile, "__exit__")
    def stop(original: Any, self: Any, *error: Any) -> Any:
        gpu.listeners[:] = [each for each in gpu.listeners if each is not recordings.get(self)]
        return original(self, *error)

    @patching.around(profile, private.PROFILER_PARSE)
    def parse(original: Any, self: Any, result: Any, **options: Any) -> list[FunctionEvent]:
        events = original(self, result, **options) if self.use_cpu else []
        on_cpu = sorted(events, key=lambda event: event.time_range.start)
        running: list[FunctionEvent] = []  # the calls on the CPU that had begun, innermost last
        for number, (name, stream, start, length) in enumerate(recordings.get(self, ())):
            start -= result.trace_start_ns() / 1000
            while on_cpu and on_cpu[0].time_range.start <= start:
                running.append(on_cpu.pop(0))
            running = [event for event in running if event.time_range.end >= start]
            if running:
                running[-1].append_kernel(name, 0, length)
            place = {"device_type": DeviceType.CUDA, "device_resource_id": stream}
            events.append(
                FunctionEvent(
                    *(-1 - number, name, stream, start, start + length),
                    **{"trace_name": name, "use_device": "cuda", "stack": [], **place},
                )
            )
        return events

    @patching.around(profile, "export_chrome_trace")
    def export(original: Any, self: Any, path: str, *args: Any, **options: Any) -> None:
        original(self, path, *args, **options)
        trace = json.loads(Path(path).read_bytes())
        base_us = trace.get("baseTimeNanoseconds", 0) / 1000
        trace["traceEvents"] += [
            {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": stream}
            | {"ts": start - base_us, "dur": length, "args": {"device": 0, "stream": stream}}
            for name, stream, start, length in recordings.get(self, ())
        ]
        Path(path).write_text(json.dumps(trace), encoding="utf-8")
