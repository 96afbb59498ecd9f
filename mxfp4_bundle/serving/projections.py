"""Linear layers, as the engines fuse them and tensor parallelism (TP) divides them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import round_up
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.schemes import BATCHED, Module

MLP_PARTS = "gate_proj", "up_proj", "down_proj"
_CLASSES = {
    "qkv_proj": "QKVParallelLinear",
    "wo_a": BATCHED,
    **dict.fromkeys(("gate_up_proj", "in_proj_qkvz", "in_proj_ba"), "MergedColumnParallelLinear"),
    **dict.fromkeys(("o_proj", "down_proj", "out_proj", "wo_b"), "RowParallelLinear"),
    **dict.fromkeys(("fused_qkv_a_proj", "kv_a_proj_with_mqa"), "ReplicatedLinear"),
}
_QKV = "q_proj", "k_proj", "v_proj"


class Layer(NamedTuple):
    name: str  # the engines'
    n: int  # on one GPU
    k: int
    parts: tuple[str, ...] = ()  # the checkpoint's names, if they are others

    @property
    def weights(self) -> int:
        return self.n * self.k

    def module_in(self, block: str) -> Module:
        outer, leaf = self.name.rsplit(".", 1)
        shards = tuple(f"{block}.{outer}.{part}" for part in self.parts)
        return Module(f"{block}.{self.name}", shards, _CLASSES.get(leaf, "ColumnParallelLinear"))


@dataclass(frozen=True)
class Shard:
    """One GPU's view of a checkpoint's sizes."""

    checkpoint: Checkpoint
    tp: int

    @property
    def hidden(self) -> int:
        return self.whole("hidden_size")

    def whole(self, key: str, default: int | None = None) -> int:
        return self.checkpoint.size(key, default)

    def share(self, key: str, size: int | None = None) -> int:
        """One GPU's share of that key's value, or of a size that the key names."""
        if (size := size or self.whole(key)) % self.tp:
            raise InputError(
                f"{self.checkpoint.path}: TP {self.tp} does not divide {key}, which is {size}"
            )
        return size // self.tp

    @property
    def key_value_heads(self) -> int:
        """One GPU's key-value heads. With fewer of them than GPUs, each is replicated."""
        heads = self.whole("num_key_value_heads", 0) or self.whole("num_attention_heads")
        return 1 if self.tp % heads == 0 else self.share("num_key_value_heads", heads)


Attention = Callable[[Shard], Iterator[Layer]]


def mlp(name: str, hidden: int, width: int, parts: tuple[str, ...] = MLP_PARTS) -> Iterator[Layer]:
    yield Layer(f"{name}.gate_up_proj", 2 * width, hidden, parts[:2])
    yield Layer(f"{name}.down_proj", hidden, width, parts[2:])


def grouped_query(gpu: Shard) -> Iterator[Layer]:
    heads = gpu.share("num_attention_heads")
    head = gpu.whole("head_dim", 0) or gpu.hidden // gpu.whole("num_attention_heads")
    queries = 2 * heads if gpu.checkpoint.get("attn_output_gate") else heads
    yield Layer("self_attn.qkv_proj", (queries + 2 * gpu.key_value_heads) * head, gpu.hidden, _QKV)
    yield Layer("self_attn.o_proj", gpu.hidden, heads * head)


def indexed_grouped_query(gpu: Shard) -> Iterator[Layer]:
    """MiniMax-M3's. The index has a query for each key-value head, and one key."""
    qkv, out = grouped_query(gpu)
    yield qkv._replace(n=qkv.n + (gpu.key_value_heads + 1) * gpu.whole("index_head_dim"))
    yield out


