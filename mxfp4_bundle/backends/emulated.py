"""A process made to look like the leaderboard's runner, with the emulator as its GPU."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.backends.submission import explain
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator import Device
from mxfp4_bundle.emulator.memory import POISON
from mxfp4_bundle.fake_rocm import machine, torch_gpu, triton
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu, Runner
from mxfp4_bundle.isolation.installs import InstallGuard
from mxfp4_bundle.problems.problem import Entry, Problem
from mxfp4_bundle.problems.trial import Role, storage_bytes


class Emulation(Backend):
    name, torch_device = "emulator", "cpu"

    def __init__(
        self, settings: Settings, runner: Runner | None = None, torch_may_multiply: bool = False
    ) -> None:
        self._settings, self._torch_may_multiply = settings, torch_may_multiply
        self.gpu = emulated_gpu(settings, runner)
        self.gpu.is_output_hidden = not settings.show_output
        self.memory, self._aiter = machine.install(self.gpu, settings.aiter)
        self._installs = InstallGuard(self.gpu.refuse)

    def watch(self, action: Callable[[], Any]) -> Activity:
        activity = self.gpu.begin()
        try:
            with torch_gpu.active(self.memory), self._installs.watching():
                activity.result = action()
        except BaseException as error:  # SystemExit is a fault of the file's too
            if not activity.is_cut_short:
                add_cause(activity.findings, error)
            activity.is_cut_short = True
        if any(f.is_error and f.kind != "unsupported" for f in activity.findings):
            triton.note_version(self.gpu)
        return activity

    @contextlib.contextmanager
    def referencing(self) -> Iterator[None]:
        activity = self.gpu.begin()
        with torch_gpu.active(self.memory), self._installs.watching():
            yield
        if activity.is_cut_short:
            raise UnjudgedError(activity.findings[-1].message)

    def load(self, path: Path, problem: Problem) -> Activity:
        self._aiter.serve_runners_path_to(path)
        return super().load(path, problem)

    def call(self, entry: Entry, inputs: Any, schedule: int = 0) -> Activity:
        self.gpu.device.schedule = schedule
        activity = super().call(entry, inputs)
        self.gpu.device.schedule = 0
        for what in activity.gemm_stand_ins:
            if self._torch_may_multiply:
                self.gpu.note(f"{what} ran on the CPU, and no kernel of its was checked")
            else:
                self.gpu.report("unsupported", f"the product was computed on the CPU, by {what}")
        return activity

    def on_callers_stream(self, entry: Entry) -> Entry:
        return self.gpu.queues.on_callers_stream()(entry)

    def copy_of(self, values: torch.Tensor, role: Role) -> torch.Tensor:
        is_defined = role.padding is None and not self.memory.has_junk(values)
        tensor = self.memory.moved(values, role.name, is_defined, role.is_read_only)
        if not is_defined:
            self.overwrite(tensor, values, role)
        return tensor

    def overwrite(self, tensor: torch.Tensor, values: torch.Tensor, role: Role) -> None:
        super().overwrite(tensor, values, role)
        shadow = self.memory.shadow(storage_bytes(tensor))
        if role.padding is not None:
            shadow.copy_(role.padding.view(-1))
        elif not role.is_read_only:
            shadow.copy_(self.memory.shadow(storage_bytes(values)))

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return self.memory.is_on_gpu(tensor)

    def undefined(self, tensor: torch.Tensor) -> torch.Tensor | None:
        is_known = self._settings.checks and self.memory.has_junk(tensor)
        return self.memory.shadow(tensor) != 0 if is_known else None

    def explain_undefined(self, element: torch.Tensor) -> Finding | None:
        return self.memory.explain_junk(element)

    @contextlib.contextmanager
    def poisoned_with(self, byte: int) -> Iterator[None]:
        self.gpu.device.set_poison(byte)
        try:
            yield
        finally:
            self.gpu.device.set_poison(POISON)


def emulated_gpu(settings: Settings, runner: Runner | None = None) -> EmulatedGpu:
    device = Device(settings.max_instructions)
    device.breakpoint = settings.breakpoint
    gpu = EmulatedGpu(device, runner or functools.partial(Device.run, checks=settings.checks))
    gpu.accepted = settings.accepted
    return gpu


def add_cause(findings: list[Finding], error: BaseException) -> None:
    """A failed build was a warning while the file might yet have caught it."""
    if (warning := getattr(error, "finding", None)) in findings:
        findings.remove(warning)
        findings.append(replace(warning, severity="error"))
    else:
        findings.append(explain(error))
