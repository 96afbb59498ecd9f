import struct

import pytest

from mxfp4_bundle.fake_rocm.hip.units import TranslationUnit


@pytest.fixture(scope="module")
def run(record):
    return record("by_hand.py")


def test_each_route_reaches_the_gpu_with_its_arguments(run):
    launches = [(item["kernel"], item["grid"][0], item["arguments"]) for item in run.launches]
    assert launches == [
        ("mark", 11, struct.pack("<Qi", 0, 1).hex()),
        ("mark", 12, struct.pack("<Qi", 0x2000, 2).hex()),
        ("mark", 13, struct.pack("<Qi", 0x3000, 3).hex()),
        ("times<5>", 14, struct.pack("<Q", 0x4000).hex()),
    ]


def test_source_lines_survive_each_route(run):
    mark, times = [[run.where("to[threadIdx.x]")]], [[run.where("N * FACTOR")]]
    assert [launch["stores"] for launch in run.launches] == [mark, mark, mark, times]


def test_modules_that_cannot_load(run):
    assert [run.result[key] for key in ("no such kernel", "gfx942", "no code")] == [500, 209, 200]
    assert run.finding("no gfx950 code")["kind"] == "launch"
    assert run.finding("not an AMD GPU code object")["kind"] == "launch"


def test_a_failed_hipcc_reaches_its_caller_and_the_findings(run):
    status, diagnostics = run.result["broken"]
    assert status == 1
    assert "/broken.hip:3:" in diagnostics.splitlines()[0]
    assert run.finding("valeu")["where"] == run.where("to[threadIdx.x]")


def test_a_source_in_another_folder_is_not_compiled_again(tmp_path):
    source = '#include "beside.h"\n__global__ void k() {}'
    notes = [TranslationUnit(str(tmp_path / name / "k.hip"), source, []).note() for name in "ab"]
    assert notes[0] == notes[1]
    (tmp_path / "beside.h").touch()
    assert list(TranslationUnit(str(tmp_path / "k.hip"), source, []).device_code().kernels) == [
        "_Z1kv"
    ]
