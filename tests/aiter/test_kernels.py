import csv
import struct
from pathlib import Path

import pytest

from mxfp4_bundle.base import aiter_tables
from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.fake_rocm import aiter_kernels
from mxfp4_bundle.fake_rocm.aiter_kernels import AsmKernel, Matrix


def kernel(tile_m, tile_n, splits_k=False):
    return AsmKernel(f"{tile_m}x{tile_n}", tile_m, tile_n, True, splits_k, Path())


def test_arguments_sit_where_the_kernels_load_them():
    launch = aiter_kernels.plan_launch(
        kernel(128, 512, splits_k=True),
        (130, 1024, 1280),
        out=Matrix(0x1000, 1024),
        a=Matrix(0x2000, 640),
        b=Matrix(0x3000, 704),
        a_scales=Matrix(0x4000, 40),
        b_scales=Matrix(0x5000, 48),
        log2_split=2,
    )
    assert (launch.grid, launch.block) == ((2, 2, 3), (256, 1, 1))  # parts of 512, 512 and 256
    words = {
        4 * at: word for at, word in enumerate(struct.unpack("<93I", launch.arguments)) if word
    }
    assert words == {
        **{0x00: 0x1000, 0x20: 0x2000, 0x30: 0x3000, 0x40: 0x3F800000},
        **{0x80: 1024, 0xA0: 1280, 0xC0: 1408, 0xE0: 130, 0xF0: 1024, 0x100: 1280},
        **{0x110: 0x4000, 0x120: 0x5000, 0x130: 40, 0x150: 48, 0x170: 2},
    }


@pytest.mark.parametrize(
    ("size", "log2_split", "expected"),
    [
        ((4096, 4096, 512), 0, ("256x256", 0)),  # one round, not sixteen
        ((32, 256, 512), 0, ("256x256", 0)),
        ((32, 320, 512), 0, ("32x128", 0)),
        ((32, 320, 512), 1, ("256x256", 1)),
    ],
)
def test_the_heuristic(size, log2_split, expected):
    kernels = [kernel(32, 128), kernel(256, 256, splits_k=True)]
    chosen, split = aiter_kernels.heuristic_choice(kernels, size, log2_split)
    assert (chosen.name, split) == expected


def test_the_tuned_table_is_tried_with_m_rounded_up(kernels):
    with aiter_tables.tuned_table().open() as table:
        rows = {(int(r["M"]), int(r["N"]), int(r["K"])): r for r in csv.DictReader(table)}
    tables, name = aiter_tables.tuned_tables(None), rows[128, 800, 5120]["kernelName"]
    assert aiter_tables.tuned_choice((100, 800, 5120), tables) == (name, 0)
    assert aiter_tables.tuned_choice((100, 64, 256), tables) is None


def test_a_checkouts_kernels_come_before_the_wheels(tmp_path):
    folder = tmp_path / "hsa/gfx950/f4gemm"
    folder.mkdir(parents=True)
    (folder / "k.co").touch()
    table = folder / "f4gemm_bf16_per1x32Fp4.csv"
    table.write_text("tile_M,tile_N,splitK,bpreshuffle,knl_name,co_name\n32,128,0,1,k,k.co\n")
    expected = AsmKernel("k", 32, 128, True, False, folder / "k.co")
    assert aiter_kernels.find_kernels(tmp_path) == {"k": expected}
    table.write_text("something,else\n1,2\n")
    with pytest.raises(InputError, match="no column 'knl_name'"):
        aiter_kernels.find_kernels(tmp_path)


def test_missing_kernels_say_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv(aiter_kernels.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(UnjudgedError, match="pip install --no-deps amd-aiter"):
        aiter_kernels.find_kernels()
