"""The families of models, as the model code of vLLM 0.35.0 and SGLang 1.0.1 builds them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.serving import projections
from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.projections import MLP_PARTS, Attention

_AFTER_THE_LAST = "layers.{number}"
_NUMBERED = "w1", "w3", "w2"


@dataclass(frozen=True)
class Family:
    """What a config does not say of its model. It does say which blocks have experts."""

    names: str  # architectures and model types, as `family_of` shortens them
    attention: Attention = projections.grouped_query
    other_attention: Attention | None = None  # of the blocks that are linear or sparse
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for keys that a config lacks
    mtp: str = ""  # a multi-token prediction block: its `index`, or its `number` among all blocks

    # Modules
    mlp: str = "mlp"
    moe: str = "mlp"
    shared: str = "shared_experts"
    expert_parts: tuple[str, ...] = MLP_PARTS  # the gate, up and down projections
    shared_parts: tuple[str, ...] = MLP_PARTS

    # The keys of widths
    mlp_width: str = "intermediate_size"
    expert_width: str = "moe_intermediate_size"
    shared_width: str = ""  # if not that of `n_shared_experts` experts

    activation: str = ""  # if not the config's
    fuses_shared: Literal["never", "without EP", "always"] = "always"  # into the routed experts
    least_width: int = 0  # to which vLLM widens a GPU's part of an expert
    is_read_as_mxfp4: bool = False  # by vLLM, if a compressed-tensors checkpoint


FAMILIES = {
    "llama": Family(
        "llama mllama mistral mistral3 ministral ministral3 "
        "qwen2 qwen2vl qwen25vl qwen3 qwen3vl glm glm4 glm4v"
    ),
    "llama4": Family(
        "llama4",
        defaults={"n_shared_experts": 1},
        mlp="feed_forward",
        moe="feed_forward",
        shared="shared_expert",
        mlp_width="intermediate_size_mlp",
        expert_width="intermediate_size",
        fuses_shared="never",
    ),
    "mixtral": Family(
        "mixtral minimaxm2",
        moe="block_sparse_moe",
        expert_parts=_NUMBERED,
        expert_width="intermediate_size",
    ),
    "gpt-oss": Family("gptoss", expert_width="intermediate_size", activation="swiglu_oai"),
    "qwen3-moe": Family(
        "qwen2moe qwen3moe qwen3vlmoe",
        shared="shared_expert",
        shared_width="shared_expert_intermediate_size",
    ),
    "qwen3.5": Family(
        "qwen3next qwen35 qwen35moe",
        other_attention=projections.gated_delta,
        defaults={"attn_output_gate": True, "full_attention_interval": 4},
        mtp="mtp.layers.{index}",
        shared="shared_expert",
        shared_width="shared_expert_intermediate_size",
    ),
    "glm4-moe": Family("glm4moe glm4vmoe", mtp=_AFTER_THE_LAST),
    "deepseek-v3": Family(
        "deepseek deepseekv2 deepseekv3 deepseekv32 kimik2 kimik25 glm4moelite glmmoedsa "
        "mistral4 mistrallarge3",
        projections.latent,
        mtp=_AFTER_THE_LAST,
    ),
    "deepseek-v4": Family(
        "deepseekv4 deepseekv41",
        projections.compressed,
        defaults={"expert_dtype": "fp4"},
        mtp="mtp.{index}",
        moe="ffn",
        expert_parts=_NUMBERED,
        shared_parts=_NUMBERED,
        fuses_shared="without EP",
    ),
    "glm5-next": Family(
        "glm5next",
        projections.latent,
        projections.glm_delta,
        defaults={"full_attention_interval": 4, "linear_num_heads": 64, "linear_head_dim": 128},
        mtp=_AFTER_THE_LAST,
    ),
    "kimi-k3": Family(
        "kimilinear kimik3 kimik31",
        projections.latent,
        projections.kimi_delta,
        mtp=_AFTER_THE_LAST,
        moe="block_sparse_moe",
        expert_parts=_NUMBERED,
        fuses_shared="never",
        least_width=256,
        is_read_as_mxfp4=True,
    ),
    "minimax-m3": Family(
        "minimaxm3 minimaxm3sparse minimaxm3vl",
        other_attention=projections.indexed_grouped_query,
        defaults={"index_head_dim": 128, "n_shared_experts": 1},
        mtp="mtp.layers.{index}.transformer_layer",
        moe="block_sparse_moe",
        expert_parts=_NUMBERED,
        mlp_width="dense_intermediate_size",
        expert_width="intermediate_size",
        activation="swiglu_oai",
        fuses_shared="without EP",
    ),
}


def family_of(checkpoint: Checkpoint) -> Family:
    name = re.sub(r"For[A-Z].*|_text$|_", "", checkpoint.architecture).lower()
    for family in FAMILIES.values():
        if name in family.names.split():
            return family
    what = f"the architecture {checkpoint.architecture!r} is unknown"
    raise InputError(
        f"{checkpoint.path}: {what if name else 'it names no architecture'}. If it is built like "
        f"a known family, name that with --family: {', '.join(FAMILIES)}. If not, write its "
        "sizes on one GPU in a shapes.yaml like this, and run `mxfp4-bundle build`:\n"
        "target: library\n"
        "shapes:\n"
        "  - {m: 1-16384, n: 1280, k: 8192}\n"
        "  - {op: moe, tokens: 1-16384, hidden: 4096, intermediate: 384, experts: 128, top_k: 8}"
    )
