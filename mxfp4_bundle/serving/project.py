"""The shapes.yaml of a library for one model."""

import re
from collections import defaultdict

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.layers import Layer, Model

MAX_BATCH = 16384  # both engines' default on this GPU


def shapes_yaml(checkpoint: Checkpoint, model: Model, tp: int, max_batch: int) -> str:
    if not model.layers:
        raise InputError(
            f"{checkpoint.path}: the model has no dense MXFP4 layer, so a library would serve "
            f"nothing. Its quant_method is {checkpoint.method}. "
            f"Left out: {'; '.join(model.left_out)}. If your engine quantizes the weights to "
            "MXFP4 as it loads them, give a copy of the config without its quantization_config"
        )
    by_size: dict[tuple[int, int], list[Layer]] = defaultdict(list)
    for layer in model.layers:
        if layer.k % 32:
            cause = f"gives {layer.name} K = {layer.k}, which splits a block of 32 values"
            raise InputError(f"{checkpoint.path}: TP {tp} {cause}")
        by_size[round_up(layer.n, 64), round_up(layer.k, 64)].append(layer)
    name = re.sub(r"\W", "", checkpoint.architecture)
    lines = [
        f"# The MXFP4 linear layers of {name} on one GPU, at TP {tp}.",
        *(f"# Left out: {each}." for each in model.left_out),
        "# `calls` is how often a step of the model runs the layer.",
        "target: library",
        "shapes:",
    ]
    for (n, k), layers in by_size.items():
        top = min(max_batch, GEMM.size(1, n, k).most_batch)
        names = ", ".join(
            each.name.split(".")[1] + f" ({each.n}x{each.k}, padded)" * ((each.n, each.k) != (n, k))
            for each in layers
        )
        calls = sum(model.layers[each] for each in layers)
        lines.append(f"  - {{m: 1-{top}, n: {n}, k: {k}, calls: {calls}}}  # {names}")
    return "\n".join([*lines, "fallback: generic", ""])
