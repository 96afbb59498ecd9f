"""Makes the engine's layers for many forms of config, and prints where `init` would disagree."""

import copy
import json
from pathlib import Path

import torch
from harness import FUSED, LAYERS, config, engine, quantization, read_quantization

from mxfp4_bundle.serving.checkpoint import Checkpoint
from mxfp4_bundle.serving.plugin import taken_of
from mxfp4_bundle.serving.projections import Layer
from mxfp4_bundle.serving.schemes import Schemes

W4A4 = quantization["global_quant_config"]
WEIGHT, INPUT = W4A4["weight"], W4A4["input_tensors"]
E4M3 = {"dtype": "fp8_e4m3", "qscheme": "per_tensor", "is_dynamic": False, "symmetric": True}
W8A8, CACHED = {"weight": E4M3, "input_tensors": E4M3}, W4A4 | {"output_tensors": E4M3}
ATTENTION = "model.layers.0.self_attn"
QUARK = [
    {},
    *(
        {"exclude": entries}
        for entries in (
            [f"{ATTENTION}.o_proj"],
            [f"{ATTENTION}.{each}_proj" for each in "qkv"],
            [f"{ATTENTION}.q_proj"],
            [ATTENTION, "down_proj"],
            ["re:.*mlp.*"],
            ["re:mlp"],
            ["re:.*v_proj"],
        )
    ),
    {"layer_quant_config": {"*self_attn*": W8A8}},
    {"layer_quant_config": {"*q_proj": W8A8}},
    {"layer_quant_config": {"*o_proj": W4A4, "*": W8A8}},
    {"layer_quant_config": {f"{ATTENTION}.o_proj.weight": W8A8}},
    {"layer_quant_config": {"*mlp*": W4A4}, "global_quant_config": W8A8},
    {"layer_quant_config": {"*o_proj": CACHED}},
    {
        "layer_quant_config": {f"*{each}_proj": CACHED for each in "qkv"},
        "export": {"kv_cache_group": ["*k_proj", "*v_proj"], "pack_method": "reorder"},
    },
    {"layer_type_quant_config": {"Linear": W8A8}},
    {"layer_type_quant_config": {"RowParallelLinear": W8A8}},
    *(
        {"global_quant_config": W4A4 | change}
        for change in (
            {"input_tensors": None},
            {"input_tensors": E4M3},
            {"input_tensors": INPUT | {"dtype": "fp6_e2m3"}},
            {"input_tensors": INPUT | {"is_dynamic": False}},
            {"input_tensors": INPUT | {"group_size": 16}},
            {"weight": WEIGHT | {"group_size": 16}},
            {"weight": WEIGHT | {"scale_format": "float32"}},
            {"weight": [WEIGHT], "input_tensors": [INPUT]},
            {"weight": [WEIGHT, E4M3]},
        )
    ),
]
FP4 = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
FP8 = {"type": "float", "num_bits": 8, "strategy": "token", "dynamic": True}
MX = {"targets": ["Linear"], "weights": FP4, "input_activations": FP4 | {"dynamic": True}}
OTHER = MX | {"weights": FP4 | {"type": "int"}, "input_activations": None}
COMPRESSED = [
    ([MX], []),
    ([MX], ["re:.*self_attn.*", "model.layers.0.mlp.down_proj"]),
    ([MX], ["*o_proj", "model.layers.0.mlp"]),
    ([MX | {"targets": ["re:.*mlp.*"]}], []),
    ([MX | {"targets": ["re:.*[qkv]_proj$", f"{ATTENTION}.o_proj"]}], []),
    ([MX | {"targets": ["re:.*gate_proj"]}], []),
    ([MX, OTHER | {"targets": ["re:.*down_proj"]}], []),
    ([OTHER, MX], []),
    ([MX | {"input_activations": None}], []),
    ([MX | {"input_activations": FP8}], []),
    ([MX | {"input_activations": FP8 | {"strategy": "tensor", "dynamic": False}}], []),
    ([MX | {"weights": FP4 | {"group_size": 16}}], []),
    ([MX | {"weights": FP4 | {"strategy": None}}], []),
]
FORMS = [quantization | changes for changes in QUARK] + [
    {
        "quant_method": "compressed-tensors",
        "format": "mxfp4-pack-quantized",
        "config_groups": {f"group_{index}": group for index, group in enumerate(groups)},
        "ignore": ignore,
    }
    for groups, ignore in COMPRESSED
]


def is_handed_over(form, name):
    kind, *sizes = LAYERS[name]
    try:
        with torch.device("cuda"):
            settings = read_quantization(copy.deepcopy(form))
            layer = kind(*sizes, bias=False, quant_config=settings, prefix=f"model.layers.0.{name}")
        for parameter in layer.parameters():
            parameter.data.zero_()
        layer.quant_method.process_weights_after_loading(layer)
    except Exception:  # the engine refuses the config, or runs it with packages that are not here
        return False
    return taken_of(layer) is not None


wrong, handed = [], 0
for form in FORMS:
    schemes = Schemes(Checkpoint(Path("config.json"), config, form, False))
    for name in list(LAYERS)[:4]:
        module = Layer(name, 0, 0, (*FUSED.get(name.split(".")[1], ()),)).module_in("layers.0")
        handed += (real := is_handed_over(form, name))
        if real != (engine in map(str.lower, schemes.engines_for(module))):
            wrong.append([name, real, {k: v for k, v in form.items() if v != quantization.get(k)}])
print(json.dumps({"wrong": wrong, "handed": handed, "forms": len(FORMS)}))
