import json
import shlex
from pathlib import Path

import pytest
from command_line import run

from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.ops.op import Rival
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.serving.comparison import Comparison, Curve, Entrant, Point, Times


def output_of(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def point(batch, ours, triton, assembly):
    """Quantizing takes each side 1 µs."""
    rivals = {
        Rival("vLLM", "triton"): triton,
        Rival("aiter", "assembly", measured_us=assembly, variant="aiter_tuned"): assembly,
    }
    entrants = [Entrant(rival, Times(us and us + 1, us)) for rival, us in rivals.items()]
    return Point(batch, Times(ours and ours + 1, ours), entrants)


def test_a_step_adds_every_call_for_each_engine_and_for_the_best_of_each_layer():
    first = Curve(GEMM.size(1, 64, 256), 3, [point(1, 1, 2, 4), point(64, 1, None, 4)])
    second = Curve(GEMM.size(1, 128, 256), 2, [point(1, 10, 9, 5), point(64, None, 9, 5)])
    other_set_up = Curve(GEMM.size(1, 192, 256), 0, [point(1, 7, None, None)])
    small, large = Comparison([first, second, other_set_up]).step
    assert small.ours == Times(28, 23) and small.loses
    assert [(each.rival.engine, each.times.quantized, each.basis) for each in small.ranking] == [
        ("the best", 16, "estimated"),
        ("aiter", 22, "measured"),
        ("vLLM", 24, "estimated"),
    ]
    assert large.ours == Times(None, None) and large.ranking[-1].basis == "unknown"


def test_only_a_loss_to_a_kernel_that_we_can_run_has_a_remedy():
    points = [point(1, 1, 2, 2), point(16, 4, 1, 2), point(64, 8, 9, 4), point(256, 8, 1, 9)]
    assert points[-1].loses
    assert Comparison([Curve(GEMM.size(1, 64, 256), 1, points)]).remedy.endswith(" 2-64x64x256")


def test_each_engine_has_its_own_choice_of_kernel(tmp_path, monkeypatch):
    configs = tmp_path / "aiter/ops/triton/configs/gfx950/triton/gemm/gemm_afp4wfp4_preshuffled"
    configs.mkdir(parents=True)
    for n in (256, 768):
        (configs / f"GEMM-AFP4WFP4_PRESHUFFLED-N={n}-K=512.json").touch()
    rows = (f"{m},{n},512,7,_ZN\n" for m in (1024, 8192) for n in (256, 512))
    (tmp_path / "table.csv").write_text("M,N,K,us,kernelName\n" + "".join(rows))
    monkeypatch.setenv("AITER_CONFIG_GEMM_A4W4", str(tmp_path / "table.csv"))

    def kernels(*size):
        return {r.engine: r.kernel for r in GEMM.contest(GEMM.size(*size), tmp_path).rivals}

    plain = {"vLLM": "gemm_afp4wfp4", "SGLang": "gemm_afp4wfp4", "aiter": "gemm_a4w4"}
    assert kernels(64, 256, 512) == plain | {"vLLM": "gemm_afp4wfp4_preshuffle"}
    assert kernels(65, 256, 512) == plain | {"vLLM": "gemm_a4w4"}
    # vLLM wants both kernels tuned, and the assembly is wrong for K = 320.
    assert kernels(64, 512, 512) == kernels(1024, 768, 512) == plain
    assert "aiter" not in kernels(64, 256, 320)


def test_a_losing_range_is_shown_and_can_be_sent_to_aiter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shapes.yaml").write_text(
        "target: library\nshapes: [{shape: 1-64x256x8192, variant: generic, calls: 2}]\n"
    )
    name = "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E"
    Path("table.csv").write_text(
        f"cu_num,M,N,K,splitK,us,kernelName\n256,64,256,8192,0,1.0,{name}\n256,16,256,8192,0,900,{name}\n"
    )
    monkeypatch.setenv("AITER_CONFIG_GEMM_A4W4", str(tmp_path / "table.csv"))
    output_of("build")
    report = json.loads(output_of("profile", "--against", "aiter", "--json", "--html", "page.html"))
    points = report["aiter"]["layers"][0]["points"]
    assert [(p["m"], p["aiter_basis"]) for p in points] == [
        (1, "estimated"),
        (16, "measured"),
        (64, "measured"),
    ]
    assert [p["loses"] for p in points[1:]] == [False, True]
    assert points[2]["aiter_us"] == pytest.approx(1 + 3.9 + 2.5 * 64 * 8192 / 5e6)
    assert report["aiter"]["step"][2]["estimated_us"] == 2 * points[2]["estimated_us"]
    assert points[2]["aiter_quantized_us"] == 1 and points[2]["estimated_quantized_us"]
    page = Path("page.html").read_text()
    assert 'class="loss"' in page and "gemm_a4w4" in page and "--aiter DIR" in page

    output_of(*shlex.split(report["aiter"]["remedy"])[1:])
    assert load_config().entries[-1].choice.label == "17-64x256x8192"
    output_of("build")
    assert "aiter_tuned" in output_of(
        "verify", "--strict", "--device=emulator", "--shape=20x256x8192"
    )
