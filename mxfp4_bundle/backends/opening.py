"""Opens a backend and a file in the child process."""

from pathlib import Path

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.problems.problem import Problem


def open_file(
    path: Path | None, problem: Problem, gpu: GpuInfo | None, settings: Settings
) -> tuple[Backend, Activity]:
    """With no GPU it is the emulator, and with no path the problem's own solution."""
    backend: Backend
    if gpu:
        from mxfp4_bundle.backends.gpu import RealGpu

        backend = RealGpu(gpu)
    else:
        from mxfp4_bundle.backends.emulated import Emulation

        backend = Emulation(settings, torch_may_multiply=not problem.must_multiply)
    problem.prepare(backend)
    if path is None:
        return backend, Activity(result=problem.reference_entry(backend))
    return backend, backend.load(path, problem)
