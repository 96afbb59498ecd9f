"""init --model, on the published sizes of real models."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.cli import main

EXAMPLE = DATA_DIR / "examples/qwen3-32b"
QWEN = json.loads((EXAMPLE / "config.json").read_text())
QUARK = QWEN["quantization_config"]
FP4 = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}
DEEPSEEK = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_hidden_layers": 61,
    "num_attention_heads": 128,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 256,
    "first_k_dense_replace": 3,
}
MISTRAL = {
    "architectures": ["Mistral3ForConditionalGeneration"],
    "text_config": {
        "model_type": "mistral",
        "hidden_size": 5120,
        "intermediate_size": 32768,
        "num_hidden_layers": 40,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
    },
}
GPT_OSS = QWEN | {
    "architectures": ["GptOssForCausalLM"],
    "quantization_config": {"quant_method": "mxfp4"},
}


def quantized(config, **changes):
    return config | {"quantization_config": QUARK | changes}


def compressed(**changes):
    group = {"targets": ["Linear"], "weights": FP4, "input_activations": FP4 | {"dynamic": True}}
    config = {"quant_method": "compressed-tensors", "config_groups": {"first": group | changes}}
    return LLAMA | {"quantization_config": config}


def init(config, tp):
    Path("config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    return CliRunner().invoke(
        main, ["init", "out", "--model", ".", "--tp", tp], catch_exceptions=False
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("config", "tp", "layers"),
    [
        (LLAMA, 1, "10240x8192*80 8192x8192*80 57344x8192*80 8192x28672*80"),
        (LLAMA, 8, "1280x8192*80 8192x1024*80 7168x8192*80 8192x3584*80"),
        (LLAMA, 16, "768x8192*80 8192x512*80 3584x8192*80 8192x1792*80"),
        (MISTRAL, 2, "3072x5120*40 5120x2048*40 32768x5120*40 5120x16384*40"),
        (DEEPSEEK, 8, "2112x7168*61 3072x1536*61 4096x512*61 7168x2048*61 4608x7168*3 7168x2304*3"),
        (quantized(DEEPSEEK, exclude=["re:.*self_attn.*"]), 8, "4608x7168*3 7168x2304*3"),
        (
            quantized(DEEPSEEK, exclude=["*self_attn*", "model.layers.1.mlp.up_proj"]),
            8,
            "4608x7168*2 7168x2304*3",
        ),
        (
            quantized(LLAMA, layer_quant_config={"*mlp*": {"weight": {"dtype": "fp8_e4m3"}}}),
            8,
            "1280x8192*80 8192x1024*80",
        ),
        (
            quantized(MISTRAL, exclude=["language_model.model.layers.*.mlp.*"]),
            2,
            "3072x5120*40 5120x2048*40",
        ),
        (
            QWEN | {"architectures": ["Qwen3MoeForCausalLM"], "mlp_only_layers": [0]},
            8,
            "1280x5120*64 5120x1024*64 6400x5120*1 5120x3200*1",
        ),
        (compressed(targets=["re:.*mlp.*"]), 8, "7168x8192*80 8192x3584*80"),
        (
            compressed(input_activations=None),
            8,
            "1280x8192*80 8192x1024*80 7168x8192*80 8192x3584*80",
        ),
        (
            quantized(
                LLAMA, exclude=[f"model.layers.{i}.self_attn.o_proj" for i in range(1, 15000)]
            ),
            8,
            "1280x8192*80 8192x1024*1 7168x8192*80 8192x3584*80",
        ),
        (QWEN, 32, "512x5120*64 5120x256*64 1600x5120*64 5120x832*64"),
    ],
)
def test_the_layers_of(config, tp, layers):
    done = init(config, tp)
    shapes = YAML(typ="safe").load(Path("out/shapes.yaml"))["shapes"]
    assert " ".join(f"{s['n']}x{s['k']}*{s['calls']}" for s in shapes) == layers
    assert {shape["m"] for shape in shapes} == {"1-16384"}
    assert ("left out: the experts" in done.stdout) == any(
        word in str(config) for word in ("Moe", "routed")
    )


@pytest.mark.parametrize(
    ("config", "tp", "cause"),
    [
        (LLAMA | {"architectures": ["MambaForCausalLM"]}, 1, "'MambaForCausalLM' is unknown"),
        (LLAMA, 3, "TP 3 does not divide num_attention_heads"),
        (QWEN, 64, "splits a block"),
        (GPT_OSS, 1, "no dense MXFP4 layer"),
        (quantized(LLAMA, quant_method="fp8"), 1, "quant_method is fp8"),
        ('{"hidden_size":\n 1,}', 1, "config.json:2: not valid JSON"),
        ("[]", 1, "a JSON object"),
        (LLAMA | {"hidden_size": "wide"}, 1, "hidden_size must be"),
        (LLAMA | {"num_hidden_layers": 10**9}, 1, "limit of"),
        (quantized(LLAMA, exclude=["re:("]), 1, "cannot read quantization_config"),
        (
            quantized(LLAMA, exclude=[f"re:x{i}" for i in range(15000)]),
            1,
            "limit of 1,000 patterns",
        ),
        (
            quantized(LLAMA, exclude=["re:(.|..?)*(.|..?)*(.|..?)*\\1\\2\\3[!?]"]),
            1,
            "more than the limit",
        ),
        (compressed(input_activations=FP4 | {"num_bits": 8, "dynamic": True}), 1, "no dense MXFP4"),
    ],
)
def test_what_is_refused(config, tp, cause, monkeypatch):
    monkeypatch.setattr("mxfp4_bundle.serving.schemes.MAX_SECONDS", 1)
    done = init(config, tp)
    assert (done.exit_code, Path("out").exists()) == (2, False) and cause in done.stderr


def test_the_example_is_what_init_writes():
    init(QWEN, 8)
    assert Path("out/shapes.yaml").read_text() == (EXAMPLE / "shapes.yaml").read_text()
