"""A random Llama or Qwen3-MoE of two layers, as a Quark checkpoint and in plain torch.

It rounds to bf16 where vLLM and our kernels do, since quantizing to MXFP4 magnifies any difference.
"""

import json

import torch
from plain import QUARK, TOP_K, Case, Weights, quantized
from safetensors.torch import save_file
from torch.nn.functional import rms_norm, silu

from mxfp4_bundle import mxfp4

HIDDEN, HEAD, WORDS, LAYERS, THETA, EPSILON = 256, 64, 64, 2, 10000.0, 1e-6
ATTENTION = {"q_proj": HIDDEN, "k_proj": 2 * HEAD, "v_proj": 2 * HEAD, "o_proj": HIDDEN}
CONFIG = {
    "hidden_size": HIDDEN,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": HEAD,
    "vocab_size": WORDS,
    "max_position_embeddings": 64,
    "rope_theta": THETA,
    "rms_norm_eps": EPSILON,
    "dtype": "bfloat16",
    "eos_token_id": None,
    "quantization_config": QUARK | {"exclude": ["lm_head", "re:.*mlp.gate$"]},
}
KINDS = {
    "dense": {"architectures": ["LlamaForCausalLM"], "model_type": "llama"},
    "moe": {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "moe_intermediate_size": Case().width,
        "num_experts": Case().experts,
        "num_experts_per_tok": TOP_K,
        "norm_topk_prob": True,
    },
}


def normed(x):
    return rms_norm(x.float(), x.shape[-1:], eps=EPSILON).bfloat16()


def rotated(x, dtype):
    angles = torch.arange(x.shape[1])[:, None] * THETA ** (-torch.arange(0, HEAD, 2) / HEAD)
    (a, b), cos, sin = x.to(dtype).chunk(2, -1), angles.cos().bfloat16(), angles.sin().bfloat16()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).bfloat16()


class Transformer:
    def __init__(self, kind, seed, is_compiled):
        torch.manual_seed(seed)
        self.kind, self.experts = kind, []
        self.rotates_in = torch.float32 if is_compiled else torch.bfloat16
        tensors = self.tensors = {
            "model.embed_tokens.weight": torch.randn(WORDS, HIDDEN).bfloat16(),
            "lm_head.weight": torch.randn(WORDS, HIDDEN).bfloat16(),
            "model.norm.weight": torch.ones(HIDDEN).bfloat16(),
        }
        for prefix in (f"model.layers.{number}" for number in range(LAYERS)):
            linears = {f"self_attn.{name}": n for name, n in ATTENTION.items()}
            norms = {"input_layernorm": HIDDEN, "post_attention_layernorm": HIDDEN}
            if kind == "dense":
                linears |= {f"mlp.{name}_proj": HIDDEN for name in ("gate", "up", "down")}
            else:
                norms |= {"self_attn.q_norm": HEAD, "self_attn.k_norm": HEAD}
                self.experts.append(experts := Weights(Case()))
                tensors |= {f"{prefix}.mlp.experts.{k}": v for k, v in experts.as_quark().items()}
                router = torch.randn(Case().experts, HIDDEN) / 16
                tensors[f"{prefix}.mlp.gate.weight"] = router.bfloat16()
            for name, size in norms.items():
                tensors[f"{prefix}.{name}.weight"] = torch.ones(size).bfloat16()
            for name, n in linears.items():
                keys = f"{prefix}.{name}.weight", f"{prefix}.{name}.weight_scale"
                tensors.update(zip(keys, quantized(n, HIDDEN, spread=1 / 16), strict=True))

    def saved(self, folder):
        folder.mkdir(exist_ok=True)
        save_file(self.tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(CONFIG | KINDS[self.kind]))
        return str(folder)

    def linear(self, name, x):
        weights = (self.tensors[f"{name}.{each}"] for each in ("weight", "weight_scale"))
        return mxfp4.multiply(*mxfp4.quantize(x), *weights)

    def attention(self, prefix, x):
        q, k, v = (
            self.linear(f"{prefix}.{name}_proj", x).view(len(x), -1, HEAD).transpose(0, 1)
            for name in "qkv"
        )
        q, k = (
            rotated(normed(each) if self.kind == "moe" else each, self.rotates_in)
            for each in (q, k)
        )
        k, v = (each.float().repeat_interleave(2, 0) for each in (k, v))
        scores = q.float() @ k.mT / HEAD**0.5 + torch.full((len(x), len(x)), -torch.inf).triu(1)
        shares = (scores - scores.amax(-1, keepdim=True)).exp()
        y = (shares.bfloat16().float() @ v / shares.sum(-1, keepdim=True)).bfloat16()
        return self.linear(f"{prefix}.o_proj", y.transpose(0, 1).flatten(1))

    def mlp(self, prefix, number, x):
        if self.kind == "dense":
            gate, up = (self.linear(f"{prefix}.{name}_proj", x) for name in ("gate", "up"))
            return self.linear(f"{prefix}.down_proj", silu(gate) * up)
        scores, ids = (x @ self.tensors[f"{prefix}.gate.weight"].T).float().topk(TOP_K)
        slots = zip(scores.softmax(1).split(1, 1), ids.split(1, 1), strict=True)
        return sum(self.experts[number].mixture(x, *slot).y.bfloat16() for slot in slots)

    def logits(self, tokens):
        x = self.tensors["model.embed_tokens.weight"][tokens]
        for number in range(LAYERS):
            x = x.bfloat16().float() + self.attention(f"model.layers.{number}.self_attn", normed(x))
            x = x.bfloat16().float() + self.mlp(f"model.layers.{number}.mlp", number, normed(x))
        return normed(x[-1]) @ self.tensors["lm_head.weight"].T

    def generated(self, prompt, count):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens).argmax()))
        return tokens[len(prompt) :]
