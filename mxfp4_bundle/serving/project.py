"""The shapes.yaml of a library for one model, and a summary of it."""

import re
from collections import defaultdict

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.ops.formulas import MXFP4_BYTES
from mxfp4_bundle.ops.op import OpSize
from mxfp4_bundle.ops.registry import GEMM, OPS
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.layers import Model, Parallelism, Part
from mxfp4_bundle.serving.projections import Layer
from mxfp4_bundle.serving.routed import Experts

MAX_BATCH = 16384  # both engines' default on this GPU


def shapes_yaml(checkpoint: Checkpoint, model: Model, ways: Parallelism, max_batch: int) -> str:
    if not model.parts:
        advice = (
            ""
            if model.weights
            else ". If your engine quantizes the weights to MXFP4 as it loads them, "
            "give a copy of the config without its quantization_config"
        )
        raise InputError(
            f"{checkpoint.path}: the model has no dense MXFP4 layer and no experts that a library "
            f"would serve. Its quant_method is {checkpoint.method}. "
            f"Left out: {'; '.join(model.left_out)}{advice}"
        )
    by_layer: dict[tuple[object, ...], dict[Part, OpSize]] = defaultdict(dict)
    for part in model.parts:
        try:
            size = _size_of(part)
        except InputError as error:
            raise InputError(f"{checkpoint.path}: {part.name} at {ways}: {error}") from None
        by_layer[size.layer][part] = size
    name = re.sub(r"\W", "", checkpoint.architecture) or "a model"
    lines = [
        f"# The MXFP4 layers of {name} on one GPU, at {ways}.",
        *(f"# Left out: {each}." for each in model.left_out),
        "# `calls` is how often a step of the model runs the layer.",
        *["# A layer with none is for another set-up, which its comment names."]
        * any(part not in model.step for part in model.parts),
        "target: library",
        "shapes:",
    ]
    for sizes in by_layer.values():
        size = next(iter(sizes.values()))
        # The experts get the tokens of every DP group.
        top = min(max_batch * (1 if size.op == GEMM.name else ways.dp), size.most_batch)
        values = size.written(f"1-{top}") | {"calls": sum(model.step[part] for part in sizes)}
        entry = ", ".join(f"{k}: {v}" for k, v in values.items() if v != GEMM.name)
        lines.append(f"  - {{{entry}}}  # {'; '.join(_comment(model, part) for part in sizes)}")
    return "\n".join([*lines, "fallback: generic", ""])


def summary(model: Model) -> list[str]:
    best = max(model.served.values())
    total = f"{model.weights * MXFP4_BYTES / 1e9:,.1f} GB"
    return [
        *(
            f"  {part.name}: {_sizes_in_words(part)}, in {count} block{'s' * (count > 1)}"
            + model.condition_of(part)
            for part, count in model.parts.items()
        ),
        *(f"left out: {each}" for each in model.left_out),
        f"the library serves {_percent(best, model.weights)} of the model's MXFP4 bytes ({total})"
        + "".join(
            f", but {_percent(served, model.weights)} in {engine}"
            for engine, served in model.served.items()
            if served < best
        ),
    ]


def _size_of(part: Part) -> OpSize:
    if isinstance(part, Experts):
        size = OPS["moe"].size
        return size.of({name: getattr(part, name, 1) for name in size.names()})
    if part.k % 32:
        raise InputError(f"K = {part.k} splits a block of 32 values")
    return GEMM.size(1, round_up(part.n, 64), round_up(part.k, 64))


def _sizes_in_words(part: Part) -> str:
    if isinstance(part, Layer):
        return f"{part.n}x{part.k}"
    sizes = f"{part.experts} of {part.intermediate}x{part.hidden}, top {part.top_k}"
    return f"{sizes}, {part.activation} on {part.inputs}"


def _comment(model: Model, part: Part) -> str:
    is_padded = isinstance(part, Layer) and bool(part.n % 64 or part.k % 64)
    padding = f" ({_sizes_in_words(part)}, padded)" * is_padded
    return part.name.split(".", 1)[1] + padding + model.condition_of(part)


def _percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * part // whole / 10:.1f}%"
