"""The times that AMD has measured for layers of experts, from a checkout of ROCm/aiter."""

import functools
from pathlib import Path
from typing import Any

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.tables import read_table
from mxfp4_bundle.ops.moe.shape import MoeShape

_SIZES = "token", "model_dim", "inter_dim", "expert", "topk"
_INPUTS = {"float4": "mxfp4", "float8": "mxfp8", "bfloat16": "bf16"}


def measured_us(checkout: Path, shape: MoeShape) -> float | None:
    """The sum of its two stages. Sorting and quantizing x are mostly left out."""
    return _fastest(checkout).get((*shape.dimensions, shape.inputs))


@functools.cache
def _fastest(checkout: Path) -> dict[tuple[Any, ...], float]:
    times: dict[tuple[Any, ...], float] = {}
    for table in sorted(checkout.glob("aiter/configs/model_configs/*_tuned_fmoe.csv")):
        for row in read_table(table, (*_SIZES, "q_dtype_a", "q_dtype_w", "us")):
            is_ours = "float4" in row.text("q_dtype_w") and not row.text("_tag") and row.text("us")
            if not is_ours or row.integer("cu_num", 0) != hardware.COMPUTE_UNITS:
                continue
            inputs = (name for word, name in _INPUTS.items() if word in row.text("q_dtype_a"))
            key = *map(row.integer, _SIZES), next(inputs, "")
            if (us := row.number("us")) > 0:
                times[key] = min(us, times.get(key, us))
    return times
