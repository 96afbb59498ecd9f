"""Verifies cases on a real GPU. This runs in the child process."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.backends.gpu import RealRun, StoppedError, copied
from mxfp4_bundle.backends.probe import GpuInfo
from mxfp4_bundle.backends.submission import Entry
from mxfp4_bundle.base.findings import Finding, judge
from mxfp4_bundle.verify import outputs
from mxfp4_bundle.verify.results import Case, CaseResult
from mxfp4_bundle.verify.reuse import ReusedInputs


def verify_cases(
    path: Path, cases: list[Case], keep: Path | None, gpu: GpuInfo
) -> Iterator[CaseResult]:
    run = RealRun(path, gpu)
    try:
        entry = run.load()
    except StoppedError as stop:
        yield from (_result(case, stop.findings) for case in cases)
        return
    for case in cases:
        try:
            result = _verify_case(run, entry, case, keep)
        except StoppedError as stop:
            yield _result(case, stop.findings)
            return  # a fault spoils the GPU's context, so the next case gets a new process
        yield result


def check_output(output: Any, expected: torch.Tensor) -> tuple[list[Finding], int]:
    """What is wrong with a call's result, and in how many elements."""
    if finding := _check_form(output, expected):
        return [finding], expected.numel()
    wrong = reference.is_wrong(output.detach(), expected)
    if not wrong.any():
        return [], 0
    message = outputs.describe_mismatch(wrong, output.detach(), expected)
    return [Finding("mismatch", message)], int(wrong.sum())


def _check_form(output: Any, expected: torch.Tensor) -> Finding | None:
    finding = outputs.check_form(output, expected)
    if not finding and output.device != expected.device:
        return outputs.NOT_ON_GPU
    return finding


def _result(case: Case, findings: list[Finding], **details: Any) -> CaseResult:
    return CaseResult(case, judge(findings, strict=False), "gpu", findings, **details)


def _verify_case(run: RealRun, entry: Entry, case: Case, keep: Path | None) -> CaseResult:
    problem = run.problem(case.shape, case.seed)
    inputs = copied(problem.arguments)
    reused = ReusedInputs(inputs)
    with run.watching():
        output = entry((*inputs,))
    # Only now, or an output that was never written could lie where the right values just did.
    expected, author = run.expected(problem)
    if keep:
        outputs.keep_arrays(keep, case.shape, problem.arguments, output)
    findings, mismatches = check_output(output, expected)
    findings += outputs.check_inputs(inputs, problem.arguments)
    if not findings:
        del output
        findings = _call_again(run, entry, problem, case.seed, reused, expected)
    return _result(case, findings, mismatches=mismatches, notes=[f"the reference was {author}"])


def _call_again(
    run: RealRun,
    entry: Entry,
    first: reference.Problem,
    seed: int,
    reused: ReusedInputs,
    first_expected: torch.Tensor,
) -> list[Finding]:
    """With new values at the same addresses, and then with -A elsewhere."""
    varied = first.varied(seed + 1)
    inputs = reused.holding(varied)
    with run.watching():
        output = entry(inputs)
    expected, _ = run.expected(varied)
    if finding := _check_form(output, expected):
        return [finding]
    if (wrong := reference.is_wrong(output, expected)).any():
        return [outputs.stale_result(wrong, output, first_expected)]

    inputs = copied((-first.a, *first.arguments[1:]))
    with run.watching():
        output = entry(inputs)
    if finding := _check_form(output, first_expected):
        return [finding]
    wrong = reference.is_wrong(output, -first_expected)
    return [outputs.stale_elsewhere(wrong)] if wrong.any() else []
