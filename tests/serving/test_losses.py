"""Which batches go back to an engine's own kernel."""

import pytest

from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.serving.losses import Losses

LAYER = 1024, 256, 8, 2, "silu", "mxfp4"
SIZES = "op: moe, hidden: 1024, intermediate: 256, experts: 8, top_k: 2"


@pytest.fixture
def aiter(tmp_path):
    """AMD's kernel is out of reach at 16 and 64 tokens, slow at 8, and unmeasured at 4."""
    (folder := tmp_path / "aiter/configs/model_configs").mkdir(parents=True)
    rows = [
        f"256,{tokens},1024,256,8,2,torch.float4_e2m1fn_x2,torch.float4_e2m1fn_x2,{us}"
        for tokens, us in ((8, 500), (16, 1), (64, 1))
    ]
    head = "cu_num,token,model_dim,inter_dim,expert,topk,q_dtype_a,q_dtype_w,us"
    (folder / "a_tuned_fmoe.csv").write_text("\n".join([head, *rows]))
    return tmp_path


def library(folder):
    (folder / "shapes.yaml").write_text(
        "target: library\nshapes:\n"
        f"  - {{{SIZES}, tokens: 1-32, variant: moe_columns}}\n"
        f"  - {{{SIZES}, tokens: 33-64, variant: moe_generic}}\n"
    )
    return render_draft(load_config(folder / "shapes.yaml"), "library")


def test_only_a_loss_to_a_measured_time_goes_back(aiter):
    losses = Losses("vLLM", library(aiter), aiter)
    assert [n for n in range(1, 100) if losses.includes("moe", n, *LAYER)] == list(range(9, 17))
    assert not losses.includes("moe", 16, *LAYER[:-1], "bf16")


def test_nothing_goes_back_without_amds_tables(tmp_path):
    assert not Losses("vLLM", library(tmp_path), None).includes("moe", 16, *LAYER)
