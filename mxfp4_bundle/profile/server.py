"""Profiles calls on the emulator. This runs in the child process."""

import functools
from dataclasses import replace
from typing import Any

from mxfp4_bundle.backends.emulated import Emulation
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base import progress
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding, fold, judge
from mxfp4_bundle.codeobject.assembly import assembly_of
from mxfp4_bundle.emulator import Allocation, Device, Launch, Run, Sample
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.problems.problem import Entry, Problem
from mxfp4_bundle.profile.launches import describe
from mxfp4_bundle.profile.results import CaseProfile, LaunchProfile
from mxfp4_bundle.profile.run import Detail, Question
from mxfp4_bundle.timing import timers
from mxfp4_bundle.timing.parameters import load_parameters
from mxfp4_bundle.timing.replay import Replay
from mxfp4_bundle.timing.workload import NEEDED_INSTRUCTIONS, Buffer, capture

_WARM_UP_INSTRUCTIONS = 2_000_000  # a larger launch of the first call is not run to its end


class Server:
    def __init__(
        self, problem: Problem, settings: Settings, timer: timers.Timer, detail: Detail
    ) -> None:
        # Set-up runs in full, so the runner changes with the phase.
        emulation = self._emulation = Emulation(
            replace(settings, quick=True), lambda *launch: self._runner(*launch)
        )
        self._runner = self._set_up
        problem.prepare(emulation)
        self._problem, self._timer, self._detail = problem, timer, detail
        self._load = functools.lru_cache(1)(lambda path: emulation.load(path, problem))
        self._inputs = functools.lru_cache(16)(
            lambda case: emulation.upload(problem.timing_trial(case, emulation))
        )

    def __call__(self, question: Question) -> CaseProfile:
        shape = question.case.shape
        progress.tell(f"profiling {shape}")
        self._runner = self._set_up
        imported = self._load(question.path)
        if imported.result is None:
            return CaseProfile(shape, None, findings=fold(imported.findings))
        try:
            inputs = self._inputs(question.case)
        except UnjudgedError as error:
            return CaseProfile(shape, None, findings=[Finding("unsupported", str(error))])
        work = self._problem.work(question.case)
        self._starts_warm = work is not None and timers.starts_warm(self._timer, work.bytes)
        call = self._timed_call(imported.result, inputs, finishes=False)
        if judge(call.findings) == "fail" and self._cut_short():
            # It may have gone wrong for want of what the rest of a launch would have written.
            call = self._timed_call(imported.result, inputs, finishes=True)
            if judge(call.findings) == "fail" and self._skipped:
                names = ", ".join(sorted(self._skipped))
                cause = (
                    f"{names} is too large to run whole, and the call goes wrong on a part of it"
                )
                return CaseProfile(shape, None, findings=[Finding("unsupported", cause)])
        findings = [f for f in imported.findings + call.findings if f.is_error]
        if not self._launches and not findings:
            findings.append(Finding("unsupported", "the call launched no gfx950 kernel"))
        if judge(findings) != "pass":
            return CaseProfile(shape, None, findings=fold(findings))
        torch = timers.TorchWork(call.torch_kernels.total(), call.torch_bytes)
        spans = [launch.span_us for launch in self._launches]
        total = timers.timed_us(self._timer, load_parameters(), spans, torch)
        notes = imported.notes + call.notes + self._caveats(call)
        return CaseProfile(shape, total, self._launches, notes=notes, torch=torch)

    def _timed_call(self, entry: Entry, inputs: Any, finishes: bool) -> Activity:
        """The leaderboard times a warm call, so what a file does only once must not count."""
        self._finishes = finishes
        self._skipped: set[str] = set()
        self._launches: list[LaunchProfile] = []
        self._touched: set[Allocation | None] = set()
        self._runner = self._warm_up
        call = self._emulation.call(entry, inputs)
        if call.is_cut_short:
            return call
        self._runner = self._time
        return self._emulation.call(entry, inputs)

    def _cut_short(self) -> bool:
        return bool(self._skipped) or any(launch.is_sampled for launch in self._launches)

    def _caveats(self, call: Activity) -> list[str]:
        timed = {launch.kernel for launch in self._launches}
        earlier = [] if self._finishes else self._launches[:-1]
        partial = [launch.kernel for launch in earlier if launch.is_sampled]
        return [
            *(
                f"{name} ({count} in a call) is not emulated; "
                "it is charged a launch and its traffic"
                for name, count in call.torch_kernels.items()
            ),
            *(
                f"only a part of {name} ran, so the estimate holds only if no later loop or branch "
                "depends on what it writes"
                for name in dict.fromkeys([*sorted(self._skipped - timed), *partial])
            ),
        ]

    @staticmethod
    def _set_up(device: Device, launch: Launch) -> Run:
        return device.run(launch, checks=False)

    def _warm_up(self, device: Device, launch: Launch) -> Run:
        """It may be set-up too, or the very kernel that is too large to run."""
        run = device.run(launch, checks=False, sample=Sample([0]))
        most = NEEDED_INSTRUCTIONS if self._finishes else _WARM_UP_INSTRUCTIONS
        if run.instructions * launch.workgroups > most:
            self._skipped.add(launch.kernel.display_name)
        elif run.finished and launch.workgroups > 1:
            run = device.run(launch, checks=False, sample=Sample(range(1, launch.workgroups)))
        return run

    def _time(self, device: Device, launch: Launch) -> Run:
        run, workload = capture(device, launch, is_needed=self._finishes)
        if not workload:
            return run

        def is_warm(buffer: Buffer) -> bool:
            """Caches are cold, except for what an earlier launch of this call has touched."""
            allocation = device.allocation_at(buffer.address)
            return self._starts_warm or (allocation is not None and allocation in self._touched)

        replay = Replay(workload, is_warm)
        self._touched |= {device.allocation_at(buffer.address) for buffer in workload.buffers}
        found = describe(workload, replay.run(load_parameters(), self._detail == "lines"))
        if self._detail == "replays":
            found = replace(found, replay=replay)
        elif self._detail == "assembly":
            found = replace(found, assembly=assembly_of(launch.code, launch.kernel.name))
        self._launches.append(found)
        return run