def latent(gpu: Shard) -> Iterator[Layer]:
    """DeepSeek's multi-head latent attention, with its indexer or Kimi's gate if it has one."""
    if not gpu.whole("kv_lora_rank", 0):  # as in the family's small models
        yield from grouped_query(gpu)
        return
    hidden, heads, rank = gpu.hidden, gpu.share("num_attention_heads"), gpu.whole("kv_lora_rank")
    plain, rotary = gpu.whole("qk_nope_head_dim"), gpu.whole("qk_rope_head_dim", 0)
    value = gpu.whole("v_head_dim")
    if query_rank := gpu.whole("q_lora_rank", 0):
        gate = heads * value if gpu.checkpoint.get("mla_use_output_gate") else 0
        parts = "q_a_proj", "kv_a_proj_with_mqa"
        yield Layer("self_attn.fused_qkv_a_proj", query_rank + rank + rotary + gate, hidden, parts)
        yield Layer("self_attn.q_b_proj", heads * (plain + rotary), query_rank)
        if index := gpu.whole("index_n_heads", 0) * gpu.whole("index_head_dim", 0):
            yield Layer("self_attn.indexer.wq_b", index, query_rank)
    else:
        yield Layer("self_attn.q_proj", heads * (plain + rotary), hidden)
        yield Layer("self_attn.kv_a_proj_with_mqa", rank + rotary, hidden)
    yield Layer("self_attn.kv_b_proj", heads * (plain + value), rank)
    yield Layer("self_attn.o_proj", hidden, heads * value)


def compressed(gpu: Shard) -> Iterator[Layer]:
    """DeepSeek-V4's, whose output goes through a low rank in groups of heads."""
    head, rank = gpu.whole("head_dim"), gpu.whole("q_lora_rank")
    group = gpu.whole("num_attention_heads") * head // gpu.whole("o_groups")
    ranks = gpu.share("o_groups") * gpu.whole("o_lora_rank")
    yield Layer("attn.fused_wqa_wkv", rank + head, gpu.hidden, ("wq_a", "wkv"))
    yield Layer("attn.wq_b", gpu.share("num_attention_heads") * head, rank)
    yield Layer("attn.wo_a", ranks, group)
    yield Layer("attn.wo_b", gpu.hidden, ranks)


def gated_delta(gpu: Shard) -> Iterator[Layer]:
    """Qwen's linear attention."""
    heads = gpu.share("linear_num_value_heads")
    keys = gpu.share("linear_num_key_heads") * gpu.whole("linear_key_head_dim")
    values = heads * gpu.whole("linear_value_head_dim")
    qkvz = "in_proj_qkv", "in_proj_z"
    yield Layer("linear_attn.in_proj_qkvz", 2 * (keys + values), gpu.hidden, qkvz)
    yield Layer("linear_attn.in_proj_ba", 2 * heads, gpu.hidden, ("in_proj_b", "in_proj_a"))
    yield Layer("linear_attn.out_proj", gpu.hidden, values)


def kimi_delta(gpu: Shard) -> Iterator[Layer]:
    """Kimi's linear attention, as vLLM fuses it. Its output gate has full rank or a head's."""
    heads, head = gpu.share("linear_num_heads"), gpu.whole("linear_head_dim")
    is_full = bool(gpu.checkpoint.get("linear_attn_config.use_full_rank_gate"))
    fused = round_up((3 + is_full) * heads * head + head + heads, 16)
    yield Layer("self_attn.in_proj_qkvgfab", fused, gpu.hidden, _QKV)
    yield Layer("self_attn.f_b_proj", heads * head, head)
    if not is_full:
        yield Layer("self_attn.g_a_proj", head, gpu.hidden)
        yield Layer("self_attn.g_b_proj", heads * head, head)
    yield Layer("self_attn.o_proj", gpu.hidden, heads * head)


def glm_delta(gpu: Shard) -> Iterator[Layer]:
    """GLM's form of Kimi's, which fuses the first halves of both gates."""
    heads, head = gpu.share("linear_num_heads"), gpu.whole("linear_head_dim")
    yield Layer("self_attn.in_proj_qkvbfg_a", (3 * heads + 2) * head + heads, gpu.hidden, _QKV)
    yield Layer("self_attn.f_b_proj", heads * head, head)
    yield Layer("self_attn.g_b_proj", heads * head, head)
    yield Layer("self_attn.o_proj", gpu.hidden, heads * head)
