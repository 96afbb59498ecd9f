"""Profiles calls on the emulator. This runs in the child process."""

import functools

from mxfp4_bundle.backends.emulated import Emulation
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding, fold, judge
from mxfp4_bundle.emulator import Allocation, Device, Launch, Run
from mxfp4_bundle.problems.problem import Problem
from mxfp4_bundle.profile.launches import describe
from mxfp4_bundle.profile.results import CaseProfile, LaunchProfile
from mxfp4_bundle.profile.run import Question
from mxfp4_bundle.timing.parameters import EMPTY_KERNEL_US, FURTHER_LAUNCH_US, load_parameters
from mxfp4_bundle.timing.replay import Replay
from mxfp4_bundle.timing.workload import Buffer, capture


class Server:
    def __init__(self, problem: Problem, settings: Settings, in_detail: bool) -> None:
        emulation = self._emulation = Emulation(settings, self._run)
        problem.prepare(emulation)
        self._in_detail = in_detail
        self._load = functools.lru_cache(1)(lambda path: emulation.load(path, problem))
        self._inputs = functools.lru_cache(16)(
            lambda case: emulation.upload(problem.timing_trial(case, emulation))
        )
        self._launches: list[LaunchProfile] | None = None  # None while warming up
        self._touched: set[Allocation | None] = set()

    def __call__(self, question: Question) -> CaseProfile:
        emulation, shape, self._launches = self._emulation, question.case.shape, None
        progress.tell(f"profiling {shape}")
        imported = self._load(question.path)
        if imported.result is None:
            return CaseProfile(shape, None, findings=fold(imported.findings))
        try:
            inputs = self._inputs(question.case)
        except UnjudgedError as error:
            return CaseProfile(shape, None, findings=[Finding("unsupported", str(error))])
        # The leaderboard times a warm call, so what a file does only once must not count.
        call = emulation.call(imported.result, inputs)
        launches = self._launches = []
        self._touched = set()
        if not call.is_cut_short:
            call = emulation.call(imported.result, inputs)
        findings = [f for f in imported.findings + call.findings if f.severity == "error"]
        if not launches and not findings:
            findings.append(Finding("unsupported", "the call launched no gfx950 kernel"))
        if judge(findings, strict=False) != "pass":
            return CaseProfile(shape, None, findings=fold(findings))

        further = len(launches) + call.torch_kernels.total() - 1
        total = EMPTY_KERNEL_US + FURTHER_LAUNCH_US * further + sum(p.span_us for p in launches)
        notes = [
            f"{name} ({count} in a call) is counted as a bare launch, with no work"
            for name, count in call.torch_kernels.items()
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
