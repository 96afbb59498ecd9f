"""verify and bench on the machine's GPU, or where there is none, on a pretended one."""

import json
import math
import os
from pathlib import Path

import pytest
from command_line import run

from mxfp4_bundle.backends import probe as real_gpu
from mxfp4_bundle.base.files import DATA_DIR
from mxfp4_bundle.bench import ShapeTime, geomean_us
from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.verify import verify

# An aiter whose GEMM is right up to M = 2, and off by 50 beyond.
AITER = {
    "__init__.py": """
import torch
from mxfp4_bundle import mxfp4 as r
class dtypes:
    fp4x2, fp8_e8m0, bf16 = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu, torch.bfloat16
def gemm_a4w4(a, b, a_scales, b_scales, **options):
    a, b = a.view(torch.uint8), r.unshuffle_weight(b.view(torch.uint8))
    plain = lambda s, t: r.unshuffle_scales(s.view(torch.uint8))[: len(t), : t.shape[1] // 16]
    return r.multiply(a, plain(a_scales, a), b, plain(b_scales, b)) + 50 * (len(a) > 2)
""",
    "ops/triton/quant.py": "from mxfp4_bundle.mxfp4 import quantize as dynamic_mxfp4_quant",
    "utility/fp4_utils.py": "from mxfp4_bundle.mxfp4 import shuffle_scales as e8m0_shuffle",
}


def shapes(*rows):
    return [Shape(m, 64, 64) for m in rows]


def test_without_a_gpu_nothing_is_judged(monkeypatch, faulty):
    monkeypatch.setattr(real_gpu, "_DRIVER_NODES", ())
    monkeypatch.setattr(real_gpu, "_probe", real_gpu._probe.__wrapped__)
    assert real_gpu.find_gpu() is None
    timed = run("bench", faulty)
    assert timed.exit_code == 3 and "mxfp4-bundle profile" in timed.stderr
    verified = run("verify", faulty, "--device", "gpu", "--shape", "1x64x64", "--json")
    [case] = json.loads(verified.stdout)["cases"]
    assert (verified.exit_code, case["verdict"], case["device"]) == (3, "unjudged", "gpu")
    assert run("bench", faulty, "--against", "absent.py").exit_code == 2


def test_auto_takes_only_a_gfx950(pretend, monkeypatch):
    monkeypatch.setattr(real_gpu, "_AMD_NODE", os.devnull)
    pretend("AMD Instinct MI300X", "gfx942")
    assert real_gpu.find_gfx950() is None
    for name, device in [("AMD Instinct MI355X", "MI355X"), ("AMD Radeon", "AMD Radeon (gfx950)")]:
        gpu = pretend(name, "gfx950")
        assert real_gpu.find_gfx950() == gpu and gpu.device == device
        assert records.Measurement(None, 1, device=device).is_gfx950


def test_verify_names_each_fault(gpu, faulty, tmp_path):
    report = verify(
        faulty, shapes(1, 3, 4, 5, 6, 7, 11, 12, 13, 8), device="gpu", keep=tmp_path / "kept"
    )
    assert [(c.verdict, [f.kind for f in c.findings]) for c in report.cases] == [
        ("pass", []),
        ("fail", ["mismatch"]),
        ("fail", ["stale-result"]),
        ("fail", ["input-modified"]),
        ("fail", ["mismatch"]),
        ("fail", ["crash"]),
        ("fail", ["stale-result"]),
        ("pass", []),
        ("fail", ["stale-result"]),
        ("unjudged", ["unsupported"]),
    ]
    assert report.cases[1].mismatches == 1 and "[1, 5]" in report.cases[1].findings[0].message
    [fault] = report.cases[5].findings
    assert fault.message == "the GPU faulted: an illegal memory access was encountered"
    assert fault.where == "faulty.py:28"
    assert {case.device for case in report.cases} == {"gpu"} and gpu.name in report.ran_on
    assert (tmp_path / "kept/1x64x64.npz").exists()


def test_hip_is_not_judged_on_another_makers_gpu(gpu):
    if gpu.is_amd:
        pytest.skip("this GPU runs HIP")
    [case] = verify(DATA_DIR / "dist/submission.py", shapes(1), device="gpu").cases
    assert case.verdict == "unjudged" and "HIP kernels" in case.findings[0].message


def test_a_working_aiter_is_the_reference(pretend, faulty, tmp_path, monkeypatch):
    pretend("AMD Instinct MI355X", "gfx950")
    monkeypatch.setattr(real_gpu, "_AMD_NODE", os.devnull)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for name, text in AITER.items():
        (tmp_path / "aiter" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "aiter" / name).write_text(text)
    report = verify(faulty, [*shapes(1, 10), Shape(32, 2880, 512)], device="auto")
    assert [(case.verdict, case.notes) for case in report.cases] == [
        ("pass", ["the reference was aiter's gemm_a4w4"]),
        ("pass", ["the reference was plain torch"]),
        ("fail", ["the reference was aiter's gemm_a4w4"]),
    ]


def test_bench_takes_the_leaderboards_statistics(pretend, faulty):
    pretend()
    sizes = ["--shape", "1x64x64", "--shape", "2x64x64"]
    done = run("bench", faulty, *sizes, "--runs", 4, "--against", "reference", "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["verdict"], report["is_gfx950"]) == (0, "pass", False)
    assert report["geomean_us"] == report["against"]["geomean_us"] == pytest.approx(13)
    assert report["against"]["file"] == "the reference (plain torch)"
    first, second = records.load(Path("results.jsonl"))
    assert (first.mean_us, first.best_us, first.worst_us, first.runs) == (13, 10, 16, 4)
    assert first.err_us == pytest.approx(math.sqrt(20 / 3) / 2)
    assert (first.device, first.is_gfx950) == ("NVIDIA Pretend (sm_90)", False)
    assert (first.kernel, second.kernel) == (
        records.MeasuredKernel("plain", {"waves": 4}, "0123456789ab"),
        None,
    )


def test_bench_gives_a_wrong_result_no_time(gpu, faulty):
    done = run("bench", faulty, "--runs", 3, *(f"--shape={shape}" for shape in shapes(1, 3, 4, 9)))
    assert done.exit_code == 1 and "exited with status 7" in done.stdout
    rows = [line.split() for line in done.stdout.splitlines()[3:7]]
    assert rows[:3] == [[f"{m}x64x64", "fail"] for m in (3, 4, 9)]
    assert rows[3] == ["geometric", "mean", "-"]
    assert [each.shape for each in records.load(Path("results.jsonl"))] == shapes(1)


def test_the_score_is_the_geometric_mean():
    times = [ShapeTime(Shape(1, 64, 64), records.Measurement(None, mean)) for mean in (2, 8)]
    assert geomean_us(times) == pytest.approx(4)
