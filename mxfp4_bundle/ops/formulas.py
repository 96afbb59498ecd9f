"""What the ops' formulas for sizes and times have in common."""

from mxfp4_bundle.base.numbers import round_up

MXFP4_BYTES = 17 / 32  # of one value, with its share of a scale


def quantized_bytes(rows: int, k: int, pieces: int = 1) -> int:
    """The size of a matrix in the workspace, whose blocks have `pieces` of 16 bytes and a scale."""
    return round_up(rows * k // 2 * pieces, 256) + round_up(rows, 32) * round_up(k // 32, 8)


def wave_sums_lds(rows: int, columns: int, waves_k: int) -> int:
    """The LDS through which the waves along K add up a tile: `sum_waves` in blocks/store.hpp."""
    return 4 * round_up(rows, 16) * columns * waves_k * (waves_k > 1)


def soft_max(sharpness: float, *times: float) -> float:
    """The longest time and a little more: units that are nearly as busy get in its way."""
    return sum([time**sharpness for time in times]) ** (1 / sharpness)
