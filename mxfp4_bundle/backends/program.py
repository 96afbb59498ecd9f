"""The emulated GPU with no problem: whatever a program does on it is checked."""

import contextlib
from dataclasses import replace

from mxfp4_bundle.backends.emulated import add_cause, emulated_gpu
from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base.findings import fold
from mxfp4_bundle.fake_rocm import machine, patching, torch_gpu
from mxfp4_bundle.fake_rocm.activity import Activity

DEFAULT_SCHEDULE = 2  # a shuffle, since a program is run only once


class Program:
    """From its creation until `close`, this process sees the GPU."""

    def __init__(self, settings: Settings, schedule: int = DEFAULT_SCHEDULE) -> None:
        self.ran_on = prepare_emulator(settings)
        self.gpu = emulated_gpu(settings)
        self.gpu.runs_a_program, self.gpu.device.schedule = True, schedule
        memory, _ = machine.install(self.gpu, settings.aiter)
        self._held = contextlib.ExitStack()
        self._held.callback(patching.undo)
        self._held.enter_context(torch_gpu.active(memory))

    def close(self) -> None:
        self._held.close()

    def take(self, error: BaseException | None = None) -> Activity:
        """What has happened since this was last called, which `error` may have ended.

        An error counts as a finding only if it comes of a failed build or of what is not modelled.
        """
        activity = self.gpu.activity
        self.gpu.begin()
        if error and not activity.is_cut_short:
            findings = list(activity.findings)
            add_cause(findings, error)
            is_missing = (
                isinstance(error, ModuleNotFoundError) and "FlyDSL" not in findings[-1].message
            )
            if hasattr(error, "finding") or (findings[-1].kind == "unsupported" and not is_missing):
                activity.findings = findings
        for what in activity.gemm_stand_ins:
            if not what.startswith("torch."):
                activity.notes.append(f"a product was computed on the CPU, by {what}")
        schedule = self.gpu.device.schedule or None
        activity.findings = [
            replace(f, schedule=schedule) if f.kernel and f.kind.endswith("-race") else f
            for f in fold(activity.findings)
        ]
        return activity
