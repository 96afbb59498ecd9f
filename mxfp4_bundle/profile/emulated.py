"""Profiles calls on the emulator. This runs in the child process."""

import functools
import pickle
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.backends.emulated import Emulation
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.findings import Finding, fold, judge
from mxfp4_bundle.emulator import Allocation, Device, Launch, Run
from mxfp4_bundle.problems.mxfp4.shape import Shape
from mxfp4_bundle.profile.launches import describe
from mxfp4_bundle.profile.results import CaseProfile, LaunchProfile
from mxfp4_bundle.timing.parameters import EMPTY_KERNEL_US, FURTHER_LAUNCH_US, load_parameters
from mxfp4_bundle.timing.replay import Replay
from mxfp4_bundle.timing.workload import Buffer, capture


def serve(requests: Path, settings: Settings, in_detail: bool) -> Iterator[CaseProfile]:
    """Answers each (file, shape) that arrives in a named pipe."""
    profiler = None
    with requests.open("rb") as pipe:
        while True:
            path, shape = pickle.load(pipe)
            profiler = profiler or _Profiler(path, settings, in_detail)
            yield profiler.profile(path, shape)


class _Profiler:
    def __init__(self, path: Path, settings: Settings, in_detail: bool) -> None:
        self._emulation = Emulation(path, settings, self._run)
        self._in_detail = in_detail
        self._load = functools.lru_cache(1)(lambda path: self._emulation.load())
        self._inputs = functools.lru_cache(16)(self._make_inputs)
        self._launches: list[LaunchProfile] | None = None  # None while warming up
        self._touched: set[Allocation | None] = set()

    def profile(self, path: Path, shape: Shape) -> CaseProfile:
        emulation, self._launches = self._emulation, None
        emulation.path = path
        imported = self._load(path)
        if imported.result is None:
            return CaseProfile(shape, None, findings=fold(imported.findings))
        # The leaderboard times a warm call, so what a file does only once must not count.
        call = emulation.call(imported.result, self._inputs(shape))
        launches = self._launches = []
        self._touched = set()
        if not call.is_cut_short:
            call = emulation.call(imported.result, self._inputs(shape))
        findings = [f for f in imported.findings + call.findings if f.severity == "error"]
        if not launches and not findings:
            findings.append(Finding("unsupported", "the call launched no gfx950 kernel"))
        if judge(findings, strict=False) != "pass":
            return CaseProfile(shape, None, findings=fold(findings))

        further = len(launches) + len(call.torch_kernels) - 1
        total = EMPTY_KERNEL_US + FURTHER_LAUNCH_US * further + sum(p.span_us for p in launches)
        notes = [
            f"{name} ({count} in a call) is counted as a bare launch, with no work"
            for name, count in Counter(call.torch_kernels).items()
        ]
        return CaseProfile(shape, total, launches, notes=imported.notes + call.notes + notes)

    def _run(self, device: Device, launch: Launch) -> Run:
        if self._launches is None:
            return Run(0, True, [])
        run, workload = capture(device, launch)
        if workload:
            # Caches are cold, except for what an earlier launch of this call has touched.
            def is_warm(buffer: Buffer) -> bool:
                allocation = device.allocation_at(buffer.address)
                return allocation is not None and allocation in self._touched

            timing = Replay(workload, is_warm).run(load_parameters(), self._in_detail)
            self._touched |= {device.allocation_at(b.address) for b in workload.buffers}
            self._launches.append(describe(workload, timing))
        return run

    def _make_inputs(self, shape: Shape) -> tuple[torch.Tensor, ...]:
        """A is random, since a quantizer may branch on it. B stays zero, which costs no memory."""
        m, n, k = shape.m, shape.n, shape.k
        layouts = (
            ((m, k), torch.bfloat16),
            ((n, k), torch.bfloat16),
            *[((n, k // 2), torch.float4_e2m1fn_x2)] * 2,
            (shape.scale_shape, torch.float8_e8m0fnu),
        )
        inputs = []
        for name, (size, dtype) in zip(reference.ARGUMENT_NAMES, layouts, strict=True):
            allocation = self._emulation.gpu.device.allocate(
                size[0] * size[1] * dtype.itemsize, name, defined=True
            )
            inputs.append(
                torch.frombuffer(allocation.data, dtype=torch.uint8).view(dtype).view(size)
            )
        inputs[0].normal_(generator=torch.Generator().manual_seed(0))
        return tuple(inputs)
