"""The plugins' linear layers in the real vLLM and SGLang."""

import json

import pytest
import torch
from engines.driving import drive, tool
from engines.plain import QUARK
from safetensors.torch import save_file

from mxfp4_bundle import mxfp4
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.gemm.shape import Shape

# K = 480 is no multiple of 64, so down_proj is padded.
HIDDEN, INNER = 256, 480
SHARDS = {
    "self_attn.q_proj": (256, HIDDEN),
    "self_attn.k_proj": (64, HIDDEN),
    "self_attn.v_proj": (64, HIDDEN),
    "self_attn.o_proj": (HIDDEN, 256),
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
    "self_attn.kv_b_proj": (2 * INNER, HIDDEN),
    "mlp.unlisted_proj": (64, HIDDEN),
}
CONFIG = {
    "architectures": ["Qwen2ForCausalLM"],
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "quantization_config": QUARK,
}
BATCH_INVARIANCE = {
    "vllm": "VLLM_BATCH_INVARIANT",
    "sglang": "SGLANG_ENABLE_DETERMINISTIC_INFERENCE",
}

pytestmark = pytest.mark.parametrize("engine", BATCH_INVARIANCE)


def save_checkpoint(folder):
    tensors = {}
    for name, size in SHARDS.items():
        prefix = f"model.layers.0.{name}"
        tensors[f"{prefix}.weight"], tensors[f"{prefix}.weight_scale"] = mxfp4.quantize(
            torch.randn(size)
        )
        if name[-6:] in ("q_proj", "k_proj", "v_proj"):
            tensors[f"{prefix}.bias"] = 20 * torch.randn(size[0]).bfloat16()
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")


@pytest.fixture
def project(tmp_path):
    torch.manual_seed(0)
    save_checkpoint(tmp_path)
    save_checkpoint(tmp_path / "other")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    tool(tmp_path, "init", "--model", ".", "--max-batch", 64)
    tool(tmp_path, "build")
    return tmp_path


def test_the_library_runs_the_layers_that_it_lists(project, engine):
    ran, output, report = drive("block.py", project, engine, ".")
    key = ran.pop("key", None)
    assert ran == {
        **{f"{name}_proj": "in place" for name in ("qkv", "o", "gate_up")},
        **{"down_proj": "copy", "kv_b_proj": "copy", "unlisted_proj": "engine"},
    }
    assert report["findings"] == [] and report["launches"] >= 15
    assert output.count("qkv_proj (384x256) runs on the library") == 1
    assert output.count("unlisted_proj (64x256) is left to") == 1

    tool(project, "add", "--missed", "dist/mxfp4_mm.missed")
    config = load_config(project / "shapes.yaml")
    assert config.entry_for(Shape(16384, 64, 256)) and config.entry_for(Shape(70, 256, 512))

    if engine == "vllm":  # the same file, whose build fails, must not share compiled graphs
        ran, output, _ = drive("block.py", project, engine, ".", "no-compiler")
        assert ran.pop("key") != key and set(ran.values()) == {"engine"}


@pytest.mark.parametrize("way", ["off", "missing", "invariant", "interface", "loader"])
def test_the_engine_keeps_its_own_kernel(project, engine, way):
    options = {
        "off": {"library": ""},
        "missing": {"library": "absent.py"},
        "invariant": {BATCH_INVARIANCE[engine]: "1"},
    }
    ran, output, _ = drive("block.py", project, engine, ".", way, **options.get(way, {}))
    ran.pop("key", None)
    assert list(ran.values()) == ["engine"] * 6
    warning = {
        "missing": "no such Python file",
        "invariant": "not batch invariant",
        "interface": "interface has changed",
        "loader": "may bypass torch",
    }
    assert output.count(warning.get(way, "mxfp4-bundle: ")) == (way != "off")


def test_weights_that_change_give_the_new_result(project, engine):
    for mode in ["layerwise", "direct"] if engine == "vllm" else ["any"]:
        printed, _, report = drive("reloads.py", project, engine, ".", mode)
        assert len(printed["ways"]) == {"vllm": 4, "sglang": 7}[engine]
        assert "weight was replaced" in printed["refusal"] and report["findings"] == []


def test_init_lists_what_the_engine_hands_over(project, engine):
    printed, output, _ = drive("schemes.py", project, engine, ".")
    assert printed["wrong"] == [] and printed["handed"] > printed["forms"] > 30
    said = {"vllm": "its input is not quantized", "sglang": "its scheme is CompressedTensors"}
    assert said[engine] in output
