"""Compares what a call returned, and what it left in its inputs, with what it should have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mxfp4_bundle import mxfp4 as reference
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.problems.mxfp4.shape import Shape

_EXAMPLES = 3
NOT_ON_GPU = Finding("mismatch", "returned a tensor that is not on the GPU")


def check_form(output: Any, expected: torch.Tensor) -> Finding | None:
    wanted = f"a bfloat16 tensor of size {list(expected.shape)}"
    if not isinstance(output, torch.Tensor):
        return Finding("mismatch", f"returned {type(output).__name__}, not {wanted}")
    if output.shape != expected.shape or output.dtype != expected.dtype:
        return Finding(
            "mismatch", f"returned {output.dtype} of size {list(output.shape)}, not {wanted}"
        )
    return None


def describe_elements(marked: torch.Tensor) -> str:
    rows, columns = (_spans(marked.any(axis).nonzero().flatten().tolist()) for axis in (1, 0))
    return f"{int(marked.sum()):,} of {marked.numel():,} elements (rows {rows}; columns {columns})"


def describe_mismatch(wrong: torch.Tensor, output: torch.Tensor, expected: torch.Tensor) -> str:
    examples = (
        f"[{row}, {column}] is {float(output[row, column]):g}, not {float(expected[row, column]):g}"
        for row, column in wrong.nonzero()[:_EXAMPLES].tolist()
    )
    text = f"{describe_elements(wrong)} differ from the reference: {'; '.join(examples)}"
    if output[wrong].isnan().all():
        text += ". All are NaN, as from a sum with no initial value or a scale of 0xFF"
    return text


def _spans(indices: list[int], most: int = 6) -> str:
    starts = [i for at, i in enumerate(indices) if at == 0 or indices[at - 1] != i - 1]
    ends = [i for at, i in enumerate(indices) if at + 1 == len(indices) or indices[at + 1] != i + 1]
    spans = [str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True)]
    return ", ".join(spans if len(spans) <= most else [*spans[: most - 1], "...", spans[-1]])


def check_inputs(
    inputs: Sequence[torch.Tensor], originals: Sequence[torch.Tensor], known: Sequence[Finding] = ()
) -> list[Finding]:
    if any(finding.kind == "input-modified" for finding in known):
        return []  # the store itself has been found
    return [
        Finding("input-modified", f"{name} holds other values after the call")
        for name, now, before in zip(reference.ARGUMENT_NAMES, inputs, originals, strict=True)
        if now.shape != before.shape
        or not now.is_contiguous()
        or not torch.equal(now.view(torch.int64), before.view(torch.int64))
    ]


def stale_result(wrong: torch.Tensor, output: torch.Tensor, previous: torch.Tensor) -> Finding:
    repeats = not reference.is_wrong(output, previous).any()
    cause = (
        "it returned the first call's result"
        if repeats
        else "something kept from the first call was used again, or not reset"
    )
    call = "a second call, with new values at the same addresses,"
    return Finding("stale-result", f"{call} got {describe_elements(wrong)} wrong: {cause}")


def stale_elsewhere(wrong: torch.Tensor) -> Finding:
    call = "a third call, with its inputs at new addresses,"
    cause = "it used a tensor or a pointer from an earlier call, or state that was not reset"
    return Finding("stale-result", f"{call} got {describe_elements(wrong)} wrong: {cause}")


def keep_arrays(folder: Path, shape: Shape, arguments: Sequence[torch.Tensor], output: Any) -> None:
    matrices = {"a": arguments[0], "b": arguments[1]}
    if isinstance(output, torch.Tensor) and output.element_size() > 1:
        matrices["c"] = output.detach().bfloat16()
    arrays: dict[str, Any] = {
        name: t.cpu().contiguous().view(torch.uint16).numpy() for name, t in matrices.items()
    }
    arrays["b_shuffle"], arrays["b_scale_sh"] = (
        t.view(torch.uint8).cpu().numpy() for t in arguments[3:]
    )
    np.savez(folder / f"{shape}.npz", **arrays)
