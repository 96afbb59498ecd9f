"""Hands cases to a child process, and starts a new one when a case kills it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mxfp4_bundle.backends import probe as real_gpu
from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.isolation.process import ChildLostError, Task, deferred, run_in_child
from mxfp4_bundle.problems.mxfp4.shape import LEADERBOARD_SEEDS, Shape, distinct_shapes
from mxfp4_bundle.verify.results import Case, CaseResult, Report


def verify(
    file: Path | str,
    shapes: Sequence[Shape | str] = tuple(LEADERBOARD_SEEDS),
    *,
    seed: int | None = None,
    device: str = "emulator",
    strict: bool = False,
    keep: Path | str | None = None,
    settings: Settings | None = None,
    on_case: Callable[[CaseResult], None] = lambda result: None,
) -> Report:
    """Run a submission against the reference. This runs the file's code: it is no sandbox.

    `device` is "emulator", "gpu" for any GPU, or "auto" for a gfx950 if there is one.
    """
    if device not in ("auto", "emulator", "gpu"):
        raise InputError(f"the device must be auto, emulator or gpu, not {device!r}")
    path, settings = readable_file(file), settings or Settings()
    cases = [
        Case(s, LEADERBOARD_SEEDS.get(s, 0) if seed is None else seed)
        for s in distinct_shapes(shapes)
    ]
    if keep:
        keep = Path(keep).resolve()
        keep.mkdir(parents=True, exist_ok=True)
    if device == "auto":
        device = "gpu" if real_gpu.find_gfx950() else "emulator"
    gpu = None

    def task_for(rest: list[Case]) -> Task:
        if gpu:
            return deferred("mxfp4_bundle.verify.gpu:verify_cases", path, rest, keep, gpu)
        return deferred(
            "mxfp4_bundle.verify.emulated:verify_cases", path, rest, strict, keep, settings
        )

    results: list[CaseResult] = []
    ran_on = "nothing"
    try:
        if device == "gpu":
            gpu = real_gpu.require_gpu("`--device emulator` needs none")
        ran_on = _describe(gpu) if gpu else prepare_emulator()
        for result in _run(task_for, cases, device, settings):
            results.append(result)
            on_case(result)
    except UnjudgedError as error:
        finding = Finding("unsupported", str(error))
        results += [
            CaseResult(case, "unjudged", device, [finding]) for case in cases[len(results) :]
        ]
    return Report(str(file), ran_on, results)


def _describe(gpu: real_gpu.GpuInfo) -> str:
    other = "" if gpu.is_gfx950 else ", which is not a gfx950"
    return f"on {gpu}{other}; only the emulator looks for races, waits and bounds"


def _run(
    task_for: Callable[[list[Case]], Task], cases: list[Case], device: str, settings: Settings
) -> Iterator[CaseResult]:
    while cases:
        limits = settings.limits_for(case.shape for case in cases)
        try:
            for result in run_in_child(task_for(cases), limits, settings.show_output):
                cases = cases[1:]
                yield result
                _stop_after_hang(result)
        except ChildLostError as lost:
            result = CaseResult(cases[0], "fail", device, [lost.finding])
            cases = cases[1:]
            yield result
            _stop_after_hang(result)


def _stop_after_hang(result: CaseResult) -> None:
    """Each hang costs a whole limit, and one is enough to fail the file."""
    if any(finding.kind == "hang" for finding in result.findings):
        raise UnjudgedError(f"not run, because {result.case.shape} hung")
