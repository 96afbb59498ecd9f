"""Starts a real engine with no GPU, and makes one decoder block of its layers.

The scripts beside this take ENGINE CHECKPOINT [CHANGE...], and run under `mxfp4-bundle run`.
"""

import json
import logging
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import amd_only
import torch
import torch.utils.cpp_extension
from safetensors.torch import load_file

from mxfp4_bundle import mxfp4

engine, folder, *changes = sys.argv[1:]
config = json.loads(Path(folder, "config.json").read_text())
quantization = config["quantization_config"]
hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
FUSED = {
    "qkv_proj": {"q_proj": "q", "k_proj": "k", "v_proj": "v"},
    "gate_up_proj": {"gate_proj": 0, "up_proj": 1},
}
PACKED = {whole: list(parts) for whole, parts in FUSED.items()}
by_the_engine = []  # the sizes of the batches


def engines_own(self, layer, x, bias=None):
    """The engines' own kernels need packages that only an AMD machine has."""
    by_the_engine.append(x.shape[:-1].numel())
    scale = layer.weight_scale.data
    return reference(x, layer.weight.data, scale.T if engine == "vllm" else scale, bias)


def reference(x, weight, scale, bias):
    a = mxfp4.dequantize(*mxfp4.quantize(x.cpu().flatten(0, -2)))
    product = a @ mxfp4.dequantize(weight.cpu(), scale.cpu()).T + (
        0 if bias is None else bias.cpu()
    )
    return product.bfloat16().view(*x.shape[:-1], -1).cuda()


def start_vllm():
    amd_only.choose_rocm_for_vllm()
    from vllm.distributed import parallel_state
    from vllm.model_executor.kernels.linear import AiterMxfp4LinearKernel, MxFp4LinearKernel
    from vllm.model_executor.layers import linear
    from vllm.model_executor.layers.quantization import get_quantization_config
    from vllm.plugins import load_general_plugins

    parallel_state._TP = SimpleNamespace(rank_in_group=0, world_size=1)
    AiterMxfp4LinearKernel.apply_weights = engines_own
    if "interface" in changes:
        MxFp4LinearKernel.apply_weights = lambda self, layer, x, residual, bias=None: None
    if "loader" in changes:
        import vllm.config

        settings = SimpleNamespace(load_config=SimpleNamespace(load_format="modelexpress"))
        asked = vllm.config.get_current_vllm_config_or_none
        vllm.config.get_current_vllm_config_or_none = lambda: settings
    load_general_plugins()
    if "loader" in changes:  # only the plugin is to see those settings
        vllm.config.get_current_vllm_config_or_none = asked

    def read_quantization(form):
        settings = get_quantization_config(form["quant_method"]).from_config(form)
        settings.packed_modules_mapping = PACKED
        return settings

    return linear, read_quantization


def start_sglang():
    for name in amd_only.NOT_FOR_SGLANG:
        amd_only.stub(name)
    from sglang.srt.layers import linear
    from sglang.srt.layers.quantization.quark.quark import QuarkConfig
    from sglang.srt.layers.quantization.quark.schemes.quark_w4a4_mxfp4 import QuarkW4A4MXFP4
    from sglang.srt.plugins import load_plugins
    from sglang.srt.runtime_context import get_context, get_parallel

    QuarkW4A4MXFP4.apply_weights = engines_own
    if "interface" in changes:
        QuarkW4A4MXFP4.apply_weights = lambda self, layer, x, bias=None, new=0: engines_own(
            self, layer, x, bias
        )
    # Choosing a scheme imports this for one isinstance, and with it the whole server.
    experts = SimpleNamespace(FusedMoE=type("FusedMoE", (), {}))
    sys.modules["sglang.srt.layers.moe.fused_moe_triton.layer"] = experts
    load_plugins()
    load_format = "remote_instance" if "loader" in changes else "auto"
    get_context().override_server_args(load_format=load_format).install()
    from sglang.srt.layers.quantization.compressed_tensors import compressed_tensors

    def read_quantization(form):
        is_quark = form["quant_method"] == "quark"
        kind = QuarkConfig if is_quark else compressed_tensors.CompressedTensorsConfig
        return kind.from_config(form | {"packed_modules_mapping": PACKED})

    alone = SimpleNamespace(rank_in_group=0, world_size=1)
    get_parallel().override_permanently(tp_group=alone, tp_size=1, tp_rank=0)
    linear.is_allocation_symmetric = lambda: False
    return linear, read_quantization


if "no-compiler" in changes:
    torch.utils.cpp_extension.load_inline = None
    os.environ["TORCH_EXTENSIONS_DIR"] += "-empty"
logging.basicConfig(level=logging.INFO)
linear, read_quantization = {"vllm": start_vllm, "sglang": start_sglang}[engine]()
assert not any(name.startswith("mxfp4_library") for name in sys.modules)
torch.set_default_dtype(torch.bfloat16)
LAYERS = {
    "self_attn.qkv_proj": (linear.QKVParallelLinear, hidden, head, heads, shared),
    "self_attn.o_proj": (linear.RowParallelLinear, heads * head, hidden),
    "mlp.gate_up_proj": (linear.MergedColumnParallelLinear, hidden, [inner, inner]),
    "mlp.down_proj": (linear.RowParallelLinear, inner, hidden),
    "self_attn.kv_b_proj": (linear.ColumnParallelLinear, hidden, 2 * inner),
    "mlp.unlisted_proj": (linear.ColumnParallelLinear, hidden, 64),
}


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        quark = read_quantization(quantization)
        for name, (kind, *sizes) in LAYERS.items():
            with torch.device("cuda"):
                layer = kind(
                    *sizes, bias="qkv" in name, quant_config=quark, prefix=f"model.layers.0.{name}"
                )
            self.add_module(name.split(".")[1], layer)

    def load_weights(self, weights):
        """As the engines' models do: each shard goes through its parameter's own loader."""
        shards = {part: (whole, [id]) for whole in FUSED for part, id in FUSED[whole].items()}
        for name, tensor in weights:
            *_, leaf, kind = name.split(".")
            leaf, shard = shards.get(leaf, (leaf, []))
            layer = getattr(self, leaf)
            parameter = getattr(layer, f"{kind}_packed", getattr(layer, kind, None))
            parameter.weight_loader(parameter, tensor, *shard)

    def finish_loading(self):
        for layer in self.children():
            layer.quant_method.process_weights_after_loading(layer)


def checkpoint(name="."):
    return load_file(Path(folder, name, "model.safetensors"))


def joined(tensors, leaf):
    """A layer's weight, scales and bias, from its shards."""
    shards = FUSED.get(leaf, [leaf])
    parts = (
        [t for shard in shards for key, t in tensors.items() if key.endswith(f".{shard}.{name}")]
        for name in ("weight", "weight_scale", "bias")
    )
    return [torch.cat(each) if each else None for each in parts]


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-2)
