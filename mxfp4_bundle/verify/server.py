"""Verifies one case after another. This runs in the child process."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.backends.opening import open_file
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.settings import Settings
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.findings import Finding, fold, judge
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.isolation.worker import Last
from mxfp4_bundle.problems.problem import Case, Problem
from mxfp4_bundle.verify.keeping import keep_call
from mxfp4_bundle.verify.later_calls import Calls
from mxfp4_bundle.verify.outcome import CallOutcome
from mxfp4_bundle.verify.results import CaseResult, LaunchSummary

_SCALAR_SCALE = re.compile(r"v_mfma_scale\w+ (?:[^,]+, ){4}(?:v\d+, )?[s\d]")
_OUTPUT_KINDS = ("mismatch", "unwritten-output", "uninitialized")


def serve(
    path: Path,
    problem: Problem,
    gpu: GpuInfo | None,
    settings: Settings,
    strict: bool,
    keep: Path | None,
) -> Callable[[Case], CaseResult | Last]:
    backend, imported = open_file(path, problem, gpu, settings)

    def answer(case: Case) -> CaseResult | Last:
        result = CaseResult(case, "unjudged", backend.name, [])
        if imported.result is not None and not imported.is_cut_short:
            try:
                calls = Calls(backend, imported.result, problem.trial(case, backend), case)
                result = _judge_calls(backend, calls, result, path, keep)
            except UnjudgedError as error:
                result = replace(result, findings=[Finding("unsupported", str(error))])
        findings = fold(map(_with_advice, imported.findings + result.findings))
        notes = imported.notes + imported.shown + result.notes
        result = replace(result, verdict=judge(findings, strict), findings=findings, notes=notes)
        return Last(result) if backend.is_spoiled else result

    return answer


def _judge_calls(
    backend: Backend, calls: Calls, blank: CaseResult, path: Path, keep: Path | None
) -> CaseResult:
    first = calls.first
    if keep and not backend.is_spoiled:
        keep_call(keep, path.stem, blank.case, first)
    findings = first.findings + first.undefined + _mismatch(first)
    if judge(findings) == "pass":
        findings += calls.later_findings()
    if keep and calls.failed and not backend.is_spoiled:
        keep_call(keep, path.stem, blank.case, calls.failed)
    if branches := [branch for _, run in first.call.launches for branch in run.undefined_branches]:
        findings = _blame_branches(calls, branches, findings) + findings
    launches = [
        LaunchSummary(
            launch.kernel.display_name,
            launch.grid,
            launch.block,
            run.instructions,
            launch.kernel.spills,
        )
        for launch, run in first.call.launches
    ]
    notes = first.call.notes + (_scalar_scale_notes(first.call) if first.wrong_count else [])
    notes += first.call.shown
    if backend.name == "gpu" and first.trial.author:
        notes.append(f"the reference was {first.trial.author}")
    return replace(
        blank, findings=findings, mismatches=first.wrong_count, launches=launches, notes=notes
    )


def _mismatch(outcome: CallOutcome) -> list[Finding]:
    if not outcome.mismatch:
        return []
    cause = outcome.trial.explain(outcome.output)
    return [Finding("mismatch", ". ".join(filter(None, [outcome.mismatch.message, cause])))]


def _scalar_scale_notes(call: Activity) -> list[str]:
    listings = (launch.code.instructions_of(launch.kernel.name) for launch, _ in call.launches)
    if not any(_SCALAR_SCALE.match(each.text) for listing in listings for each in listing):
        return []
    return [
        "a scaled MFMA takes a scale from a scalar register or a constant, where the hardware "
        "reads bits 30:23 and not a byte; put it in a vector register"
    ]


def _blame_branches(
    calls: Calls, branches: list[Finding], findings: list[Finding]
) -> list[Finding]:
    verdict = judge(findings)
    if verdict != "fail":
        return calls.blame_branches(branches, was_right=True) if verdict == "pass" else []
    # Other bits cannot mend a fault of another kind, and a second hang would cost a second limit.
    may_mend = all(f.kind in _OUTPUT_KINDS for f in findings if f.is_error)
    proven = calls.blame_branches(branches, was_right=False) if may_mend else []
    return proven or [replace(branch, severity="warning") for branch in branches]  # a likely cause


def _with_advice(finding: Finding) -> Finding:
    if finding.kind != "hang":
        return finding
    return replace(finding, message=f"{finding.message}; --max-instructions raises it")
