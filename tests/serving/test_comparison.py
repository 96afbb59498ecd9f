import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from mxfp4_bundle.bundle.config import load_config
from mxfp4_bundle.cli import main
from mxfp4_bundle.serving.comparison import Comparison, Curve, Point


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_step_adds_every_call_and_a_loss_reaches_back_to_the_last_win():
    first = Curve(64, 256, 3, [Point(1, 1, 2, True), Point(16, 4, 2, True), Point(64, 8, 4, False)])
    second = Curve(128, 320, 2, [Point(1, 10, 5, True), Point(64, None, 5, True)])
    comparison = Comparison([first, second])
    assert comparison.step == [Point(1, 23, 16, True), Point(64, None, 22, False)]
    # aiter is wrong for K = 320, so that loss stays ours.
    assert comparison.remedy.endswith("aiter_tuned 2-64x64x256")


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
    run("build")
    report = json.loads(run("profile", "--against", "aiter", "--json", "--html", "page.html"))
    points = report["aiter"]["layers"][0]["points"]
    assert [(p["m"], p["aiter_basis"]) for p in points] == [
        (1, "estimated"),
        (16, "measured"),
        (64, "measured"),
    ]
    assert [p["loses"] for p in points[1:]] == [False, True]
    assert points[2]["aiter_us"] == pytest.approx(1 + 3.9 + 2.5 * 64 * 8192 / 5e6)
    assert report["aiter"]["step"][2]["estimated_us"] == 2 * points[2]["estimated_us"]
    assert 'class="loss"' in Path("page.html").read_text()

    run(*shlex.split(report["aiter"]["remedy"])[1:])
    assert load_config().entries[-1].choice.label == "17-64x256x8192"
    run("build")
    assert "aiter_tuned" in run("verify", "--strict", "--device=emulator", "--shape=20x256x8192")
