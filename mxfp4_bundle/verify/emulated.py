"""Verifies cases on the emulator. This runs in the child process."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.backends.emulated import Emulation
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.findings import Finding, fold, judge
from mxfp4_bundle.fake_rocm.emulated_gpu import Activity
from mxfp4_bundle.problems.mxfp4.shape import Shape
from mxfp4_bundle.verify import outputs
from mxfp4_bundle.verify.later_calls import LaterCalls
from mxfp4_bundle.verify.results import Case, CaseResult, LaunchSummary

_SCALAR_SCALE = re.compile(r"v_mfma_scale\w+ (?:[^,]+, ){4}(?:v\d+, )?[s\d]")
_OUTPUT_KINDS = ("mismatch", "unwritten-output", "uninitialized")


def verify_cases(
    path: Path, cases: list[Case], strict: bool, keep: Path | None, settings: Settings
) -> Iterator[CaseResult]:
    emulation = Emulation(path, settings)
    imported = _blame_build(emulation.load())
    for case in cases:
        if imported.result is None:
            yield CaseResult(
                case, judge(imported.findings, strict), "emulator", _polished(imported.findings)
            )
        else:
            yield _verify_case(emulation, imported, case, strict, keep)


def _verify_case(
    emulation: Emulation, imported: Activity, case: Case, strict: bool, keep: Path | None
) -> CaseResult:
    problem = reference.Problem.generate(case.shape, case.seed)
    inputs, expected = emulation.upload(problem), problem.expected()
    later = LaterCalls(emulation, imported.result, problem, inputs, case.seed)
    call = _blame_build(emulation.call(imported.result, (*inputs,)))
    if keep:
        _keep(keep, emulation.path.stem, case, problem, call)
    findings, mismatches = imported.findings + call.findings, 0
    # What follows from something that is not modelled is no evidence either way.
    if not call.is_cut_short and not imported.is_cut_short:
        faults, mismatches = _check_output(emulation, call, expected, case.shape)
        findings += faults
        findings += outputs.check_inputs(inputs, problem.arguments, findings)
    call.result = None

    if judge(findings, strict=False) == "pass":
        findings += later.check(expected, findings)
    if branches := [branch for _, run in call.launches for branch in run.junk_branches]:
        findings = _blame_branches(later, branches, findings) + findings
    launches = [
        LaunchSummary(
            launch.kernel.display_name,
            launch.grid,
            launch.block,
            run.instructions,
            launch.kernel.spills,
        )
        for launch, run in call.launches
    ]
    return CaseResult(
        case,
        judge(findings, strict),
        "emulator",
        _polished(findings),
        mismatches,
        launches,
        imported.notes + call.notes + (_scalar_scale_notes(call) if mismatches else []),
    )


def _check_output(
    emulation: Emulation, call: Activity, expected: torch.Tensor, shape: Shape
) -> tuple[list[Finding], int]:
    if finding := outputs.check_form(call.result, expected):
        return [finding], expected.numel()
    output = call.result.detach()
    wrong = reference.is_wrong(output, expected)
    junk = emulation.memory.shadow(output) != 0
    findings = _explain_junk(emulation, output, junk)
    if (wrong & ~junk).any():
        findings.append(
            Finding("mismatch", outputs.describe_mismatch(wrong & ~junk, output, expected))
        )
    if not findings and sum(run.products for _, run in call.launches) < shape.m * shape.n * shape.k:
        reason = (
            "its kernels ran too few instructions" if call.launches else "it launched no kernel"
        )
        findings.append(Finding("unsupported", f"the call did not multiply on the GPU: {reason}"))
    elif not emulation.memory.is_on_gpu(output):
        findings.append(outputs.NOT_ON_GPU)
    return findings, int(wrong.sum())


def _scalar_scale_notes(call: Activity) -> list[str]:
    listings = (launch.code.listing for launch, _ in call.launches)
    if not any(_SCALAR_SCALE.match(each.text) for listing in listings for each in listing):
        return []
    return [
        "a scaled MFMA takes a scale from a scalar register or a constant, where the hardware "
        "reads bits 30:23 and not a byte; put it in a vector register"
    ]


def _explain_junk(emulation: Emulation, output: torch.Tensor, junk: torch.Tensor) -> list[Finding]:
    """Traces some of the output's undefined elements back to their loads."""
    places = junk.nonzero()
    causes = [
        emulation.memory.explain_junk(output[row, column])
        for row, column in places[:: max(1, len(places) // 16)].tolist()
    ]
    elements = outputs.describe_elements(junk) if causes else ""
    findings = {
        cause.where: replace(
            cause,
            message=f"{cause.message}; it reaches the output, where {elements} are undefined",
        )
        for cause in reversed(causes)
        if cause
    }
    unwritten = [Finding("unwritten-output", f"nothing wrote {elements}")] if None in causes else []
    return [*findings.values(), *unwritten]


def _blame_branches(
    later: LaterCalls, branches: list[Finding], findings: list[Finding]
) -> list[Finding]:
    verdict = judge(findings, strict=False)
    if verdict != "fail":
        return later.blame_branches(branches, was_right=True) if verdict == "pass" else []
    # Other junk cannot mend a fault of another kind, and a second hang would cost a second limit.
    may_mend = all(f.kind in _OUTPUT_KINDS for f in findings if f.severity == "error")
    proven = later.blame_branches(branches, was_right=False) if may_mend else []
    return proven or [replace(branch, severity="warning") for branch in branches]  # a likely cause


def _blame_build(activity: Activity) -> Activity:
    """Tells a failed build once, at the compiler's line."""
    findings = activity.findings
    builds = [f for f in findings if (f.kind, f.severity) == ("crash", "warning")]
    if builds and "Error building extension" in findings[-1].message:
        findings.remove(builds[-1])
        findings[-1] = replace(builds[-1], severity="error")
    return activity


def _polished(findings: list[Finding]) -> list[Finding]:
    advice = "--max-instructions raises it"
    return fold(
        replace(f, message=f"{f.message}; {advice}") if f.kind == "hang" else f for f in findings
    )


def _keep(folder: Path, stem: str, case: Case, problem: reference.Problem, call: Activity) -> None:
    outputs.keep_arrays(folder, case.shape, problem.arguments, call.result)
    for launch, _ in call.launches:
        code, kernel = launch.code, re.split(r"[<(]", launch.kernel.display_name)[0]
        # Many shapes share a module of many kernels. The digest tells two builds apart.
        name = f"{case.shape}-{kernel or 'kernel'}" if len(code.kernels) == 1 else stem
        name = re.sub(r"[^\w-]+", "_", name)[:150]
        shutil.copyfile(code.assembly, folder / f"{name}.{code.assembly.parent.name[:8]}.s")
