"""Random MXFP4 experts, the checkpoints that hold them, and their results in plain torch."""

from typing import NamedTuple

import torch

from mxfp4_bundle import mxfp4
from mxfp4_bundle.ops.moe.reference import Arithmetic, Expert, mixture
from mxfp4_bundle.ops.moe.signature import MOE_ACTIVATIONS

TOP_K, LISTED = 2, 16  # the library lists batches up to that
FP4 = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}
QUARK = {
    "quant_method": "quark",
    "export": {"kv_cache_group": [], "pack_method": "reorder"},
    "exclude": ["lm_head"],
    "layer_quant_config": {},
    "layer_type_quant_config": {},
    "global_quant_config": {
        "weight": FP4 | {"is_dynamic": False},
        "input_tensors": FP4 | {"is_dynamic": True},
    },
}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


class Case(NamedTuple):
    family: str = "quark"
    hidden: int = 256
    width: int = 256  # of an expert, over all ranks
    experts: int = 4
    activation: str = "silu"
    inputs: str = "mxfp4"
    split: str = ""  # between two ranks: tp or ep
    limit: float | None = None  # in place of the activation's own


def quantized(*size, spread):
    values, scales = mxfp4.quantize(spread * torch.randn(size, dtype=torch.float32).flatten(0, -2))
    return values.view(*size[:-1], -1), scales.view(*size[:-1], -1)


class Weights:
    """Gates and ups are large enough to meet the activations' limits."""

    def __init__(self, case):
        self.case, count, hidden, width = case, case.experts, case.hidden, case.width
        self.gate, self.up = (quantized(count, width, hidden, spread=0.4) for _ in range(2))
        self.down = quantized(count, hidden, width, spread=0.01)
        sizes = (width, width, hidden) if case.family == "gpt-oss" else ()
        self.biases = [torch.randn(count, size).bfloat16() for size in sizes]

    def expert(self, number):
        if number < 0:
            return None
        gate, up, down = (
            mxfp4.dequantize(values[number], scales[number])
            for values, scales in (self.gate, self.up, self.down)
        )
        biases = [each[number].float() for each in self.biases]
        return Expert(torch.cat([gate, up]), down, *biases and (torch.cat(biases[:2]), biases[2]))

    def mixture(self, x, weights, ids):
        activation = MOE_ACTIVATIONS[self.case.activation]
        activation = activation._replace(limit=self.case.limit or activation.limit)
        arithmetic = Arithmetic(activation, self.case.inputs, "up")
        return mixture(x.cpu(), self.expert, weights.cpu(), ids.cpu(), arithmetic)

    def shards(self):
        """Each expert's tensors, with the names that the engines' loaders have for them."""
        parts = {"w1": self.gate, "w3": self.up, "w2": self.down}
        for number in range(self.case.experts):
            for shard, (values, scales) in parts.items():
                yield number, shard, "weight", values[number]
                yield number, shard, "weight_scale", scales[number]

    def as_quark(self):
        names = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}
        return {
            f"{e}.{names[shard]}.{kind}": each.clone() for e, shard, kind, each in self.shards()
        }

    def as_gpt_oss(self):
        """Its rows take turns, one of the gate and one of up."""
        pairs = zip((*self.gate, self.biases[0]), (*self.up, self.biases[1]), strict=True)
        gate_up = [torch.stack(pair, 2).flatten(1, 2) for pair in pairs]
        tensors = {}
        for name, (values, scales, bias) in (
            ("gate_up_proj", gate_up),
            ("down_proj", (*self.down, self.biases[2])),
        ):
            tensors[f"{name}_blocks"] = values.unflatten(2, (-1, 16))
            tensors[f"{name}_scales"], tensors[f"{name}_bias"] = scales, bias
        return tensors
