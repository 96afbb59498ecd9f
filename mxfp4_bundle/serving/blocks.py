"""A model's decoder blocks, from the many ways in which configs tell their kinds apart."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.families import Family
from mxfp4_bundle.serving.projections import Attention

MAX_BLOCKS = 1024


class Block(NamedTuple):
    name: str  # such as `layers.0`
    attention: Attention
    has_experts: bool


def blocks_of(checkpoint: Checkpoint, family: Family) -> Iterator[Block]:
    """Those of multi-token prediction (MTP) come last."""
    depth = checkpoint.size("num_hidden_layers")
    drafts = checkpoint.size("num_nextn_predict_layers", 0) if family.mtp else 0
    if depth + drafts > MAX_BLOCKS:
        raise InputError(f"{checkpoint.path}: it has more than the limit of {MAX_BLOCKS} blocks")
    any_experts = bool(checkpoint.size("num_experts", 0))
    for index in range(depth):
        other = family.other_attention
        attention = other if other and _has_other_attention(checkpoint, index) else family.attention
        yield Block(f"layers.{index}", attention, any_experts and _has_experts(checkpoint, index))
    for index in range(drafts):
        name = family.mtp.format(index=index, number=depth + index)
        yield Block(name, family.attention, any_experts)


def _has_other_attention(checkpoint: Checkpoint, index: int) -> bool:
    if kind := _entry(checkpoint, "layer_types", index):
        return kind in ("linear_attention", "minimax_m3_sparse")
    if interval := checkpoint.size("full_attention_interval", 0):
        return (index + 1) % interval != 0
    is_sparse = _entry(checkpoint, "sparse_attention_config.sparse_attention_freq", index)
    return bool(is_sparse) or index + 1 in _list(checkpoint, "linear_attn_config.kda_layers")


def _has_experts(checkpoint: Checkpoint, index: int) -> bool:
    if kind := _entry(checkpoint, "mlp_layer_types", index):
        return bool(kind != "dense")
    if (flag := _entry(checkpoint, "moe_layer_freq", index)) is not None:
        return bool(flag)
    return (
        index >= checkpoint.size("first_k_dense_replace", 0)
        and index not in _list(checkpoint, "mlp_only_layers")
        and index % (checkpoint.size("moe_layer_freq", 1) or 1) == 0
        and (index + 1) % (checkpoint.size("decoder_sparse_step", 1) or 1) == 0
    )


def _list(checkpoint: Checkpoint, key: str) -> list[Any]:
    return value if isinstance(value := checkpoint.get(key), list) else []


def _entry(checkpoint: Checkpoint, key: str, index: int) -> Any:
    """A block's entry in a list with one for each block, if the config has that list."""
    if 0 < len(entries := _list(checkpoint, key)) <= index:
        raise InputError(f"{checkpoint.path}: {key} has no entry for block {index}")
    return entries[index] if entries else None
