"""AMD's measured times of its `flat` MXFP4 kernels, which run a layer of experts in one launch."""

import random
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base import hardware
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.numbers import ceil_div
from mxfp4_bundle.base.tables import read_table
from mxfp4_bundle.calibrate.observations import Observation, code_of, replay_of
from mxfp4_bundle.emulator import Device, Launch

_KERNEL = re.compile(r"_ZN5aiter\d+(fmoe_bf16_pertokenMXfp4_g1u1_flat_novs_(silu|gelu)_16x(\d+))E")
_SIZES = "token", "model_dim", "inter_dim", "expert", "topk"


@dataclass(frozen=True)
class TunedLayer:
    tokens: int
    hidden: int
    width: int  # of an expert
    experts: int
    top_k: int
    kernel: str
    path: Path
    tile: int  # of the width, for each workgroup
    measured_us: float


def read_layers(table: Path) -> list[TunedLayer]:
    """The table lies in aiter/configs of a checkout of ROCm/aiter, which has the kernels too."""
    folders = (parent / "hsa/gfx950/fmoe" for parent in table.resolve().parents)
    if not (folder := next(filter(Path.is_dir, folders), None)):
        raise InputError(f"{table} is not in a checkout of ROCm/aiter, so its kernels are not here")
    layers = []
    for row in read_table(table, (*_SIZES, "kernelName1", "us")):
        match = _KERNEL.fullmatch(row.text("kernelName1"))
        if match and row.integer("cu_num", hardware.COMPUTE_UNITS) == hardware.COMPUTE_UNITS:
            tokens, hidden, width, experts, top_k = sizes = list(map(row.integer, _SIZES))
            if min(sizes) < 1 or top_k > experts or not 0 < row.number("us") < 1e9:
                raise row.error("a size or the time is out of range")
            kernel = match[0], folder / match[2] / f"{match[1]}.co", int(match[3])
            layers.append(
                TunedLayer(tokens, hidden, width, experts, top_k, *kernel, row.number("us"))
            )
    if not layers:
        raise InputError(f"{table}: no row has a time for a flat MXFP4 kernel")
    return layers


def observation_of(layer: TunedLayer) -> Observation | None:
    """Emulates a layer of AMD's table, or gives None if its kernel cannot be run.

    Tokens pick experts at random, as in AMD's tuner.
    """
    if not layer.path.is_file():
        return None
    device, draw = Device(), random.Random(0)
    tokens, hidden, width, experts = layer.tokens, layer.hidden, layer.width, layer.experts

    def zeros(size: int) -> int:
        return device.allocate(size, "an operand", defined=True).address

    picks = [expert for _ in range(tokens) for expert in draw.sample(range(experts), layer.top_k)]
    ids = device.upload(struct.pack(f"<{len(picks)}i", *picks), "the experts picked").address
    up, down = hidden * width, hidden * width // 2  # bytes of an expert; `up` holds the gate too
    # The output ends in a flag, by which one workgroup tells the others that it has zeroed it.
    out, x = zeros(2 * tokens * hidden + 8), zeros(2 * tokens * hidden)
    pointers = (
        *(out, x, zeros(experts * up), ids, zeros(experts * down)),
        *(0, zeros(experts * up // 16), zeros(experts * down // 16), 0),
        *(ids, zeros(4 * len(picks)), ids),
    )
    slices = ceil_div(width, layer.tile)
    numbers = (
        *(hidden, width, tokens, experts),
        *(2 * hidden, hidden // 2, width // 2, 2 * hidden),  # bytes from row to row
        *(up, down, up // 16, down // 16, 4 * width),  # and from expert to expert
        *(layer.top_k, 0, slices),
    )
    arguments = b"".join(value.to_bytes(16, "little") for value in (*pointers, *numbers))
    code, grid = code_of(layer.path), (slices, layer.top_k, tokens)
    launch = Launch(code, code.kernels[layer.kernel], grid, (256, 1, 1), 0, arguments)
    if not (replay := replay_of(device, launch, is_warm=False, may_run_whole=True)):
        return None
    return Observation(layer.measured_us, "kernel", (replay,), (hidden, width, experts), tokens)
