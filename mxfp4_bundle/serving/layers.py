"""A model's linear layers, as an engine fuses them and tensor parallelism (TP) divides them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.schemes import Module, Schemes

MAX_BLOCKS = 1024
_CLASSES = {
    "qkv_proj": "QKVParallelLinear",
    "gate_up_proj": "MergedColumnParallelLinear",
    **dict.fromkeys(("o_proj", "down_proj"), "RowParallelLinear"),
    **dict.fromkeys(("fused_qkv_a_proj", "kv_a_proj_with_mqa"), "ReplicatedLinear"),
}


class Layer(NamedTuple):
    name: str  # the engines'
    n: int  # on one GPU
    k: int
    parts: tuple[str, ...] = ()  # the checkpoint's names, if it is fused

    def module_in(self, block: int) -> Module:
        outer, leaf = self.name.split(".")
        shards = [f"layers.{block}.{outer}.{part}" for part in self.parts]
        return Module(
            f"layers.{block}.{self.name}", shards, _CLASSES.get(leaf, "ColumnParallelLinear")
        )


@dataclass(frozen=True)
class Model:
    layers: Counter[Layer]  # how many blocks have each as MXFP4
    left_out: list[str]  # in words
    engines: dict[Layer, set[str]]  # that would hand it to the library


@dataclass(frozen=True)
class _Blocks:
    """The layers of each kind of decoder block."""

    checkpoint: Checkpoint
    tp: int

    def share(self, key: str, default: int | None = None) -> int:
        if (size := self.checkpoint.size(key, default)) % self.tp:
            raise InputError(
                f"{self.checkpoint.path}: TP {self.tp} does not divide {key}, which is {size}"
            )
        return size // self.tp

    def attention(self) -> Iterator[Layer]:
        size = self.checkpoint.size
        hidden, all_heads, heads = (
            size("hidden_size"),
            size("num_attention_heads"),
            self.share("num_attention_heads"),
        )
        head, shared = (
            size("head_dim", 0) or hidden // all_heads,
            size("num_key_value_heads", 0) or all_heads,
        )
        # With fewer key-value heads than GPUs, each is replicated.
        shared = 1 if self.tp % shared == 0 else self.share("num_key_value_heads", shared)
        yield Layer(
            "self_attn.qkv_proj",
            (heads + 2 * shared) * head,
            hidden,
            ("q_proj", "k_proj", "v_proj"),
        )
        yield Layer("self_attn.o_proj", hidden, heads * head)

    def latent_attention(self) -> Iterator[Layer]:
        size = self.checkpoint.size
        hidden, heads, rank = (
            size("hidden_size"),
            self.share("num_attention_heads"),
            size("kv_lora_rank"),
        )
        plain, rotary, value = (
            size("qk_nope_head_dim"),
            size("qk_rope_head_dim"),
            size("v_head_dim"),
        )
        if query_rank := size("q_lora_rank", 0):
            parts = "q_a_proj", "kv_a_proj_with_mqa"
            yield Layer("self_attn.fused_qkv_a_proj", query_rank + rank + rotary, hidden, parts)
            yield Layer("self_attn.q_b_proj", heads * (plain + rotary), query_rank)
        else:
            yield Layer("self_attn.q_proj", heads * (plain + rotary), hidden)
            yield Layer("self_attn.kv_a_proj_with_mqa", rank + rotary, hidden)
        yield Layer("self_attn.kv_b_proj", heads * (plain + value), rank)
        yield Layer("self_attn.o_proj", hidden, heads * value)

    def mlp(self, module: str = "mlp", key: str = "intermediate_size") -> Iterator[Layer]:
        hidden, inner = self.checkpoint.size("hidden_size"), self.share(key)
        yield Layer(f"{module}.gate_up_proj", 2 * inner, hidden, ("gate_proj", "up_proj"))
        yield Layer(f"{module}.down_proj", hidden, inner)

    def listed(self, key: str, index: int) -> bool:
        blocks = self.checkpoint.config.get(key)
        return isinstance(blocks, list) and index in blocks

    def every(self, key: str, position: int) -> bool:
        return position % (self.checkpoint.size(key, 1) or 1) == 0


# A family gives a block's layers: those of attention, and those of its MLP unless that is experts.
_Block = tuple[Iterator[Layer], Iterator[Layer] | None]


def _dense(blocks: _Blocks, index: int) -> _Block:
    return blocks.attention(), blocks.mlp()


def _all_experts(blocks: _Blocks, index: int) -> _Block:
    return blocks.attention(), None


def _qwen_experts(blocks: _Blocks, index: int) -> _Block:
    has_experts = blocks.every("decoder_sparse_step", index + 1) and not blocks.listed(
        "mlp_only_layers", index
    )
    return blocks.attention(), None if has_experts else blocks.mlp()


def _llama4(blocks: _Blocks, index: int) -> _Block:
    has_experts = blocks.every("interleave_moe_layer_step", index + 1)
    return blocks.attention(), None if has_experts else blocks.mlp(
        "feed_forward", "intermediate_size_mlp"
    )


def _deepseek(blocks: _Blocks, index: int) -> _Block:
    size = blocks.checkpoint.size
    has_experts = (
        size("n_routed_experts", 0)
        and index >= size("first_k_dense_replace", 0)
        and blocks.every("moe_layer_freq", index)
    )
    attention = blocks.latent_attention() if size("kv_lora_rank", 0) else blocks.attention()
    return attention, None if has_experts else blocks.mlp()


_FAMILIES: dict[Callable[[_Blocks, int], _Block], str] = {
    _dense: "llama mllama mistral mistral3 ministral ministral3 "
    "qwen2 qwen2vl qwen25vl qwen3 qwen3vl",
    _all_experts: "mixtral gptoss",
    _qwen_experts: "qwen2moe qwen3moe qwen3vlmoe",
    _llama4: "llama4",
    _deepseek: "deepseek deepseekv2 deepseekv3 deepseekv32 kimik2",
}


def model_of(checkpoint: Checkpoint, tp: int) -> Model:
    name = re.sub(r"For[A-Z].*|_text$|_", "", checkpoint.architecture).lower()
    family = next((each for each, names in _FAMILIES.items() if name in names.split()), None)
    if family is None:
        what = (
            f"the architecture {checkpoint.architecture!r} is unknown"
            if name
            else "it names no architecture"
        )
        raise InputError(
            f"{checkpoint.path}: {what}; the known families are Llama, Qwen, Mistral and DeepSeek"
        )
    if (depth := checkpoint.size("num_hidden_layers")) > MAX_BLOCKS:
        raise InputError(f"{checkpoint.path}: num_hidden_layers is past the limit of {MAX_BLOCKS}")
    quantized: Counter[Layer] = Counter()
    others: Counter[str] = Counter()
    engines: dict[Layer, set[str]] = {}
    schemes, with_experts = Schemes(checkpoint), 0
    for index in range(depth):
        attention, mlp = family(_Blocks(checkpoint, tp), index)
        with_experts += mlp is None
        for layer in (*attention, *(mlp or ())):
            if taking := schemes.engines_for(layer.module_in(index)):
                quantized[layer] += 1
                engines.setdefault(layer, set()).update(taking)
            else:
                others[layer.name.split(".")[1]] += 1
    left_out = [
        f"{leaf} in {count} of {depth} blocks, where no engine multiplies MXFP4 by MXFP4"
        for leaf, count in others.items()
    ]
    left_out += [f"the experts of {with_experts} blocks, routed and shared"] * bool(with_experts)
    left_out += ["all but the language model"] * checkpoint.is_nested
    return Model(quantized, [*left_out, "the embedding and lm_head"], engines)
