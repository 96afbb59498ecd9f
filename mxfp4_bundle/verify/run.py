"""Hands a file's cases to a child process."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mxfp4_bundle.backends import probe
from mxfp4_bundle.backends.settings import Settings, prepare_emulator
from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.base.findings import Finding, judge
from mxfp4_bundle.isolation.worker import Worker
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.problem import OpProblem
from mxfp4_bundle.problems.problem import Case, Problem
from mxfp4_bundle.verify.results import CaseResult, Report


def verify(
    file: Path | str,
    shapes: Sequence[OpSize | str] | None = None,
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
    problem = OpProblem.for_file(readable_file(file), shapes or ())
    cases = problem.tests if shapes is None else problem.cases(shapes)
    return verify_cases(
        file, problem, cases, settings or Settings(), seed, device, strict, keep, on_case
    )


def verify_cases(
    file: Path | str,
    problem: Problem,
    cases: Sequence[Case],
    settings: Settings,
    seed: int | None = None,
    device: str = "emulator",
    strict: bool = False,
    keep: Path | str | None = None,
    on_case: Callable[[CaseResult], None] = lambda result: None,
) -> Report:
    if device not in ("auto", "emulator", "gpu"):
        raise InputError(f"the device must be auto, emulator or gpu, not {device!r}")
    path = readable_file(file)
    if seed is not None:
        cases = list(dict.fromkeys(replace(case, seed=seed) for case in cases))
    if keep:
        keep = Path(keep).resolve()
        keep.mkdir(parents=True, exist_ok=True)
    if device == "auto":
        device = "gpu" if probe.find_gfx950() else "emulator"

    def failed(case: Case, finding: Finding) -> CaseResult:
        return CaseResult(case, judge([finding]), device, [finding])

    try:
        gpu = probe.require_gpu("`--device emulator` needs none") if device == "gpu" else None
        ran_on = _describe(gpu) if gpu else prepare_emulator(settings)
    except UnjudgedError as error:
        excuse = Finding("unsupported", str(error))
        return Report(str(file), "nothing", [failed(case, excuse) for case in cases])

    results, doubt = [], problem.doubt_about(path)
    with Worker(
        "mxfp4_bundle.verify.server:serve",
        *(path, problem, gpu, settings, strict, keep),
        limits=settings.limits_for(problem, cases),
        show_output=settings.show_output,
    ) as worker:
        for result in worker.answers(cases, failed):
            if doubt and result.verdict != "pass":
                result = replace(result, verdict="unjudged", findings=[doubt])
            results.append(result)
            on_case(result)
    if (stop := settings.breakpoint) and not any(map(stop.is_shown_in, (r.notes for r in results))):
        results[0].notes.append(stop.miss)
    return Report(str(file), ran_on, results)


def _describe(gpu: probe.GpuInfo) -> str:
    other = "" if gpu.is_gfx950 else ", which is not a gfx950"
    return f"on {gpu}{other}; only the emulator looks for races, waits and bounds"
