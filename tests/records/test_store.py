import json
import subprocess
import sys
from dataclasses import replace

import pytest
from records.logs import EVAL

from mxfp4_bundle.leaderboard import records
from mxfp4_bundle.leaderboard.records import MeasuredKernel, Measurement
from mxfp4_bundle.ops.gemm.shape import Shape

TIME = Measurement(Shape(4, 64, 64), 5.5, 0.1)
WRITER = """
import os, pathlib, sys
from mxfp4_bundle.leaderboard import records
if sys.argv[2] == "die":
    os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
for mean in range(1, 16):
    records.add(pathlib.Path(sys.argv[1]), [records.Measurement(None, mean, device=sys.argv[2])])
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "results.jsonl"


def test_adding_again_changes_nothing_and_adding_more_fills_in(store):
    assert records.load(store) == []
    assert records.add(store, [TIME, TIME]) == 1
    before = store.read_bytes()
    assert (records.add(store, [TIME]), store.read_bytes()) == (0, before)
    known = replace(TIME, kernel=MeasuredKernel("mine", {"waves": 4}, "abc"), file_hash="123")
    assert [records.add(store, [each]) for each in (known, known, TIME)] == [1, 0, 0]
    [stored] = records.load(store)
    assert stored == replace(known, added=json.loads(before)["added"])
    assert json.loads(before)["format"] == 1


def test_equal_times_of_two_files_or_devices_are_two_measurements(store):
    times = [replace(TIME, file_hash="1"), replace(TIME, file_hash="2"), replace(TIME, device="X")]
    assert records.add(store, times) == 3


def test_the_whole_log_completes_a_cut_off_one(store):
    records.add(store, records.parse_log(EVAL[: EVAL.index("benchmark.1.err")]).measurements)
    assert records.add(store, records.parse_log(EVAL).measurements) == 1
    assert [each.err_us for each in records.load(store)] == [0.01, 0.02]


def test_lines_that_cannot_be_used_are_kept_and_reported(store):
    good = {"format": 1, **TIME.to_json(), "comment": "mine"}
    changes = [{"format": 3}, {"mean_us": "5"}, {"mean_us": float("nan")}, {"n": 65}, {"kernel": 3}]
    odd = [*(json.dumps(good | change) for change in changes), "[" * 99999, '{"format": 1, "m']
    store.write_text("\n".join([json.dumps(good), *odd]))
    records.add(store, [replace(TIME, runs=3), replace(TIME, mean_us=6)])
    warnings = []
    loaded = records.load(store, warnings.append)
    assert [(each.mean_us, each.runs) for each in loaded] == [(5.5, 3), (6, None)]
    first, *rest = store.read_text().splitlines()
    assert rest[:-1] == odd and json.loads(first)["comment"] == "mine"
    assert len(warnings) == len(odd) and "results.jsonl:2: format 3 needs a newer" in warnings[0]


def test_writers_at_once_and_a_kill_lose_nothing(store):
    records.add(store, [TIME])
    names = ("a", "die", "b", "c")
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store, name]) for name in names]
    assert [writer.wait() for writer in writers] == [0, -9, 0, 0]
    stored = [(each.device, each.mean_us) for each in records.load(store, pytest.fail)]
    assert sorted(stored) == [("MI355X", 5.5), *((d, m) for d in "abc" for m in range(1, 16))]
