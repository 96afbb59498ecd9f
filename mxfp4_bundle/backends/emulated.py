"""A process made to look like the leaderboard's runner, with the emulator as its GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.backends.submission import Entry, explain, load_entry
from mxfp4_bundle.emulator import Device
from mxfp4_bundle.fake_rocm import aiter, hip, torch_cuda, triton
from mxfp4_bundle.fake_rocm.emulated_gpu import Activity, EmulatedGpu, Runner
from mxfp4_bundle.fake_rocm.refusal import Refusal
from mxfp4_bundle.fake_rocm.tensors import TensorMemory
from mxfp4_bundle.isolation.installs import InstallGuard


class Emulation:
    """There can be only one in a process, because it patches torch."""

    def __init__(self, path: Path, settings: Settings, runner: Runner = Device.run) -> None:
        self.path = path
        self.gpu = EmulatedGpu(Device(settings.max_instructions), runner)
        self.memory = TensorMemory(self.gpu)
        torch_cuda.install(self.memory)
        hip.install(self.gpu, path)
        refuse = Refusal(self.gpu, path)
        aiter.install(self.memory, refuse, settings.aiter, path)
        triton.install(self.gpu, refuse, path)
        self._installs = InstallGuard(refuse)

    def load(self) -> Activity:
        """Import the file. The result is its entry point, or None if the import failed."""
        return self._watch(lambda: load_entry(self.path))

    def call(self, entry: Entry, inputs: tuple[torch.Tensor, ...]) -> Activity:
        activity = self._watch(lambda: entry(inputs))
        for what in dict.fromkeys(activity.gemm_stand_ins):
            self.gpu.report("unsupported", f"the product was computed on the CPU, by {what}")
        return activity

    def upload(self, problem: reference.Problem) -> tuple[torch.Tensor, ...]:
        """The problem's arguments in device memory, with the scales' padding undefined."""
        *matrices, scales = problem.arguments
        inputs = [
            self.memory.moved(t, name, is_input=True)
            for name, t in zip(reference.ARGUMENT_NAMES, matrices, strict=False)
        ]
        inputs.append(
            self.memory.moved(scales, reference.ARGUMENT_NAMES[-1], defined=False, is_input=True)
        )
        inputs[-1].view(torch.uint8).copy_(scales.view(torch.uint8))
        padding = reference.shuffle_scales(torch.zeros_like(problem.b_scales), padding=0xFF)
        self.memory.shadow(inputs[-1]).copy_(padding.view(torch.int8))
        return tuple(inputs)

    def _watch(self, action: Callable[[], Any]) -> Activity:
        activity = self.gpu.activity = Activity()
        try:
            with self.memory.active(), self._installs.watching():
                activity.result = action()
        except BaseException as error:  # SystemExit is a fault of the file's too
            if not activity.is_cut_short:
                activity.findings.append(explain(error, self.path))
            activity.is_cut_short = True
        if any(f.severity == "error" and f.kind != "unsupported" for f in activity.findings):
            triton.note_version(self.gpu)
        return activity
