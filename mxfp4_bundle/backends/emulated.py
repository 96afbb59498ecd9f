"""A process made to look like the leaderboard's runner, with the emulator as its GPU."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.settings import Settings, emulated_gpu
from mxfp4_bundle.backends.submission import add_cause
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.emulator.memory import FILL_BYTE
from mxfp4_bundle.fake_rocm import machine, torch_gpu, triton
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.fake_rocm.emulated_gpu import Runner
from mxfp4_bundle.fake_rocm.streams.clocks import name_of
from mxfp4_bundle.fake_rocm.torch_gpu.backend import Wish
from mxfp4_bundle.fake_rocm.torch_gpu.memory import Aliases, laid_out_like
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
        self._aiter = machine.install(self.gpu, settings.aiter)
        self._undefined = torch_gpu.install(self.gpu)
        self._callers_stream = torch.cuda.Stream(priority=-1)  # of the pool that few files use
        self._installs = InstallGuard(self.gpu.refuse)

    def watch(self, action: Callable[[], Any]) -> Activity:
        with self._recording() as activity:
            try:
                with self._installs.watching():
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
        with self._recording() as activity, self._installs.watching():
            yield
        if activity.is_cut_short:
            raise UnjudgedError(activity.findings[-1].message)

    @contextlib.contextmanager
    def _recording(self) -> Iterator[Activity]:
        """The GPU is idle at both ends, and the harness's own work between goes unrecorded."""
        self.gpu.queues.settle()
        self.gpu.activity = Activity()
        try:
            yield self.gpu.activity
        finally:
            self.gpu.queues.settle()
            self.gpu.activity = Activity()
            torch.cuda.set_stream(torch.cuda.default_stream())

    def load(self, path: Path, problem: Problem) -> Activity:
        self._aiter.serve_runners_path_to(path)
        return super().load(path, problem)

    def call(self, entry: Entry, inputs: Any, schedule: int = 0) -> Activity:
        self.gpu.device.schedule = schedule
        activity = super().call(entry, inputs)
        self.gpu.device.schedule = 0
        for what in activity.gemm_stand_ins:
            if self._torch_may_multiply:
                activity.notes.append(f"{what} ran on the CPU, and no kernel of its was checked")
            else:
                message = f"the product was computed on the CPU, by {what}"
                activity.findings.append(Finding("unsupported", message))
                activity.is_cut_short = True
        return activity

    def on_callers_stream(self, entry: Entry) -> Entry:
        def call(inputs: Any) -> Any:
            with self._callers_stream:
                result = entry(inputs)
            for stream, work in self.gpu.queues.strays(self._callers_stream.cuda_stream):
                message = (
                    f"{work.name} ran on {name_of(stream)}, which the caller's stream does not "
                    "wait for; launch it on the current stream (`problem.queue` in a HIP variant)"
                )
                self.gpu.add(Finding("launch", message, where=work.where))
            return result

        return call

    def copy_of(self, values: torch.Tensor, role: Role) -> torch.Tensor:
        is_defined = role.padding is None and not self._undefined.is_in(self.readable(values))
        wish = Wish(is_defined, role.name, role.is_read_only)
        like = role.placed(values)
        storage = self._undefined.memory.allocated(storage_bytes(like), wish).untyped_storage()
        tensor = laid_out_like(like, storage, values.dtype)
        if not values.is_meta:  # which stands for zeros
            self.overwrite(tensor, values, role)
        return tensor

    def overwrite(self, tensor: torch.Tensor, values: torch.Tensor, role: Role) -> None:
        old, new = (self.readable(role.bytes_of(each)) for each in (tensor, values))
        old.copy_(new)
        if role.padding is not None:
            self._undefined.set(old, role.padding.view(-1))
        elif not role.is_read_only:
            self._undefined.set(
                old, self._undefined.shadow(new) if self._undefined.is_in(new) else None
            )

    def readable(self, tensor: torch.Tensor) -> torch.Tensor:
        return Aliases()(tensor)

    def is_owed_to_a_kernel(self, tensor: torch.Tensor, call: Activity) -> bool:
        return self._undefined.memory.allocation_of(tensor) in call.owed_to_kernels

    def undefined(self, tensor: torch.Tensor) -> torch.Tensor | None:
        is_known = self._settings.checks and self._undefined.is_in(alias := self.readable(tensor))
        return self._undefined.shadow(alias) != 0 if is_known else None

    def explain_undefined(self, element: torch.Tensor) -> Finding | None:
        return self._undefined.origin_of(self.readable(element)).cause

    @contextlib.contextmanager
    def filled_with(self, byte: int) -> Iterator[None]:
        self.gpu.device.set_fill_byte(byte)
        try:
            yield
        finally:
            self.gpu.device.set_fill_byte(FILL_BYTE)
