"""Opens a backend and a file in the child process."""

from pathlib import Path

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.clean_room import CleanRoom
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.problems.problem import Problem


def open_backend(problem: Problem, gpu: GpuInfo | None, settings: Settings) -> Backend:
    """With no GPU it is the emulator."""
    backend: Backend
    if gpu:
        from mxfp4_bundle.backends.gpu import RealGpu

        backend = RealGpu(gpu)
    else:
        from mxfp4_bundle.backends.emulated import Emulation

        backend = Emulation(settings, torch_may_multiply=not problem.must_multiply)
    problem.prepare(backend)
    return backend


def open_file(
    path: Path | None, problem: Problem, gpu: GpuInfo | None, settings: Settings
) -> tuple[Backend, Activity]:
    """With no path, it is the problem's own solution."""
    is_exposed = path and problem.shares_its_reference
    clean_room = CleanRoom(problem, gpu, settings) if is_exposed else None
    backend = open_backend(problem, gpu, settings)
    backend.clean_room = clean_room
    if path is None:
        return backend, Activity(result=problem.reference_entry(backend))
    return backend, backend.load(path, problem)
