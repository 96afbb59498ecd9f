"""Drives a real engine through one decoder block: block.py ENGINE CHECKPOINT [CHANGE].

Run it under `mxfp4-bundle run`. It prints, as JSON, which kernel ran each layer.
"""

import importlib
import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
from safetensors.torch import load_file

from mxfp4_bundle import mxfp4

engine, folder, *changes = sys.argv[1:]
config = json.loads(Path(folder, "config.json").read_text())
tensors = load_file(Path(folder, "model.safetensors"))
hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
FUSED = {
    "qkv_proj": {"q_proj": "q", "k_proj": "k", "v_proj": "v"},
    "gate_up_proj": {"gate_proj": 0, "up_proj": 1},
}
by_the_engine = []


def engines_own(self, layer, x, bias=None):
    """The engines' own kernels need packages that only an AMD machine has."""
    by_the_engine.append(layer)
    scale = layer.weight_scale.data
    return reference(x, layer.weight.data, scale.T if engine == "vllm" else scale, bias)


def reference(x, weight, scale, bias):
    a = mxfp4.dequantize(*mxfp4.quantize(x.cpu().flatten(0, -2)))
    product = a @ mxfp4.dequantize(weight.cpu(), scale.cpu()).T + (
        0 if bias is None else bias.cpu()
    )
    return product.bfloat16().view(*x.shape[:-1], -1).cuda()


def start_vllm():
    import vllm.platforms
    from vllm.platforms.rocm import RocmPlatform

    vllm.platforms.current_platform = RocmPlatform()
    from vllm.distributed import parallel_state
    from vllm.model_executor.kernels.linear import AiterMxfp4LinearKernel, MxFp4LinearKernel
    from vllm.model_executor.layers import linear
    from vllm.model_executor.layers.quantization.quark.quark import QuarkConfig
    from vllm.plugins import load_general_plugins

    parallel_state._TP = SimpleNamespace(rank_in_group=0, world_size=1)
    AiterMxfp4LinearKernel.apply_weights = engines_own
    if "interface" in changes:
        MxFp4LinearKernel.apply_weights = lambda self, layer, x, residual, bias=None: None
    load_general_plugins()
    return linear, QuarkConfig.from_config(config["quantization_config"])


def start_sglang():
    for name in ("torchvision", "sentencepiece", "gguf", "sgl_kernel"):
        stub(name)
    from sglang.srt.layers import linear
    from sglang.srt.layers.quantization.quark.quark import QuarkConfig
    from sglang.srt.layers.quantization.quark.schemes.quark_w4a4_mxfp4 import QuarkW4A4MXFP4
    from sglang.srt.plugins import load_plugins
    from sglang.srt.runtime_context import get_parallel

    QuarkW4A4MXFP4.apply_weights = engines_own
    if "interface" in changes:
        QuarkW4A4MXFP4.apply_weights = lambda self, layer, x, bias=None, new=0: engines_own(
            self, layer, x, bias
        )
    # Choosing a scheme imports this for one isinstance, and with it the whole server.
    experts = SimpleNamespace(FusedMoE=type("FusedMoE", (), {}))
    sys.modules["sglang.srt.layers.moe.fused_moe_triton.layer"] = experts
    load_plugins()
    quark = QuarkConfig.from_config(config["quantization_config"] | {"packed_modules_mapping": {}})
    alone = SimpleNamespace(rank_in_group=0, world_size=1)
    get_parallel().override_permanently(tp_group=alone, tp_size=1, tp_rank=0)
    linear.is_allocation_symmetric = lambda: False
    return linear, quark


def stub(package):
    class Finder:
        def find_spec(self, name, path=None, target=None):
            if name.partition(".")[0] == package:
                return importlib.machinery.ModuleSpec(name, self, is_package=True)

        def create_module(self, spec):
            return MagicMock(__path__=[], __spec__=spec, __version__="0")

        def exec_module(self, module):
            pass

    sys.meta_path.append(Finder())


def load(layer, prefix):
    """As the engines' models do: each shard goes through its parameter's own loader."""
    module, _, leaf = prefix.rpartition(".")
    shards = FUSED.get(leaf, {leaf: None})
    for name, parameter in layer.named_parameters():
        for shard, index in shards.items():
            parameter.weight_loader(
                parameter, tensors[f"{module}.{shard}.{name}"], *[index] * (index is not None)
            )
    layer.quant_method.process_weights_after_loading(layer)
    names = ("weight", "weight_scale", "bias")
    parts = ([tensors.get(f"{module}.{shard}.{name}") for shard in shards] for name in names)
    return [None if each[0] is None else torch.cat(each) for each in parts]


logging.basicConfig(level=logging.INFO)
linear, quark = {"vllm": start_vllm, "sglang": start_sglang}[engine]()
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
ran = {}
for name, (kind, *sizes) in LAYERS.items():
    prefix = f"model.layers.0.{name}"
    with torch.device("cuda"):
        layer = kind(*sizes, bias="qkv" in name, quant_config=quark, prefix=prefix)
    weight, scale, bias = load(layer, prefix)
    if not torch.equal(layer.weight.cpu(), weight):
        layer.quant_method.process_weights_after_loading(layer)  # a second time must do no harm
    for size in ((1,), (2, 5), (70,)):
        x = torch.randn(*size, sizes[0]).cuda()
        expected = reference(x, weight, scale, bias)
        torch.testing.assert_close(layer(x)[0], expected, rtol=1e-2, atol=1e-2)
    is_ours = not any(each is layer for each in by_the_engine)
    if is_ours and engine == "sglang":
        quantized, out = [t.cuda() for t in mxfp4.quantize(x.cpu())], torch.empty_like(expected)
        torch.testing.assert_close(layer(tuple(quantized))[0], expected, rtol=1e-2, atol=1e-2)
        layer((x, None, out))
        torch.testing.assert_close(out, expected, rtol=1e-2, atol=1e-2)
    is_intact = torch.equal(layer.weight.cpu(), weight)
    ran[name.split(".")[1]] = [
        "library" if is_ours else "engine",
        "intact" if is_intact else "shuffled",
    ]
print(json.dumps(ran))
