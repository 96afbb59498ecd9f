"""Makes one call, and judges what it returned and what it left in its inputs."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch

from mxfp4_bundle.backends.backend import Backend
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.problems.elements import describe_elements
from mxfp4_bundle.problems.problem import Entry, OnCallersStream
from mxfp4_bundle.problems.trial import (
    Mismatch,
    Trial,
    cloned,
    named_tensors,
    storage_bytes,
    tensors_of,
)

_TRACED_ELEMENTS = 16
_LARGEST_COPY, _SUMMED_BYTES = 1 << 26, 512  # of a larger input, only sums are kept


@dataclass
class CallOutcome:
    trial: Trial
    call: Activity
    schedule: int
    findings: list[Finding]  # apart from the values of the result
    output: Any = None  # a copy, so that the file's own is not kept alive
    mismatch: Mismatch | None = None
    undefined: list[Finding] = field(default_factory=list)  # what left such bits in the result
    wrong_count: int = 0

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_error]

    @property
    def is_wrong(self) -> bool:
        return bool(self.mismatch or self.undefined)

    @property
    def is_right(self) -> bool:
        return not self.errors and not self.is_wrong

    @property
    def complaint(self) -> str:
        return self.mismatch.message if self.mismatch else self.undefined[0].message

    @property
    def wrong_elements(self) -> str:
        return self.mismatch.elements if self.mismatch else f"{self.wrong_count:,} elements"


def make_call(
    backend: Backend, entry: Entry, trial: Trial, inputs: Any, schedule: int = 0
) -> CallOutcome:
    """Calls the entry once, and judges it. `inputs` are the trial's, on the backend."""
    tensors = tensors_of(inputs)
    guarded = [
        (role.name, tensor, _fingerprint(backend.readable(tensor)))
        for role, tensor in zip(trial.roles(inputs), tensors, strict=True)
        if role.is_read_only
    ]
    if isinstance(entry, OnCallersStream):
        entry = backend.on_callers_stream(entry)
    call = backend.call(entry, inputs, schedule)
    output, call.result = call.result, None
    outcome = CallOutcome(trial, call, schedule, list(call.findings))
    # What follows from something that is not modelled is no evidence either way.
    if call.is_cut_short:
        return outcome
    _judge_output(backend, outcome, output)
    if all(finding.kind != "input-modified" for finding in call.findings):
        outcome.findings += [
            Finding("input-modified", f"{name} holds other values after the call")
            for name, tensor, before in guarded
            if not before.matches(backend.readable(tensor))
        ]
    return outcome


def _judge_output(backend: Backend, outcome: CallOutcome, output: Any) -> None:
    tensors = dict(named_tensors(output))
    masks = {
        name: mask for name, t in tensors.items() if (mask := backend.undefined(t)) is not None
    }
    mismatch = outcome.trial.compare(output)
    outcome.output = cloned(output)
    outcome.wrong_count = mismatch.count if mismatch else 0
    if mismatch and mismatch.is_of_form:
        outcome.findings.append(Finding("mismatch", mismatch.message))
        return
    for name, mask in masks.items():
        outcome.undefined += _trace(backend, f"the output{name}", tensors[name], mask)
    if masks and not mismatch and not outcome.trial.least_products:
        # A problem's own check may look at only a part of what is returned.
        outcome.findings += [replace(f, severity="warning") for f in outcome.undefined]
        outcome.undefined = []
    if masks and mismatch:  # only a check that counts elements can leave some out
        mismatch = outcome.trial.compare(output, masks.get("")) if mismatch.count else None
    outcome.mismatch = mismatch
    is_on_host = tensors and not any(
        each.device.type == backend.gpu_type for each in tensors.values()
    )
    if not outcome.is_wrong and (idleness := _idleness(backend, outcome, output)):
        outcome.findings.append(Finding("unsupported", idleness))
    elif is_on_host:
        outcome.findings.append(Finding("mismatch", "returned a tensor that is not on the GPU"))


def _idleness(backend: Backend, outcome: CallOutcome, output: Any) -> str | None:
    """Why a right result owes nothing to an emulated kernel, if so. It then proves nothing."""
    launches, least = outcome.call.launches, outcome.trial.least_products
    if backend.name != "emulator":
        return None
    job = "multiply" if least else "compute its result"
    if not launches:
        return f"the call did not {job} on the GPU: it launched no kernel"
    if sum(run.products for _, run in launches) < least:
        return f"the call did not {job} on the GPU: its kernels ran too few instructions"
    on_gpu = [tensor for tensor in tensors_of(output) if tensor.is_cuda and tensor.numel()]
    if on_gpu and not any(backend.is_owed_to_a_kernel(each, outcome.call) for each in on_gpu):
        return f"the call did not {job} on the GPU: its result owes nothing to its kernels"
    return None


def _trace(backend: Backend, name: str, output: torch.Tensor, mask: torch.Tensor) -> list[Finding]:
    """Traces some of an output's undefined elements back to their loads."""
    places = mask.nonzero()
    sample = places[:: max(1, len(places) // _TRACED_ELEMENTS)].tolist()
    causes = [backend.explain_undefined(output.detach()[*place]) for place in sample]
    elements = describe_elements(mask)
    findings = {
        cause.where: replace(
            cause,
            message=f"{cause.message}; it reaches {name}, where {elements} are undefined",
            accepted=False,  # it is no longer a matter of a rule
        )
        for cause in reversed(causes)
        if cause
    }
    unwritten = [Finding("unwritten-output", f"nothing wrote {elements}")] if None in causes else []
    return [*findings.values(), *unwritten]


@dataclass(frozen=True)
class _Fingerprint:
    layout: tuple[Any, ...]
    words: torch.Tensor

    def matches(self, tensor: torch.Tensor) -> bool:
        return self.layout == _layout(tensor) and torch.equal(self.words, _words(tensor))


def _fingerprint(tensor: torch.Tensor) -> _Fingerprint:
    return _Fingerprint(_layout(tensor), _words(tensor).clone())


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset()


def _words(tensor: torch.Tensor) -> torch.Tensor:
    data = storage_bytes(tensor)
    if len(data) > _LARGEST_COPY and len(data) % _SUMMED_BYTES == 0:
        return data.view(torch.int64).view(-1, _SUMMED_BYTES // 8).sum(1)
    return data if len(data) % 8 else data.view(torch.int64)
