import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from command_line import run

from mxfp4_bundle.base import aiter_tables
from mxfp4_bundle.base.aiter_tables import read_tuned
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.calibrate import calibration, experiments, experts
from mxfp4_bundle.calibrate.observations import Observation
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.timing.parameters import Parameters, load_parameters
from mxfp4_bundle.toolchain.compiler import find_objdump


def test_every_other_n_and_k_is_held_out():
    assert calibration.held_out([(256, 64), (512, 64), (256, 128), (256, 64)]) == {(256, 128)}


def test_errors_are_relative_to_the_measured_time():
    expected = {"rows": 3, "median_error": 0.2, "p90_error": 0.44}
    assert calibration.summarize([0.9, 1.2, 1.5]) == pytest.approx(expected)


class Chain:
    """Stands for a launch that waits for memory so many times, and moves so many bytes."""

    def __init__(self, waits, size):
        self.waits, self.size = waits, size

    def run(self, p):
        cycles = self.waits * p.hbm_latency + self.size / p.fabric_bytes_per_cycle
        return SimpleNamespace(span_us=cycles / 2400)


def test_the_fit_finds_the_parameters_behind_its_times():
    truth = Parameters(
        hbm_latency=1300, fabric_bytes_per_cycle=2600, amd_floor_us=3, ranked_floor_us=7
    )
    observations = [
        Observation(1, timer, (Chain(waits, size),) * launches, waits % 3, 1)
        for timer, launches in [("kernel", 1), ("ranked", 1), ("ranked", 2)]
        for waits in range(0, 40, 2)
        for size in (0, 1e6, 1e8)
    ]
    observations = [replace(each, measured_us=each.ratio(truth)) for each in observations]
    fitted = calibration.fit(observations, Parameters())
    for name in ("hbm_latency", "fabric_bytes_per_cycle", "amd_floor_us", "ranked_floor_us"):
        assert getattr(fitted, name) == pytest.approx(getattr(truth, name), rel=0.04)
    blind = calibration.by_other_authors([s for s in observations if s.timer == "ranked"], fitted)
    assert calibration.summarize(blind)["p90_error"] < 0.03


def test_the_shipped_model_repeats_the_published_experiments():
    ratios = {each.group: each.ratio(load_parameters()) for each in experiments.observations()}
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.25)
    assert calibration.summarize(ratios.values())["median_error"] < 0.08


def test_a_moe_table_gives_its_flat_mxfp4_rows_and_their_kernels(tmp_path):
    name = "fmoe_bf16_pertokenMXfp4_g1u1_flat_novs_silu_16x128"
    table, header = tmp_path / "moe.csv", "token,model_dim,inter_dim,expert,topk,kernelName1,us\n"
    table.write_text(f"{header}2,4096,256,512,10,_ZN5aiter50{name}E,20.4\n1,64,64,8,2,other,9")
    with pytest.raises(InputError, match="not in a checkout"):
        experts.read_layers(table)
    (folder := tmp_path / "hsa/gfx950/fmoe").mkdir(parents=True)
    (layer,) = experts.read_layers(table)
    assert (layer.tokens, layer.width, layer.tile, layer.measured_us) == (2, 256, 128, 20.4)
    assert layer.path == folder / "silu" / f"{name}.co"
    assert experts.observation_of(layer) is None


def test_the_shipped_model_scores_well_on_amds_small_rows(tmp_path):
    if not (table := aiter_tables.tuned_table()):
        pytest.skip(f"the amd-aiter wheel is absent: {aiter_kernels.INSTALL}")
    if not find_objdump():
        pytest.skip("llvm-objdump is not installed")
    small = [row for row in read_tuned(table) if row.is_assembly and row.m <= calibration.SMALL_M]
    lines = [
        f"{row.m},{row.n},{row.k},{row.log2_split},{row.measured_us},{row.kernel}"
        for row in small[:: len(small) // 12][:12]
    ]
    path = tmp_path / "times.csv"
    path.write_text("\n".join(["M,N,K,splitK,us,kernelName", *lines, "1,64,64,0,5,_ZN7unknown"]))
    result = run("calibrate", str(path), "--score", "--json")
    assert result.exit_code == 0, result.output
    score = json.loads(result.stdout)
    assert (score["rows"], score["not_run"]) == (12, 1)
    assert 0 < score["median_error"] < 0.15
    assert score["median_error"] < score["p90_error"]
    assert 0 < score["held_out"]["rows"] < 12
