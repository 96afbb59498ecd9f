"""The plugins' experts in the real vLLM and SGLang, and whole models in `vllm.LLM`."""

import pytest
from engines.driving import drive, tool

from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.moe.shape import MoeShape

LAYER = "op: moe, tokens: 1-16, hidden: 256, experts: 4, top_k: 2"
# The prompts have eight tokens in all, which go back to vLLM in the layers of 512x256.
SHAPES = f"""
target: library
shapes:
  - {{{LAYER}, intermediate: 256}}
  - {{{LAYER}, intermediate: 128}}
  - {{{LAYER}, intermediate: 256, activation: swiglu_oai, inputs: bf16}}
  - {{{LAYER}, intermediate: 256, activation: situ, inputs: bf16}}
  - {{{LAYER}, intermediate: 128, activation: clamped_silu, inputs: mxfp8}}
  - {{m: 1-4, n: 512, k: 256}}
  - {{m: 1-16, n: 256, k: 256}}
"""
DECLINED = [
    *("all-to-all", "weight is on its input", "its input is torch.float16"),
    *("5 experts (256x256, top 2, silu) is left to", "gelu, is not one of"),
]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shapes.yaml").write_text(SHAPES)
    tool(tmp_path, "build")
    return tmp_path


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_layers_of_experts_give_plain_torchs_results(project, engine):
    printed, output, report = drive("mixtures.py", project, engine)
    reloaded = {"vllm": 11, "sglang": 5}[engine]
    assert list(printed.values()) == ["reloaded"] * reloaded + ["ran"] * (11 - reloaded)
    assert report["findings"] == [] and report["launches"] > 100
    assert [output.lower().count(cause) for cause in DECLINED] == [1] * len(DECLINED)

    tool(project, "add", "--missed", "dist/mxfp4_mm.missed")
    config = load_config(project / "shapes.yaml")
    assert config.entry_for(MoeShape(17, 256, 128, 4, 2, "clamped_silu", "mxfp8"))
    assert config.entry_for(MoeShape(2, 256, 256, 5, 2))


def test_vllm_generates_plain_torchs_tokens(project):
    printed, _, report = drive("llm.py", project, "dense", "moe")
    assert report["findings"] == []
    # A prefill and three replays. A graph's launches were counted when it was captured.
    ran = {
        "dense": {"gemm": 4, "handed back": 4, "replays": 3},
        "moe": {"gemm": 2, "handed back": 2, "moe": 2, "replays": 3},
    }
    for kind, (before, after) in printed.items():
        assert before["expected"] == before["tokens"] != after["tokens"] == after["expected"]
        assert before["ran"] == after["ran"] == ran.pop(kind)
    assert not ran
