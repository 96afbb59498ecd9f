"""Runs an engine's real layers of experts, and prints what it checked.

It takes ENGINE, and runs under `mxfp4-bundle run`. Two ranks take turns in this one process, and
their results are added here.
"""

import contextlib
import importlib
import json
import logging
import os
import sys
from unittest.mock import patch

import torch
from amd_only import MARK
from plain import LISTED, TOP_K, Case, Weights

logging.basicConfig(level=logging.INFO)
Layer = importlib.import_module(f"{sys.argv[1]}_layer").Layer
GPT_OSS = Case("gpt-oss", 224, 224, activation="swiglu_oai", inputs="bf16")
DEEPSEEK = Case("deepseek-v4", width=128, activation="clamped_silu", inputs="mxfp8")
CASES = {
    "quark": Case(),
    "quark, padded": Case(width=96),
    "quark, two shards": Case(width=512, split="tp"),
    "quark, expert map": Case(experts=8, split="ep"),
    "minimax-m3": Case(activation="swiglu_oai", inputs="bf16"),
    "kimi-k3": Case("kimi-k3", activation="situ", inputs="bf16"),
    "gpt-oss": GPT_OSS,
    "gpt-oss, two shards": GPT_OSS._replace(width=480, split="tp"),
    "gpt-oss, expert map": GPT_OSS._replace(experts=8, split="ep"),
    "deepseek-v4": DEEPSEEK,
    "deepseek-v4, another limit": DEEPSEEK._replace(limit=3.0, experts=8, split="ep"),
}


def batch(case, tokens):
    weights, ids = torch.rand(tokens, case.experts, dtype=torch.float32).topk(TOP_K)
    ids[1:2, 0] = -1  # as in a graph's padding
    return [each.cuda() for each in (torch.randn(tokens, case.hidden), weights, ids.int())]


def assert_right(results, weights, inputs):
    expected, slack = weights.mixture(*inputs)
    found = sum(each.float().cpu()[:, : weights.case.hidden] for each in results)
    error = ((found - expected).abs() - slack).max() / expected.abs().max()
    assert error < 0.01, error


def check(case):
    weights = Weights(case)
    layers = [Layer(case, rank) for rank in range(2 if case.split else 1)]
    for layer in layers:
        layer.load(weights)
    for inputs in (batch(case, LISTED), batch(case, 1), batch(case, 3)):
        assert_right([layer(*inputs) for layer in layers], weights, inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = [layer(*inputs) for layer in layers]
    for each, new in zip(inputs, batch(case, 3), strict=True):
        each.copy_(new)
    graph.replay()
    assert_right(replayed, weights, inputs)
    assert all((layer(*batch(case, LISTED + 1)) == MARK).all() for layer in layers)
    if not layers[0].can_reload:
        return "ran"
    weights = Weights(case)
    for layer in layers:
        layer.reload(weights)
    graph.replay()
    assert_right(replayed, weights, inputs)
    assert_right([layer(*inputs) for layer in layers], weights, inputs)
    return "reloaded"


def is_left_to_the_engine(case, change=contextlib.nullcontext, dtype=torch.bfloat16, **options):
    layer = Layer(case, 0, **options)
    layer.load(Weights(case))
    x, weights, ids = batch(case, 2)
    routing = (each[:, : options.get("top_k")].contiguous() for each in (weights, ids))
    with change(layer):
        return bool((layer(x.to(dtype), *routing) == MARK).all())


torch.manual_seed(0)
torch.set_default_dtype(torch.bfloat16)
printed = {name: check(case) for name, case in CASES.items()}
with patch.dict(os.environ, AITER_SITUV2_A4W4="1"):  # bf16 is listed, and is finer
    check(CASES["kimi-k3"])
# aiter would not quantize so small a batch, and only MXFP8 is listed.
assert is_left_to_the_engine(
    DEEPSEEK, lambda _: patch.dict(os.environ, AITER_BF16_FP8_MOE_BOUND="3")
)
assert not is_left_to_the_engine(Case())
assert is_left_to_the_engine(Case(experts=5))
assert is_left_to_the_engine(Case(), dtype=torch.float16)
assert is_left_to_the_engine(Case(), activation="gelu")
assert is_left_to_the_engine(Case(), apply_router_weight_on_input=True, top_k=1)
for options in Layer.DECLINED:
    assert is_left_to_the_engine(Case(), **options), options
print(json.dumps(printed))
