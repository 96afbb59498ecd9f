import json

import pytest
from click.testing import CliRunner

from mxfp4_bundle.calibrate import calibration
from mxfp4_bundle.calibrate.amd_table import Row, read_rows
from mxfp4_bundle.cli import main
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.toolchain.compiler import find_objdump


def test_each_n_and_k_is_on_one_side_of_the_split():
    rows = [Row(m, n, k, 0, "", 1) for n in (64, 128, 192) for m in (1, 8, 64) for k in (256, 512)]
    fitted, tested = calibration.split(rows)
    assert len(fitted) == len(tested) == 9
    assert {*fitted, *tested} == {*rows}
    assert not {(row.n, row.k) for row in fitted} & {(row.n, row.k) for row in tested}


def test_errors_are_relative_to_the_measured_time():
    scores = [calibration.Score(Row(1, 64, 64, 0, "", 10), us) for us in (9, 12, 15)]
    expected = {"rows": 3, "median_error": 0.2, "p90_error": 0.44}
    assert calibration.summarize(scores) == pytest.approx(expected)


def test_the_shipped_model_scores_well_on_amds_small_rows(tmp_path):
    if not (table := aiter_kernels.tuned_table()):
        pytest.skip(f"the amd-aiter wheel is absent: {aiter_kernels.INSTALL}")
    if not find_objdump():
        pytest.skip("llvm-objdump is not installed")
    small = [row for row in read_rows(table) if row.m <= calibration.SMALL_M]
    lines = [
        f"{row.m},{row.n},{row.k},{row.log2_split},{row.measured_us},{row.kernel}"
        for row in small[:: len(small) // 12][:12]
    ]
    path = tmp_path / "times.csv"
    path.write_text("\n".join(["M,N,K,splitK,us,kernelName", *lines, "1,64,64,0,5,_ZN7unknown"]))
    result = CliRunner().invoke(main, ["calibrate", str(path), "--score", "--json"])
    assert result.exit_code == 0, result.output
    score = json.loads(result.stdout)
    assert (score["rows"], score["not_run"]) == (12, 1)
    assert 0 < score["median_error"] < 0.15
    assert score["median_error"] < score["p90_error"]
